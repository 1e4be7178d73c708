"""tpuready's end of the keeper processes. core/sandbox/keeper/main.cpp gives the protocol."""

import contextlib
import os
import select
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tpuready.native import native_path


class _Keeper:
    """A keeper in a session of its own, which signals to tpuready's process group do not reach."""

    def __init__(self, arguments: Sequence[str | Path], **options: Any) -> None:
        program = native_path("tpuready-keeper")
        theirs, self.lifeline = os.pipe()
        try:
            self._process = subprocess.Popen(
                [program, *arguments], stdin=theirs, start_new_session=True, **options
            )
        except BaseException:
            os.close(self.lifeline)
            raise
        finally:
            os.close(theirs)

    def finish(self) -> None:
        """Tells the keeper to clean up, and waits until it has."""
        lifeline, self.lifeline = self.lifeline, -1
        if lifeline >= 0:
            # Closing would not be enough if a fork of this process held the pipe too.
            with contextlib.suppress(BrokenPipeError):
                os.write(lifeline, b"\n")
            os.close(lifeline)
        self._process.wait()


class Remover(_Keeper):
    """Removes folders when it is told to finish, or when this process dies."""

    def __init__(self, folders: Iterable[Path]) -> None:
        super().__init__(["remove", *folders], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


class Runner(_Keeper):
    """Runs a command in the sandbox. Raises OSError if it cannot be started."""

    def __init__(
        self,
        root: Path,
        remover: Remover,
        command: Sequence[str],
        env: Mapping[str, str],
        streams: tuple[int, int],
    ) -> None:
        ours, theirs = os.pipe()
        self._report = os.fdopen(ours, "rb", buffering=0)
        self._status: int | None = None
        try:
            super().__init__(
                ["run", root, str(theirs), *command],
                env=env,
                stdout=streams[0],
                stderr=streams[1],
                pass_fds=(theirs, remover.lifeline),
            )
        except BaseException:
            self._report.close()
            raise
        finally:
            os.close(theirs)
        try:
            self.guards = self._await_start()
        except BaseException:
            self.finish()
            raise

    def _await_start(self) -> list[str]:
        match self._report.readline().decode().split():
            case ["started", *guards]:
                return guards
            case ["failed", number]:
                raise OSError(int(number), os.strerror(int(number)))
        raise OSError("tpuready-keeper ended before it could start anything")

    def poll(self) -> int | None:
        if self._status is None and not self._report.closed:
            waiting = select.poll()
            waiting.register(self._report, select.POLLIN)
            if waiting.poll(0):
                line = self._report.readline()
                # A keeper that is killed takes the command with it.
                self._status = int(line.split()[1]) if line else self._process.wait()
        return self._status

    def finish(self) -> None:
        super().finish()
        self.poll()
        self._report.close()

    def pids(self) -> list[int]:
        if self._process.poll() is not None:
            return []
        children = defaultdict(list)
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError, ValueError):
                fields = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2]
                state, parent = fields.split()[:2]
                if state != b"Z":
                    children[int(parent)].append(int(name))
        found = [self._process.pid]
        for pid in found:
            found.extend(children.pop(pid, []))
        return found[1:]
