"""The journal, the environment, and what happens when a library is not as expected."""

import pytest

from tpuready import remote
from tpuready.remote import RemoteWrite

HOLD = "from tpuready.hooks.remote.journal import hold\n"


def test_no_journal_lists_nothing(tmp_path):
    assert remote.held_back(tmp_path) == []


def test_a_write_by_many_processes_is_listed_once(new_script):
    script = new_script()
    script.shell("for rank in 1 2 3 4; do gsutil rm gs://b/old & done; wait")
    assert remote.held_back(script.folder) == [RemoteWrite("gs", "delete", "gs://b/old", False)]


def test_a_journal_cut_anywhere_keeps_its_other_entries(new_script):
    script = new_script()
    script.run(HOLD + "for name in 'aéc': hold('gs', 'write', name)")
    journal = script.folder / "journal"
    _, first, second, third = journal.read_bytes().split(b"\n")
    for length in range(len(second)):
        journal.write_bytes(b"\n".join([first, second[:length], third, second[:length]]))
        assert [write.target for write in remote.held_back(script.folder)] == ["a", "c"]


@pytest.mark.parametrize(
    "url",
    [
        "https://secret@host/repo",
        "https://me:se@cret@host/repo",
        "https://me:se/cret@host/repo",
        "https://host/repo?token=secret",
        "https://host/repo#secret",
    ],
)
def test_targets_carry_no_secrets(new_script, url):
    script = new_script()
    script.run(HOLD + f"hold('git', 'push', {url!r})")
    assert script.listed() == [("git", "push", "https://host/repo")]
    assert b"cret" not in (script.folder / "journal").read_bytes()


def test_a_write_that_cannot_be_listed_is_refused(new_script):
    script = new_script()
    (script.folder / "journal").symlink_to("/dev/full")
    assert script.error(HOLD + "hold('gs', 'write', 'gs://b/a')") == "RemoteWriteRefused"


def test_the_users_settings_are_kept_but_not_one_that_uploads(tmp_path):
    given = {
        "PATH": "/bin",
        "NO_GCE_CHECK": "false",
        "WANDB_MODE": "online",
        "GIT_CONFIG_COUNT": "1",
    }
    env = remote.prepare(tmp_path, given | {"GIT_CONFIG_KEY_0": "user.name"})
    assert env["PATH"] == f"{tmp_path}/bin:/bin"
    assert (env["NO_GCE_CHECK"], env["WANDB_MODE"]) == ("false", "offline")
    assert (env["GIT_CONFIG_COUNT"], env["GIT_CONFIG_KEY_0"]) == ("2", "user.name")


def test_looking_for_credentials_does_not_ask_the_metadata_server(new_script, cloud, control):
    unset = dict.fromkeys(("NO_GCE_CHECK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))
    plain, guarded = new_script(guarded=False, **unset), new_script(**unset)
    for search in (
        "import google.auth; google.auth.default()",
        "import boto3; boto3.Session().get_credentials()",
    ):
        control.request_count = cloud.request_count = 0
        plain.outcome(search)
        guarded.outcome(search)
        assert control.request_count > cloud.request_count == 0
    assert guarded.listed(refused=True) == []


def test_installing_loads_no_patch(new_script):
    code = "import sys; print([name for name in sys.modules if 'hooks.remote.' in name])"
    assert new_script().shell(f'python -c "{code}"').stdout == "[]\n"


def with_module(script, name, source):
    path = script.home / "site" / f"{name.replace('.', '/')}.py"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)
    return script


def test_an_unknown_version_of_a_native_client_imports_but_refuses(new_script):
    script = with_module(new_script(), "tensorstore", "def open(spec): return 'opened'")
    script.run("import tensorstore")
    assert script.error("tensorstore.open({})") == "RemoteWriteRefused"
    assert script.listed(refused=True) == [("tensorstore", "call into an unknown version", "open")]


def test_an_unknown_version_of_an_http_based_client_meets_the_backstop(new_script, cloud):
    source = f"""if True:
        import requests
        def model_upload(renamed): requests.put({cloud.url!r})
        def newer_upload(): requests.put({cloud.url!r})
    """
    script = with_module(new_script(), "kagglehub.models", source)
    with_module(script, "kagglehub.__init__", "").run("from kagglehub.models import *")
    assert (
        script.error("model_upload('a')") == script.error("newer_upload()") == "RemoteWriteRefused"
    )


def test_the_colab_runtime_stays_assigned(new_script):
    """Colab's package runs on Colab alone, so a stand-in takes its place."""
    code = "from google.colab import runtime\nruntime.unassign()\nruntime.calls"
    source = "calls = []\ndef unassign(): calls.append('unassign')"
    plain = with_module(new_script(guarded=False), "google.colab.runtime", source)
    guarded = with_module(new_script(), "google.colab.runtime", source)
    assert (plain.value(code), guarded.value(code)) == (["unassign"], [])
    assert guarded.listed() == [("colab", "shut down", "runtime")]
