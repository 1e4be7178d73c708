"""Advances what counts steps over the batches that a short epoch skips."""

import builtins
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tpuready.hooks.location import is_users_file, is_users_frame, outwards
from tpuready.hooks.worker import current_worker
from tpuready.hooks.wrapping import wrap


def counting_enumerate(iterable: Iterable[Any], start: int = 0) -> Iterator[tuple[int, Any]]:
    """`enumerate` that counts skipped batches, so that `step + 1 == len(loader)` still comes."""
    if hasattr(iterable, "__getitem__"):
        return builtins.enumerate(iterable, start)
    return _count_on(iter(iterable), start)


def _count_on(iterator: Iterator[Any], index: int) -> Iterator[tuple[int, Any]]:
    skips = current_worker().skips
    seen = len(skips)
    for item in iterator:
        index += sum(skips[seen:])
        yield index, item
        index += 1
        seen = len(skips)


def count_skips_in_users_modules() -> None:
    # The functions of a spawned script keep globals that are no module's.
    scopes = [frame.f_globals for frame in outwards(sys._getframe()) if is_users_frame(frame)]
    for module in list(sys.modules.values()):
        scope = vars(module) if type(module) is type(sys) else {}
        if is_users_file(scope.get("__file__") or "<none>"):
            scopes.append(scope)
    for scope in scopes:
        scope.setdefault("enumerate", counting_enumerate)


def watch_schedules(lr_scheduler: Any) -> None:
    @wrap(lr_scheduler.LRScheduler, "step")
    def _(step: Callable[..., None], self: Any, *args: Any, **kwargs: Any) -> None:
        step(self, *args, **kwargs)
        worker = current_worker()
        if worker.open_pass is not None and not args and not kwargs:
            worker.schedule_steps[self] += 1
