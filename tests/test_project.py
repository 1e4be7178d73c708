import os
import subprocess
import sys
import zipfile
from pathlib import Path

from tpuready.native import native_path

ROOT = Path(__file__).parents[1]


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def test_the_table_of_ops_is_current():
    generated = output_of(sys.executable, ROOT / "scripts/op_table.py")
    assert (ROOT / "docs/ops.md").read_text() == generated, "run `make docs`"


def test_the_plugin_exports_one_symbol_and_links_no_protobuf():
    plugin = native_path("libtpuready_pjrt.so")
    assert output_of("nm", "-D", "--defined-only", "-j", plugin).split() == ["GetPjrtApi"]
    assert "protobuf" not in output_of("ldd", plugin)


def test_the_wheel_alone_checks_a_script(tmp_path):
    uv = Path(sys.executable).with_name("uv")
    options = ["--wheel", "--no-build-isolation", "--python", sys.executable, "--out-dir", tmp_path]
    subprocess.run([uv, "build", "--quiet", *options], cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert "tpuready/py.typed" in zipfile.ZipFile(wheel).namelist()

    environment = tmp_path / "environment"
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, environment], check=True)
    install = [uv, "pip", "install", "--quiet", "--python", environment]
    subprocess.run([*install, wheel, "jax==0.10.2"], check=True)
    (tmp_path / "train.py").write_text("import jax\njax.pmap(abs)(jax.numpy.arange(8)).tolist()")
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    report = output_of(environment / "bin/tpuready", "check", "train.py", cwd=tmp_path, env=env)
    assert "ready: 8 of 8 cores" in report
