"""Shortens the passes over a torch DataLoader that update weights.

A pass runs its first updates, leaves out the same batches on every core, and runs its true tail.
"""

import builtins
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from types import FrameType
from typing import Any, NamedTuple

from tpuready.hooks.channel import ask, tell
from tpuready.hooks.importing import when_imported
from tpuready.hooks.location import Location, is_users_file, is_users_frame, outwards, users_line
from tpuready.hooks.settings import settings
from tpuready.hooks.worker import current_worker
from tpuready.hooks.wrapping import wrap

# Two updates show how many batches go into one; the third runs the graph that then repeats.
_UPDATES_IN_FIRST_PASS = 3
_UPDATES_IN_LATER_PASSES = 2

# These hand batches on without counting them. A trainer counts, and would miss its own epoch's end.
_PLAIN_WRAPPERS = ("torch", "torch_xla", "tpuready", "tqdm", "rich")

_threads = threading.local()


class Consumer(NamedTuple):
    loop: Location | None
    is_users_loop: bool

    @staticmethod
    def on_stack(frame: FrameType) -> "Consumer":
        for caller in outwards(frame):
            if is_users_frame(caller):
                return Consumer(users_line(caller), True)
            if caller.f_globals.get("__name__", "").partition(".")[0] not in _PLAIN_WRAPPERS:
                break
        return Consumer(users_line(frame), False)


def fetch_for(consumer: Consumer) -> None:
    """Says that this thread reads loaders on behalf of a loop in another."""
    _threads.consumer = consumer


class _Pass:
    def __init__(self, iterator: Any, consumer: Consumer) -> None:
        worker = self._worker = current_worker()
        loop = consumer.loop and (consumer.loop["file"], consumer.loop["line"])
        worker.rounds[loop] = worker.rounds.get(loop, 0) + 1
        self._key = {"loop": consumer.loop, "round": worker.rounds[loop]}
        self._batches = _length(iterator)
        self._may_skip = settings().shorten and consumer.is_users_loop and self._batches >= 0
        self._head = (
            _UPDATES_IN_FIRST_PASS if worker.rounds[loop] == 1 else _UPDATES_IN_LATER_PASSES
        )
        self._updates_before = self._updates_seen = worker.updates
        self._updated_after: list[int] = []
        self._outer = worker.open_pass
        self._ended = False
        self._tell("pass-begin")

    def before_batch(self, iterator: Any) -> None:
        self._worker.open_pass = self._key
        if not self._may_skip or self._worker.updates == self._updates_seen:
            return
        self._updates_seen = self._worker.updates
        self._updated_after.append(iterator._num_yielded)
        if len(self._updated_after) < self._head:
            return
        self._may_skip = False
        # Once the first collective is through, every core has told its own count.
        self._worker.settle()
        previous, done = self._updated_after[-2:]
        count = ask("skip", **self._fields(), done=done, period=done - previous)
        if count > 0:
            _skip(iterator, count)
            self._worker.skips.append(count)

    def end(self, batches: int) -> None:
        self._worker.open_pass = self._outer
        if not self._ended:
            self._ended, self._batches = True, batches
            validated = self._worker.updates == self._updates_before > 0
            self._tell("pass-end", validated=validated)

    def _fields(self) -> dict[str, Any]:
        return {"pass": self._key, "batches": self._batches}

    def _tell(self, event: str, **fields: Any) -> None:
        tell(event, **self._fields(), **fields, location=self._key["loop"])


def _length(iterator: Any) -> int:
    """-1 unless the loader has a sampler with a length, and so a tail that can be jumped to."""
    try:
        return len(iterator._index_sampler)
    except (TypeError, NotImplementedError):
        return -1


def _skip(iterator: Any, count: int) -> None:
    in_workers = min(count, getattr(iterator, "_send_idx", 0) - getattr(iterator, "_rcvd_idx", 0))
    for _ in islice(iterator._sampler_iter, count - in_workers):
        pass
    for _ in range(in_workers):
        iterator._next_data()
    iterator._num_yielded += count


def counting_enumerate(iterable: Iterable[Any], start: int = 0) -> Iterator[tuple[int, Any]]:
    """`enumerate` that counts skipped batches, so that `step + 1 == len(loader)` still comes."""
    if hasattr(iterable, "__getitem__"):
        return builtins.enumerate(iterable, start)
    return _count_on(iter(iterable), start)


def _count_on(iterator: Iterator[Any], index: int) -> Iterator[tuple[int, Any]]:
    skips = current_worker().skips
    seen = len(skips)
    for item in iterator:
        # Loaders that are zipped skip side by side.
        index += max(skips[seen:], default=0)
        yield index, item
        index += 1
        seen = len(skips)


def _patch_loader(dataloader: Any) -> None:
    @wrap(dataloader.DataLoader, "__init__")
    def _(construct: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        construct(*args, **kwargs)
        if settings().shorten:
            _count_skips_in_users_modules()

    @wrap(dataloader._BaseDataLoaderIter, "__next__")
    def _(next_batch: Callable[[Any], Any], self: Any) -> Any:
        if self._num_yielded == 0 or not hasattr(self, "_tpuready_pass"):
            consumer = getattr(_threads, "consumer", None) or Consumer.on_stack(sys._getframe())
            self._tpuready_pass = _Pass(self, consumer)
        self._tpuready_pass.before_batch(self)
        try:
            return next_batch(self)
        except StopIteration:
            self._tpuready_pass.end(self._num_yielded)
            raise


def _count_skips_in_users_modules() -> None:
    # The functions of a spawned script keep globals that are no module's.
    scopes = [frame.f_globals for frame in outwards(sys._getframe()) if is_users_frame(frame)]
    for module in list(sys.modules.values()):
        scope = vars(module) if type(module) is type(sys) else {}
        if is_users_file(scope.get("__file__") or "<none>"):
            scopes.append(scope)
    for scope in scopes:
        scope.setdefault("enumerate", counting_enumerate)


def _patch_optimizer(optimizer: Any) -> None:
    def count_update(*_: Any) -> None:
        current_worker().updates += 1

    optimizer.register_optimizer_step_post_hook(count_update)


def install() -> None:
    when_imported("torch.utils.data.dataloader", _patch_loader)
    when_imported("torch.optim.optimizer", _patch_optimizer)
