"""Finds a DataLoader's worker that will never deliver the batch that its rank waits for.

A worker leaves files in the shared folder, named after its pid: its stack, when it is signalled,
and why it lost a batch. A rank leaves one for the worker that it is waiting for.
"""

import contextlib
import json
import os
import re
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

from tpuready.hooks.channel import tell
from tpuready.hooks.device_use import on_device_use
from tpuready.hooks.failures import report_failure
from tpuready.hooks.findings import watching
from tpuready.hooks.futex import is_deadlocked
from tpuready.hooks.importing import when_imported
from tpuready.hooks.location import Location, users_line, users_lines_in
from tpuready.hooks.settings import settings
from tpuready.hooks.wrapping import wrap

_STACK_SIGNAL = signal.SIGRTMIN + 7
_LOOK_SECONDS = 0.5
_STACK_SECONDS = 5
_STACK, _LOST, _AWAITED = "worker-stack-", "worker-lost-", "worker-awaited-"

_repeat_fetch: Callable[[], Any] | None = None


def install() -> None:
    when_imported("torch.utils.data._utils.worker", _equip_workers)
    when_imported("torch.utils.data.dataloader", _watch_waits)


def line_of_awaited_worker(folder: str) -> Location | None:
    """For tpuready's own process, when time is up: a signal may disturb a sound worker."""
    for name in sorted(os.listdir(folder)):
        if name.startswith(_AWAITED):
            lines = users_lines_in(_stack_of(int(name.removeprefix(_AWAITED)), folder))
            return lines[-1] if lines else None
    return None


def _path(prefix: str, pid: int, folder: str | None = None) -> str:
    return os.path.join(folder or settings().shared_folder, f"{prefix}{pid}")


def _equip_workers(worker: Any) -> None:
    @wrap(worker, "_worker_loop")
    def _(loop: Callable[..., None], *args: Any) -> None:
        _equip(args)
        loop(*args)


@watching("stuck workers of loaders")
def _equip(args: tuple[Any, ...]) -> None:
    import faulthandler

    with contextlib.suppress(OSError):
        file = os.open(_path(_STACK, os.getpid()), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        faulthandler.register(_STACK_SIGNAL, file, all_threads=False)
    data_queue = args[3]
    data_queue._on_queue_feeder_error = _record_lost_batch

    def remember(fetch: Callable[..., Any], self: Any, index: Any) -> Any:
        global _repeat_fetch
        _repeat_fetch = lambda: fetch(self, index)  # noqa: E731
        return fetch(self, index)

    fetchers = sys.modules["torch.utils.data._utils.fetch"]
    wrap(fetchers._MapDatasetFetcher, "fetch")(remember)
    wrap(fetchers._IterableDatasetFetcher, "fetch")(remember)


def _record_lost_batch(error: Exception, batch: Any) -> None:
    """The queue's thread could not pickle it, and would only print why."""
    message, path = f"{type(error).__name__}: {error}", _path(_LOST, os.getpid())
    location = _line_that_uses_the_device() if "only available on CPU" in message else None
    with contextlib.suppress(OSError):
        with open(path + ".part", "w") as file:
            json.dump({"message": message, "location": location}, file)
        os.rename(path + ".part", path)


def _line_that_uses_the_device() -> Location | None:
    lines: list[Location | None] = []
    watch = on_device_use(lambda: lines.append(users_line(sys._getframe())))
    with contextlib.suppress(Exception), watch:
        if _repeat_fetch:
            _repeat_fetch()
    return lines[0] if lines else None


def _watch_waits(dataloader: Any) -> None:
    iterator = dataloader._MultiProcessingDataLoaderIter
    # On the class, since libraries derive from it without calling its __init__.
    iterator._tpuready_line = iterator._tpuready_awaited = None
    iterator._tpuready_has_stalled = False

    @wrap(iterator, "__init__")
    def _(construct: Callable[..., None], self: Any, loader: Any) -> None:
        self._tpuready_line = getattr(loader, "_tpuready_line", None)
        construct(self, loader)

    @wrap(iterator, "_try_get_data")
    def _(get: Callable[..., Any], self: Any, timeout: float = _LOOK_SECONDS) -> Any:
        deadline = time.monotonic() + timeout
        while not (result := get(self, min(timeout, _LOOK_SECONDS)))[0]:
            _look_at_worker(self)
            if time.monotonic() >= deadline:
                return result
        if pid := self._tpuready_awaited:
            self._tpuready_awaited = None
            with contextlib.suppress(OSError):
                os.unlink(_path(_AWAITED, pid))
        return result


@watching("stuck workers of loaders")
def _look_at_worker(iterator: Any) -> None:
    # A loop may end before it needs any other worker.
    task = iterator._task_info.get(iterator._rcvd_idx)
    if not task or iterator._tpuready_has_stalled:
        return
    pid = iterator._workers[task[0]].pid
    if os.path.exists(_path(_LOST, pid)):
        with open(_path(_LOST, pid)) as file:
            lost = json.load(file)
        message = f"the worker could not send it ({lost['message']})"
        _report_stall(iterator, "LostBatch", message, "", lost["location"])
    elif not iterator._timeout and is_deadlocked(pid):  # With a timeout, torch raises.
        stack = _stack_of(pid)
        message = "every thread of the worker waits, with no timeout, for another of them"
        _report_stall(
            iterator, "WorkerDeadlock", message, stack, [None, *users_lines_in(stack)][-1]
        )
    elif iterator._tpuready_awaited is None:
        iterator._tpuready_awaited = pid
        with contextlib.suppress(OSError):
            open(_path(_AWAITED, pid), "w").close()


def _report_stall(
    iterator: Any, cause: str, message: str, stack: str, location: Location | None
) -> None:
    iterator._tpuready_has_stalled = True
    report_failure([cause, "Stall"], message, stack, location or iterator._tpuready_line)
    tell("finish")  # This core will do no more.


def _stack_of(pid: int, folder: str | None = None) -> str:
    """As a traceback prints it, from the worker's loop inwards. Empty if it gives none."""
    text, deadline = "", time.monotonic() + _STACK_SECONDS
    with contextlib.suppress(OSError), open(_path(_STACK, pid, folder), errors="replace") as file:
        os.kill(pid, _STACK_SIGNAL)
        while "in _worker_loop" not in text and time.monotonic() < deadline:
            time.sleep(0.02)
            text += file.read()
    frames = re.findall(r"^  File .*\n", text.partition("in _worker_loop")[0], re.MULTILINE)
    return "".join(
        _unescaped(frame) for frame in reversed(frames) if "/tpuready/hooks/" not in frame
    )


def _unescaped(text: str) -> str:
    """faulthandler writes ASCII alone."""
    escape = r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U([0-9a-f]{8}))"
    return re.sub(escape, lambda it: chr(int(it[it.lastindex or 0], 16)), text)
