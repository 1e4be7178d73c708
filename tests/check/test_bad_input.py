import json
import shutil
import subprocess
import venv
from pathlib import Path

import pytest

import tpuready
from check.harness import TPUREADY

USES_THE_TPU = "import jax.numpy as jnp\nprint(jnp.arange(3).sum())\n"


@pytest.mark.parametrize(
    ("words", "code", "text"),
    [
        (["absent.py"], "missing-script", "No such file"),
        (["."], "missing-script", "not a file"),
        (["-m", "json.absent"], "missing-script", "no module"),
        ([], "usage", "no script"),
        (["--tpu", "v5e8", "train.py"], "unknown-target", "did you mean v5e-8?"),
        (["--tpu", "v6-4", "train.py"], "unknown-target", "did you mean v6e-4?"),
    ],
)
def test_wrong_usage(project, words, code, text):
    project.write("")
    result = project.run(*words)
    result.only_finding("inconclusive", code, status=2)
    assert text in result.stderr


@pytest.mark.parametrize(
    "words",
    [
        ["--budget", "nan"],
        ["--budget", "0"],
        ["--nonsense"],
        ["--json", "absent/report.json"],
        ["--json", "train.py"],
    ],
)
def test_bad_options_are_refused_before_anything_runs(project, words):
    project.write("print('ran')")
    result = project.run(*words, "train.py")
    assert (result.status, result.stdout) == (2, "")
    assert result.stderr.startswith("error[usage]")
    assert (project.folder / "train.py").read_text() == "print('ran')"


def test_a_syntax_error(project):
    project.check("x = 1\ndef f(:  # HERE").only_finding("inconclusive", "syntax-error", status=2)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.py", b"\x00\x01\x02"),
        ("a.py", b"x = " + b"(" * 100_000),
        ("a.py", "x = 1".encode("utf-16")),
        ("a.py", b"#" * (17 << 20)),
        ("a.ipynb", b"{}"),
    ],
    ids=["binary", "deep", "utf-16", "huge", "notebook"],
)
def test_a_file_that_is_no_script(project, name, content):
    (project.folder / name).write_bytes(content)
    result = project.run(name)
    assert (result.status, result.stderr.count("error[")) == (2, 1), result
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("framework", ["torch_xla", "jax"])
def test_a_missing_framework(project, tmp_path, framework):
    venv.create(tmp_path / "bare")
    packages = next((tmp_path / "bare").glob("lib/*/site-packages"))
    for folder in tpuready.__path__:
        shutil.copytree(folder, packages / "tpuready", dirs_exist_ok=True)
    for name in ("rich", "pygments", "markdown_it", "mdurl"):
        (packages / name).symlink_to(Path(pytest.__file__).parents[1] / name)
    result = project.check(f"import {framework}  # HERE", prefix=[tmp_path / "bare/bin/python"])
    assert framework in result.only_finding("inconclusive", "missing-module")["message"]


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("import jax\njax.__version__ = '0.4.30'\njax.devices()", "jax 0.4.30"),
        ("import torch_xla", "torch_xla 2.4.0"),
    ],
)
def test_an_unsupported_version(project, source, text):
    # Older releases would not import beside this torch. Their version file is all that is read.
    project.write("from . import version", "torch_xla/__init__.py")
    project.write("__version__ = '2.4.0'", "torch_xla/version.py")
    finding = project.check(source).only_finding("inconclusive", "unsupported-version")
    assert text in finding["message"]
    assert "pip install" in finding["fix"]


def test_a_program_that_cannot_be_read(project):
    result = project.check("""
        import jax, jax.extend
        from jaxlib import xla_client
        backend = jax.extend.backend.get_backend()
        options = xla_client.CompileOptions()
        options.executable_build_options.fdo_profile = b"\\x1a\\xff no HLO"
        module = jax.jit(lambda: 1).lower().as_text()
        backend.compile_and_load(module, xla_client.DeviceList((jax.devices()[0],)), options)
    """)
    result.only_finding("inconclusive", "unreadable-program")


@pytest.mark.parametrize(
    ("size", "source", "code"),
    [
        ("4k", USES_THE_TPU, "no-scratch"),
        ("2m", "open('model.bin', 'wb').write(bytes(9 << 20))", "disk-full"),
        (
            "2m",
            "import jax, numpy\nprint(jax.device_put(numpy.ones(9 << 20)).sum())",
            "machine-limit",
        ),
    ],
    ids=["at-the-start", "on-a-save", "on-an-upload"],
)
def test_a_full_disk(project, size, source, code):
    # A short path, since a socket's must be.
    mount = f'mount -t tmpfs -o size={size} none /mnt && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    result = project.check(source, env={"TMPDIR": "/mnt"}, prefix=prefix)
    assert "space" in json.dumps(result.only_finding("inconclusive", code))


def test_a_report_that_cannot_be_written_is_still_shown(project):
    project.write(USES_THE_TPU)
    result = project.run("--json", "/dev/full", "--tpu", "v5e-1", "train.py")
    assert result.status == 3
    assert "ready: 1 of 1 cores" in result.stdout
    assert "No space left" in result.stderr


def test_all_that_follows_the_script_is_its_own(project):
    project.write(USES_THE_TPU + "import sys\nprint(sys.argv[1:])", "package/train.py")
    words = ["--tpu", "x", "--help", "--", "-m", "a b"]
    result = project.run("--tpu", "v5e-1", "-m", "package.train", *words)
    result.assert_ready(1)
    assert str(words) in result.stdout


def test_json_on_standard_output_is_all_that_is_there(project):
    project.write(USES_THE_TPU)
    command = [TPUREADY, "check", "--json", "-", "train.py"]
    report = json.loads(subprocess.check_output(command, cwd=project.folder))
    assert (report["format"], report["verdict"], report["hbm"]["fit"]) == (1, "ready", "fits")
