"""What stands behind the preloaded library, for programs that go round libc."""

import subprocess
from pathlib import Path

from sandbox.harness import PROGRAMS, compile_c, python, run, shell

from tpuready.sandbox import Sandbox


def test_a_static_binary_cannot_change_the_disk(box: Sandbox, tmp_path: Path) -> None:
    program = compile_c(PROGRAMS / "raw_writes.c", tmp_path / "raw_writes", "-static")

    outcomes = dict(line.split() for line in run(box, [program]).splitlines())

    assert box.guards() == ["libc", "landlock", "seccomp"]
    refused = dict.fromkeys(["overwrite", "create", "truncate", "mkdir"], "EACCES")
    assert outcomes == refused | dict.fromkeys(["rename", "link", "unlink", "rmdir"], "ok")
    assert run(box, shell("cat again; ls data")) == "real notesraw\n"


def test_the_script_cannot_signal_other_processes(box: Sandbox) -> None:
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        script = f"""
            import os
            try:
                os.kill({bystander.pid}, 9)
            except PermissionError:
                print("refused")
        """
        assert run(box, python(script)) == "refused\n"
    assert bystander.returncode == 0
