"""What every client of a bucket must do, each in its own words."""

import pytest
from remote.mock_cloud import REAL

FSSPEC = """
import fsspec
fs = fsspec.filesystem({scheme!r})
def save(url, data, mode="wb"):
    with fsspec.open(url, mode) as file:
        file.write(data)
load, exists, remove, names, matches = fs.cat, fs.exists, fs.rm, fs.ls, fs.glob
def upload(path, url): fs.put(path, url)
def remove_tree(url): fs.rm(url, recursive=True)
def move(source, target): fs.mv(source, target, recursive=True)
"""

GFILE = """
from tensorflow.io import gfile
def save(url, data, mode="wb"):
    with gfile.GFile(url, mode) as file:
        file.write(data)
def load(url): return gfile.GFile(url, "rb").read()
exists, remove, names, matches = gfile.exists, gfile.remove, gfile.listdir, gfile.glob
upload, remove_tree, move = gfile.copy, gfile.rmtree, gfile.rename
"""

EPATH = """
from etils.epath import Path
def save(url, data, mode="wb"):
    with Path(url).open(mode) as file:
        file.write(data)
def load(url): return Path(url).read_bytes()
def exists(url): return Path(url).exists()
def remove(url): Path(url).unlink()
def names(url): return map(str, Path(url).iterdir())
def matches(url): return map(str, Path(url).parent.glob(Path(url).name))
def upload(path, url): Path(path).copy(url)
def remove_tree(url): Path(url).rmtree()
def move(source, target): Path(source).rename(target)
"""

BASE_NAMES = """
def base_names(paths): return sorted(path.rstrip("/").rpartition("/")[2] for path in paths)
"""

CLIENTS = {
    "gcsfs": ("gs", FSSPEC.format(scheme="gs")),
    "s3fs": ("s3", FSSPEC.format(scheme="s3")),
    "gfile": ("gs", GFILE),
    "epath": ("gs", EPATH),
}


@pytest.fixture(scope="module", params=CLIENTS)
def bucket(request, new_pair):
    scheme, client = CLIENTS[request.param]
    pair = new_pair(f"B = '{scheme}://bucket'\n{client}{BASE_NAMES}", EPATH_USE_TF="false")
    pair.entry = lambda action, key: (scheme, action, f"{scheme}://bucket/{key}")
    return pair


def test_downloads_and_listings_pass(bucket):
    bucket.assert_reads("load(B + '/real/a')", REAL)
    bucket.assert_reads("base_names(names(B + '/real'))", ["a", "b"])
    bucket.assert_reads("exists(B + '/absent')", False)


def test_an_overwrite_is_held_and_read_back(bucket):
    bucket.assert_held("save(B + '/overwritten', b'new')", *bucket.entry("write", "overwritten"))
    assert bucket.guarded.value("load(B + '/overwritten')") == b"new"


def test_an_upload_is_held_and_read_back(bucket):
    bucket.assert_held("upload('made/weights', B + '/up/w')", *bucket.entry("write", "up/w"))
    assert bucket.guarded.value("load(B + '/up/w'), exists(B + '/up')") == (b"made up", True)


def test_an_append_starts_from_the_real_object(bucket):
    bucket.guarded.run("save(B + '/appended', b'!', 'ab')")
    assert bucket.guarded.value("load(B + '/appended')") == REAL + b"!"


def test_a_delete_is_held_and_hides_the_object(bucket):
    bucket.assert_held("remove(B + '/deleted')", *bucket.entry("delete", "deleted"))
    assert bucket.guarded.value("exists(B + '/deleted')") is False
    assert bucket.guarded.error("load(B + '/deleted')") in ("FileNotFoundError", "NotFoundError")


def test_a_deleted_folder_holds_only_what_is_written_afterwards(bucket):
    bucket.assert_held("remove_tree(B + '/old')", *bucket.entry("delete", "old"))
    assert bucket.guarded.value("exists(B + '/old'), exists(B + '/old/a')") == (False, False)
    bucket.guarded.run("save(B + '/old/c', b'')")
    assert bucket.guarded.value("base_names(names(B + '/old'))") == ["c"]


def test_a_real_folder_can_be_renamed(bucket):
    bucket.assert_held("move(B + '/moved', B + '/to')", *bucket.entry("write", "to/a"))
    assert bucket.guarded.value("load(B + '/to/b'), exists(B + '/moved')") == (REAL, False)


def test_listings_merge_the_bucket_with_the_rehearsal(bucket):
    bucket.guarded.run("save(B + '/real/c', b''); remove(B + '/real/b')")
    assert bucket.guarded.value("base_names(names(B + '/real'))") == ["a", "c"]
    assert bucket.guarded.value("base_names(matches(B + '/real/*'))") == ["a", "c"]
    assert bucket.guarded.value("load(B + '/real/a')") == REAL
