"""Hugging Face and Kaggle."""

import pytest
from remote.mock_cloud import REAL


@pytest.fixture(scope="module")
def hub(new_pair):
    return new_pair("import huggingface_hub as hub\napi = hub.HfApi()")


@pytest.fixture(scope="module")
def kaggle(new_pair):
    pair = new_pair("import kaggle, kagglehub")
    for script in (pair.plain, pair.guarded):
        (script.home / "made/dataset-metadata.json").write_text('{"id": "me/weights"}')
    return pair


def test_hub_downloads_pass(hub):
    hub.assert_reads("open(hub.hf_hub_download('me/real', 'weights'), 'rb').read()", REAL)
    hub.assert_reads("api.get_paths_info('me/real', 'weights')[0].size", len(REAL))


@pytest.mark.parametrize(
    ("call", "action", "target"),
    [
        ("hub.create_repo('me/a', repo_type='dataset')", "create repo", "datasets/me/a"),
        (
            "hub.upload_file(path_or_fileobj=b'', path_in_repo='w', repo_id='me/b')",
            "commit",
            "me/b",
        ),
        ("api.upload_folder(repo_id='me/c', folder_path='made').commit_url", "commit", "me/c"),
        ("api.delete_file('weights', 'me/d')", "commit", "me/d"),
        ("api.delete_folder('logs', 'me/e', create_pr=True).pr_num", "commit", "me/e"),
        ("hub.delete_repo('me/f')", "delete repo", "me/f"),
        ("api.move_repo('me/g', 'me/h')", "move repo", "me/g"),
        ("api.create_tag('me/i', tag='v1')", "create tag", "me/i"),
        ("api.delete_branch('me/j', branch='old')", "delete branch", "me/j"),
        ("api.super_squash_history('me/k')", "squash history", "me/k"),
        (
            "api.upload_folder(repo_id='me/l', folder_path='made', run_as_future=True).result()",
            "commit",
            "me/l",
        ),
    ],
)
def test_hub_changes_are_held(hub, call, action, target):
    hub.assert_held(call, "huggingface", action, target)


def test_push_to_hub_runs_to_its_end_on_a_new_repo(hub):
    push = "import transformers\ntransformers.BertConfig().push_to_hub('fresh')"
    hub.assert_held(push, "huggingface", "commit", "me/fresh")
    assert hub.guarded.listed(refused=True) == []


def test_reading_a_repo_that_only_the_rehearsal_made_is_listed_as_refused(hub):
    hub.guarded.run("hub.create_repo('me/unseen')")
    assert hub.guarded.error("api.model_info('me/unseen')") == "RepositoryNotFoundError"
    assert ("huggingface", "read back", "me/unseen") in hub.guarded.listed(refused=True)


@pytest.mark.parametrize(
    "call", ["hub.create_repo('a/b/c')", "hub.upload_folder(repo_id='me/a', folder_path='absent')"]
)
def test_the_scripts_own_mistakes_still_raise(hub, call):
    assert hub.guarded.error(call) == hub.plain.error(call) is not None


def test_other_hub_changes_are_refused(hub):
    hub.assert_refused("api.pause_space('me/space')", "http", "POST", hub.cloud.address)


def run(command):
    return f"import subprocess\nsubprocess.run({command!r}, shell=True, check=True)"


def test_the_hf_command_downloads_but_does_not_upload(hub):
    hub.assert_held(run("hf upload me/cli made"), "huggingface", "upload", "me/cli")
    hub.guarded.run(run("hf download me/real weights --local-dir got"))
    assert (hub.guarded.home / "got/weights").read_bytes() == REAL


def test_kaggle_downloads_pass(kaggle):
    kaggle.assert_reads("open(kagglehub.dataset_download('me/real', 'w'), 'rb').read()", REAL)


@pytest.mark.parametrize(
    ("call", "action", "target"),
    [
        ("kagglehub.dataset_upload('me/data', 'made')", "upload dataset", "me/data"),
        ("kagglehub.model_upload('me/m/jax/v', 'made')", "upload model", "me/m/jax/v"),
        ("kaggle.api.dataset_create_version('made', 'notes').status", "upload dataset", "made"),
        ("kaggle.api.competition_submit('made/weights', 'try', 'cup')", "submit", "cup"),
        (run("kaggle datasets version -p made -m notes"), "version", "datasets"),
    ],
)
def test_kaggle_uploads_are_held(kaggle, call, action, target):
    kaggle.assert_held(call, "kaggle", action, target)


def test_other_kaggle_changes_are_refused(kaggle):
    kaggle.assert_refused(
        "kaggle.api.kernels_delete('me/notebook', True)", "http", "POST", "api.kaggle.com"
    )
