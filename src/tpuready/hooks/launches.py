"""Makes the launches fail that would fail on a TPU, and reports those that would do so unheard."""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any

from tpuready.hooks import opening
from tpuready.hooks.device_use import on_device_use
from tpuready.hooks.failures import report_exception, report_failure
from tpuready.hooks.importing import when_imported
from tpuready.hooks.location import Location, outwards, users_line
from tpuready.hooks.torch_xla import TORCH_XLA
from tpuready.hooks.wrapping import wrap

# In the plugin's words (core/plugin/connection.cpp).
_FORKED = "the TPU was opened before this process was forked, and belongs to its parent"


def install() -> None:
    TORCH_XLA.patch("torch_xla._internal.pjrt", _refuse_presets)
    when_imported("multiprocessing.process", _watch_processes)
    when_imported("multiprocessing.queues", _watch_queues)


def _refuse_presets(pjrt: Any) -> None:
    @wrap(pjrt, "run_multiprocess")
    def _(run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not opening.torch_xla_is_open():
            _require_no_presets(pjrt.tpu.num_local_processes())
        return run(*args, **kwargs)

    @wrap(pjrt, "initialize_multiprocess")
    def _(initialize: Callable[..., None], local_rank: int, local_world_size: int) -> None:
        if "TORCHELASTIC_RUN_ID" in os.environ and not opening.torch_xla_is_open():
            _require_no_presets(local_world_size, local_rank)
        initialize(local_rank, local_world_size)


def _require_no_presets(processes: int, rank: int | None = None) -> None:
    """torch_xla gives a rank its own values only where a variable is unset."""
    if processes == 1:
        return
    addresses, task = map(os.environ.get, ("TPU_PROCESS_ADDRESSES", "CLOUD_TPU_TASK_ID"))
    if addresses is not None and (count := len(addresses.split(","))) < processes:
        raise RuntimeError(
            f"Expected {processes} worker addresses, got {count}: TPU_PROCESS_ADDRESSES={addresses}"
        )
    if task is not None and task != str(rank):
        raise RuntimeError(f"every rank would inherit CLOUD_TPU_TASK_ID={task}")


def _watch_processes(process: Any) -> None:
    @wrap(process.BaseProcess, "start")
    def _(start: Callable[[Any], None], self: Any) -> None:
        callers = {frame.f_code.co_name for frame in outwards(sys._getframe())}
        is_rank = "run_multiprocess" in callers
        self._tpuready_origin = (users_line(sys._getframe()), opening.opening(), is_rank)
        start(self)

    @wrap(process.BaseProcess, "_bootstrap")
    def _(bootstrap: Callable[..., int], self: Any, *args: Any, **kwargs: Any) -> int:
        started_at, opened, is_rank = getattr(self, "_tpuready_origin", (None, None, False))
        opening.inherit(opened)
        # Loaders' workers have a watch of their own, which costs less.
        if getattr(self._target, "__name__", None) != "_worker_loop":
            wrap(self, "run")(lambda run: _run_child(run, started_at, is_rank))
        return bootstrap(self, *args, **kwargs)


def _run_child(run: Callable[[], None], started_at: Location | None, is_rank: bool) -> None:
    try:
        with (
            on_device_use(_refuse_fork) if opening.is_fork_of_holder() else contextlib.nullcontext()
        ):
            run()
    except Exception as error:
        # multiprocessing only prints it. Other failures are the parent's to judge.
        if is_rank or opening.was_refused() or _FORKED in str(error):
            report_exception(error, blame=None if opening.is_fork_of_holder() else started_at)
            raise SystemExit(1) from None  # tpuready shows it, once.
        raise


def _refuse_fork() -> None:
    """The threads that would run its work were left in the parent, so it would hang."""
    report_failure(["RuntimeError"], _FORKED, "", users_line(sys._getframe()))
    raise RuntimeError(_FORKED)


def _watch_queues(queues: Any) -> None:
    @wrap(queues.Queue, "put")
    def _(put: Callable[..., None], self: Any, *args: Any, **kwargs: Any) -> None:
        if type(self) is queues.Queue and opening.torch_xla_is_open():
            line = users_line(sys._getframe())
            vars(self).setdefault("_on_queue_feeder_error", lambda error, _: _lose(error, line))
        put(self, *args, **kwargs)


def _lose(error: Exception, first_put_at: Location | None) -> None:
    import traceback

    if "only available on CPU" in str(error):
        remark = "the queue would only print this, and never deliver the item"
        report_exception(error, remark=remark, blame=first_put_at)
    else:
        traceback.print_exception(error)
