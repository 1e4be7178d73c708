"""Runs real commands in a sandbox, and records what is on the real disk."""

import os
import stat
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tpuready.sandbox import Sandbox

PROGRAMS = Path(__file__).parent / "programs"


def wait_until(condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.002)


def run(sandbox: Sandbox, command: Sequence[str], env: Mapping[str, str] = os.environ) -> str:
    """The output of a command that must succeed."""
    with tempfile.TemporaryFile("w+") as output:
        sandbox.start(command, env, output.fileno(), output.fileno())
        wait_until(lambda: sandbox.poll() is not None)
        sandbox.stop()
        output.seek(0)
        text = output.read()
    assert sandbox.poll() == 0, text
    return text


def python(code: str) -> list[str]:
    return [sys.executable, "-B", "-c", textwrap.dedent(code)]


def shell(script: str) -> list[str]:
    return ["bash", "-euc", script]


def compile_c(source: Path, output: Path, *options: str) -> str:
    subprocess.run(["cc", "-D_GNU_SOURCE", source, "-o", output, *options], check=True)
    return str(output)


def plant(root: Path) -> None:
    """A small project, with links that lead to the same files by other ways."""
    files = {
        "model.pt": "real weights",
        "notes.txt": "real notes",
        "data/train.csv": "1,2",
        "data/raw/a.txt": "a",
        "data/raw/b.txt": "b",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "empty").mkdir()
    (root / "latest").symlink_to("model.pt")
    (root / "raw").symlink_to("data/raw")


def snapshot(root: Path) -> dict[Path, tuple[object, ...]]:
    """Everything about a tree but its access times. ctime shows any change to an inode."""
    found = {}
    for path in [root, *root.rglob("*")]:
        status = path.lstat()
        content = path.read_bytes() if stat.S_ISREG(status.st_mode) else None
        found[path] = (content, status.st_mode, status.st_mtime_ns, status.st_ctime_ns)
    return found
