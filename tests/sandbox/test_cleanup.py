"""However a rehearsal ends, no process, scratch or shared memory is left."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from sandbox.harness import PROGRAMS, python, run, shell, wait_until

from tpuready.errors import CannotJudge
from tpuready.sandbox import Sandbox

LITTER = [sys.executable, "-B", str(PROGRAMS / "litter.py")]


def await_litter(shared: Path) -> list[Path]:
    """Waits for litter.py, and returns the folders that hold what it made."""
    wait_until((shared / "ready").exists)
    memory = Path("/dev/shm", shared.parent.name)
    name = (shared / "ready").read_text()
    assert name not in os.listdir("/dev/shm")
    assert sorted(entry[:4] for entry in os.listdir(memory)) == ["psm_", "sem."]
    return [shared.parent, memory]


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_stop_ends_daemons_and_exit_removes_the_rest(project: Path) -> None:
    descriptors = psutil.Process().num_fds()
    with Sandbox(os.environ) as sandbox:
        sandbox.start([*LITTER, f"{sandbox.shared}/ready"], os.environ, 1, 2)
        folders = await_litter(sandbox.shared)
        processes = [psutil.Process(pid) for pid in sandbox.pids()]
        assert len(processes) == 3  # the script, its daemon and the resource tracker
        assert os.getsid(0) not in {os.getsid(process.pid) for process in processes}
        assert sandbox.poll() is None

        sandbox.stop()

        assert not any(process.is_running() for process in processes)
        assert (sandbox.poll(), sandbox.pids()) == (-signal.SIGKILL, [])
        assert all(folder.exists() for folder in folders)
    sandbox.close()
    assert not any(folder.exists() for folder in folders)
    assert psutil.Process().num_fds() == descriptors


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT, signal.SIGHUP])
def test_nothing_outlives_an_owner_whose_group_is_signalled(ending: int, project: Path) -> None:
    script = f"""
        import os, signal, sys, tpuready.sandbox
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        with tpuready.sandbox.Sandbox(os.environ) as sandbox:
            sandbox.start([*{LITTER}, f"{{sandbox.shared}}/ready"], os.environ, 2, 2)
            print(sandbox.shared, flush=True)
            sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(python(script), text=True, start_new_session=True, **pipes) as owner:
        folders = await_litter(Path(owner.stdout.readline().strip()))
        processes = psutil.Process(owner.pid).children(recursive=True)
        assert len(processes) == 5  # with the two keepers

        os.killpg(owner.pid, ending)

        wait_until(lambda: not any(map(is_alive, processes)), seconds=20)
    assert not any(folder.exists() for folder in folders)


@pytest.mark.parametrize(("ending", "status"), [("exit 7", 7), ("kill -TERM $$", -signal.SIGTERM)])
def test_the_status_comes_while_descendants_live(ending: str, status: int, box: Sandbox) -> None:
    box.start(shell(f"sleep 120 & {ending}"), os.environ, 1, 2)

    wait_until(lambda: box.poll() is not None)

    assert (box.poll(), len(box.pids())) == (status, 1)


def test_output_ends_with_the_command_which_has_no_other_descriptors(box: Sandbox) -> None:
    reader, writer = os.pipe()
    box.start(["ls", "/proc/self/fd"], os.environ, writer, writer)
    os.close(writer)

    with open(reader) as output:
        assert output.read().split() == ["0", "1", "2", "3"]  # ls has the listing open


def test_a_missing_program_gets_a_message(box: Sandbox) -> None:
    with pytest.raises(CannotJudge, match="cannot start no-such-program: No such file"):
        box.start(["no-such-program"], os.environ, 1, 2)

    assert run(box, ["echo", "usable"]) == "usable\n"


def on_a_small_disk(size: str, script: str) -> str:
    """Runs Python with TMPDIR on a file system that only it can see."""
    mount = f'mount -t tmpfs -o size={size} none /mnt && TMPDIR=/mnt "$@" && ls -A /mnt'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh", *python(script)]
    return subprocess.check_output(command, text=True)


def test_a_disk_too_full_for_scratch_gets_a_message(project: Path) -> None:
    script = """
        import os, tpuready.errors, tpuready.sandbox
        try:
            tpuready.sandbox.Sandbox(os.environ)
        except tpuready.errors.CannotJudge as error:
            print(error.message)
    """

    message = f"cannot set up a scratch folder in /mnt: {os.strerror(errno.ENOSPC)}\n"
    assert on_a_small_disk("8k", script) == message


@pytest.mark.parametrize(
    "filler",
    [
        "head -c 9M /dev/zero > big",
        "head -c 9M /dev/zero > big; rm big",
        "fallocate -l 9M big",
        "echo >> ../large",
    ],
)
def test_running_out_of_scratch_is_noticed(filler: str, project: Path) -> None:
    (project.parent / "large").write_bytes(bytes(9 << 20))
    script = f"""
        import os, time, tpuready.sandbox
        with tpuready.sandbox.Sandbox(os.environ) as sandbox:
            print(sandbox.scratch_is_full())
            sandbox.start(["sh", "-c", {filler!r}], os.environ, 2, 2)
            while sandbox.poll() is None:
                time.sleep(0.002)
            print(sandbox.scratch_is_full())
    """

    assert on_a_small_disk("8m", script) == "False\nTrue\n"
