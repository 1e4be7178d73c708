"""The shims. Git is real; the other commands are stand-ins that record how they were called."""

import os
import shlex

import pytest

STAND_INS = ("gsutil", "gcloud", "aws", "wandb", "sudo", "systemctl", "shutdown", "poweroff")


@pytest.fixture
def stand_ins(tmp_path):
    for name in STAND_INS:
        (tmp_path / name).write_text(f'#!/bin/sh\necho {name} "$@" >> "$HOME/calls"\nexit 42\n')
        (tmp_path / name).chmod(0o755)
    return tmp_path


@pytest.fixture
def script(new_script, stand_ins):
    return new_script(PATH=f"{stand_ins}:{os.defpath}", STAND_INS=str(stand_ins))


def calls(script):
    record = script.home / "calls"
    return record.read_text().splitlines() if record.exists() else []


@pytest.mark.parametrize(
    "command",
    [
        "gsutil ls gs://b",
        "gsutil -m -o Boto:x=1 cp -r gs://b/data .",
        "gsutil rsync -r -x skip gs://b/data made",
        "gsutil cp made/weights copy",
        "gsutil acl get gs://b",
        "gsutil version",
        "gcloud storage cp --recursive gs://b/data . --project p",
        "gcloud --project p storage buckets describe gs://b",
        "gcloud alpha compute tpus tpu-vm list --zone z",
        "gcloud auth print-access-token",
        "aws s3 sync s3://b/data made --profile p",
        "aws s3api get-object --bucket b --key k out",
        "systemctl status docker",
        "wandb login",
    ],
)
def test_a_read_reaches_the_real_command(script, command):
    assert script.shell(command).returncode == 42
    assert calls(script) == [command]
    assert script.listed() + script.listed(refused=True) == []


@pytest.mark.parametrize(
    ("command", "entry"),
    [
        ("gsutil cp made/weights gs://b", "gs write gs://b/weights"),
        ("gsutil -m cp -r made gs://b/out/", "gs write gs://b/out/made/weights"),
        ("gsutil -h Cache-Control:no cp 'made/*' gs://b/out", "gs write gs://b/out/weights"),
        ("gsutil rsync -d -r made gs://b/out", "gs write gs://b/out/weights"),
        ("gsutil cp gs://b/a gs://b/c", "gs write gs://b/c"),
        ("gsutil mv gs://b/a gs://b/c", "gs delete gs://b/a"),
        ("echo text | gsutil cp - gs://b/piped", "gs write gs://b/piped"),
        ("gsutil -m rm -r gs://b/old", "gs delete gs://b/old"),
        ("gsutil rm 'gs://b/old/**'", "gs delete gs://b/old/**"),
        ("gsutil rb gs://b", "gs rb gs://b"),
        ("gcloud storage cp made/weights gs://b/w --project p", "gs write gs://b/w"),
        ("gcloud storage cp gs://b/a --new-switch gs://b/c", "gs write gs://b/c"),
        ("gcloud storage rm --recursive gs://b/old", "gs delete gs://b/old"),
        ("aws s3 cp made/weights s3://b/w --acl private", "s3 write s3://b/w"),
        (
            "gcloud compute tpus tpu-vm delete list --zone=z -q",
            "gcloud delete 'compute tpus tpu-vm list'",
        ),
        ("gcloud compute instances stop vm", "gcloud stop 'compute instances vm'"),
        ("wandb sync made", "wandb upload 'local files'"),
        ("shutdown -h now", "machine shutdown 'this machine'"),
        ("sudo -n -u root A=1 poweroff", "machine poweroff 'this machine'"),
        ("sudo $STAND_INS/shutdown -h now", "machine shutdown 'this machine'"),
        ("sudo sh -c 'true && systemctl poweroff'", "machine poweroff 'this machine'"),
    ],
)
def test_a_write_is_held_and_listed(script, command, entry):
    result = script.shell(command)
    assert (result.returncode, result.stderr, calls(script)) == (0, "", [])
    assert tuple(shlex.split(entry)) in script.listed()


@pytest.mark.parametrize(
    "command",
    [
        "gsutil mv gs://b/a .",
        "gsutil cp -I gs://b",
        "gcloud storage cp made/weights gs://b/w -X value",
        "gcloud compute tpus tpu-vm ssh list --command=secret",
        "gcloud pubsub topics publish done",
        "aws s3api delete-object --bucket b --key k",
        "sudo -i",
    ],
)
def test_what_cannot_be_held_is_refused(script, command):
    result = script.shell(command)
    assert (result.returncode, calls(script)) == (1, [])
    assert "tpuready refused" in result.stderr
    assert len(script.listed(refused=True)) == 1
    assert "secret" not in str(script.listed(refused=True))


def test_an_upload_can_be_fetched_again(script):
    commands = "gsutil mv made/weights gs://b/w && gsutil ls gs://b/w && gsutil cp gs://b/w back"
    assert script.shell(f"{commands} && cat back && ls made").stdout == "gs://b/w\nmade up"
    assert calls(script) == []


def test_uploading_a_missing_file_fails_as_it_would(script):
    result = script.shell("gsutil cp absent gs://b/w")
    assert (result.returncode, result.stderr) == (1, "gsutil: no file matches absent\n")


def test_sudo_runs_other_commands_under_the_guards(script):
    result = script.shell("sudo -E A=1 sh -c 'echo $A; exit 3'")
    assert (result.returncode, result.stdout, calls(script)) == (3, "1\n", [])


def test_python_cannot_go_round_a_shim_by_path_or_environment(script, stand_ins):
    script.run(f"""
        import subprocess
        subprocess.run(["{stand_ins}/gsutil", "rm", "gs://b/path"], check=True)
        subprocess.run(["gsutil", "rm", "gs://b/env"], env={{"PATH": "{stand_ins}"}}, check=True)
    """)
    assert [target for _, _, target in script.listed()] == ["gs://b/path", "gs://b/env"]
    assert script.value(f"subprocess.call(['{stand_ins}/gsutil', 'ls'])") == 42
    assert calls(script) == ["gsutil ls"]


def test_a_shell_line_that_ends_in_a_commands_name_is_left_alone(script):
    code = "import subprocess\nsubprocess.check_output(['echo /bin/gsutil'], shell=True)"
    assert script.value(code) == b"/bin/gsutil\n"


def test_a_read_with_a_command_that_is_not_installed_fails_as_it_would(new_script, tmp_path):
    result = new_script(PATH=str(tmp_path)).shell("gsutil ls gs://b")
    assert (result.returncode, result.stderr) == (127, "gsutil: command not found\n")


REPOSITORY = """
git init -q --bare -b main origin.git && git clone -q origin.git work && cd work &&
git -c user.name=a -c user.email=a@example.invalid commit -q --allow-empty -m push &&
"""


@pytest.mark.parametrize(
    ("push", "refused"),
    [
        ("git -C . push -u origin HEAD:main", False),
        ("git -c alias.p=push p origin HEAD:main", True),
    ],
)
def test_git_clones_and_commits_but_does_not_push(new_script, push, refused):
    plain, guarded = new_script(guarded=False), new_script()
    assert plain.shell(REPOSITORY + push).returncode == 0
    assert (guarded.shell(REPOSITORY + push).returncode != 0) == refused
    assert plain.shell("git -C origin.git branch").stdout == "* main\n"
    assert guarded.shell("git -C origin.git branch").stdout == ""
    assert [entry[:2] for entry in guarded.listed(refused=refused)] == [("git", "push")]
