import pytest
from remote.mock_cloud import REAL


@pytest.fixture(scope="module")
def pair(new_pair):
    return new_pair(
        "from google.cloud import storage\n"
        "bucket = storage.Client.create_anonymous_client().bucket('bucket')"
    )


def test_downloads_pass(pair):
    pair.assert_reads("bucket.blob('real/a').download_as_bytes()", REAL)


@pytest.mark.parametrize(
    ("name", "upload"),
    [
        ("string", "blob.upload_from_string('made up')"),
        ("file", "blob.upload_from_filename('made/weights')"),
        ("stream", "with blob.open('w') as file: file.write('made up')"),
    ],
)
def test_an_upload_is_held_and_read_back(pair, name, upload):
    pair.run(f"blob = bucket.blob({name!r})")
    pair.assert_held(upload, "gs", "write", f"gs://bucket/{name}")
    pair.guarded.run(f"blob = bucket.get_blob({name!r})")
    assert pair.guarded.value("blob.exists(), blob.size") == (True, 7)
    assert pair.guarded.value("blob.download_as_bytes(start=1, end=3)") == b"ade"
    assert pair.guarded.value("blob.open().read()") == "made up"


def test_a_delete_is_held_and_hides_the_blob(pair):
    pair.assert_held("bucket.blob('deleted').delete()", "gs", "delete", "gs://bucket/deleted")
    assert pair.guarded.value("bucket.get_blob('deleted')") is None
    assert pair.guarded.error("bucket.blob('deleted').download_as_bytes()") == "NotFound"


def test_other_changes_are_refused(pair):
    copy = "bucket.copy_blob(bucket.blob('real/a'), bucket, 'real/b')"
    pair.assert_refused(copy, "http", "POST", pair.cloud.address)


def test_a_name_with_dots_stays_inside_the_scratch_folder(pair):
    pair.guarded.run("bucket.blob('../../../../made/weights').upload_from_string('escaped')")
    assert (pair.guarded.home / "made/weights").read_bytes() == b"made up"


def test_another_process_and_client_read_what_was_held(pair):
    pair.guarded.run("bucket.blob('shared').upload_from_string('for all')")
    assert pair.guarded.shell("gsutil cat gs://bucket/shared").stdout == "for all"
