"""Shortens the passes over a torch DataLoader that update weights.

A pass runs its first updates, leaves out the same batches on every core, and runs its true tail.
"""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from itertools import islice
from types import FrameType
from typing import Any, NamedTuple

from tpuready.hooks.channel import ask, tell
from tpuready.hooks.counters import Counters, count_skips_in_users_modules, watch_schedules
from tpuready.hooks.importing import when_imported
from tpuready.hooks.location import Location, is_users_frame, outwards, run_on_behalf_of, users_line
from tpuready.hooks.settings import settings
from tpuready.hooks.worker import LoopHistory, current_worker
from tpuready.hooks.wrapping import wrap

# Two updates show how many batches go into one; the third runs the graph that then repeats.
_UPDATES_IN_FIRST_PASS = 3
_UPDATES_IN_LATER_PASSES = 2

# The answer to "skip" that means: ask again after the next update.
_NOT_YET = -2

# These hand batches on without counting them. A trainer counts, and would miss its own epoch's end.
_PLAIN_WRAPPERS = (
    *("torch.", "torch_xla.", "tpuready.", "tqdm.", "rich."),
    *("accelerate.data_loader.", "lightning.fabric.wrappers.", "lightning_fabric.wrappers."),
)

_threads = threading.local()


class Consumer(NamedTuple):
    loop: Location | None
    frame: FrameType | None
    """That of the loop, if the loop is the user's own."""
    counters: Counters | None = None
    """Those of the trainer, if the loop is one that tpuready knows."""
    passes: "list[_Pass] | None" = None

    @staticmethod
    def on_stack(frame: FrameType) -> "Consumer":
        for caller in outwards(frame):
            if is_users_frame(caller):
                return Consumer(users_line(caller), caller)
            if not f"{caller.f_globals.get('__name__')}.".startswith(_PLAIN_WRAPPERS):
                break
        return getattr(_threads, "trainer", None) or Consumer(users_line(frame), None)


def fetch_for(consumer: Consumer) -> None:
    """Says that this thread reads loaders on behalf of a loop in another."""
    _threads.consumer = consumer
    run_on_behalf_of(consumer.loop)


@contextlib.contextmanager
def trainers_loop(loop: Location | None, counters: Counters | None = None) -> Iterator[None]:
    """Around a library's loop, which the user knows by the line `loop`. With counters to advance,
    it is shortened."""
    worker, passes = current_worker(), list[_Pass]()
    outer, outer_pass = getattr(_threads, "trainer", None), worker.open_pass
    _threads.trainer = Consumer(loop, None, counters, passes)
    try:
        yield
        # A trainer stops at the length that it knows, and never reads past the end.
        for each in passes:
            each.end()
    finally:
        _threads.trainer, worker.open_pass = outer, outer_pass


def keep_whole(iterator: Any) -> None:
    iterator._tpuready_whole = True


class _Pass:
    def __init__(self, iterator: Any, consumer: Consumer) -> None:
        worker = self._worker = current_worker()
        loop = consumer.loop and (consumer.loop["file"], consumer.loop["line"])
        self._history = worker.loops.setdefault(loop, LoopHistory())
        self._batches = _length(iterator)
        self._counters = consumer.counters
        self._may_skip = (
            settings().shorten
            and (consumer.frame is not None or consumer.counters is not None)
            and self._batches >= 0
            and not hasattr(iterator, "_tpuready_whole")
        )
        self._done, self._ended = 0, False
        if consumer.passes is not None:
            consumer.passes.append(self)

        # Loaders that are zipped make one pass, as long as the shortest, which is left whole.
        twin = self._history.newest_pass
        if twin and twin._done == 1 and not twin._ended and twin._updates_seen == worker.updates:
            self._may_skip = twin._may_skip = False
            self._batches = min(self._batches, twin._batches)
        else:
            self._history.rounds += 1
        self._history.newest_pass = self
        self._key = {"loop": consumer.loop, "round": self._history.rounds}

        is_first = self._history.rounds == 1
        self._head = _UPDATES_IN_FIRST_PASS if is_first else _UPDATES_IN_LATER_PASSES
        self._stops: list[int] = []
        if is_first and self._may_skip and consumer.frame is not None:
            from tpuready.hooks.branches import branches_of

            self._stops, self._history.batches_to_run = branches_of(consumer.frame)
        self._updates_before = self._updates_seen = worker.updates
        self._updated_after: list[int] = []
        self._outer = worker.open_pass
        self._tell("pass-begin")

    def before_batch(self, iterator: Any) -> None:
        self._worker.open_pass = self._key
        self._done += 1
        self._history.batches_to_run -= 1
        if not self._may_skip or self._worker.updates == self._updates_seen:
            return
        self._updates_seen = self._worker.updates
        if not self._updated_after:
            self._worker.schedule_steps.clear()
        self._updated_after.append(iterator._num_yielded)
        if len(self._updated_after) >= self._head and self._history.batches_to_run < 0:
            self._jump(iterator)

    def _jump(self, iterator: Any) -> None:
        previous, done = self._updated_after[-2:]
        # A branch may count from 0 or from 1, so the batches on both sides of its number are run.
        until = next((stop - 1 for stop in self._stops if done <= stop + 1), self._batches)
        if self._counters is not None:
            until = min(until, done + self._counters.room(self._batches))
        if until <= done:
            return
        self._may_skip = until < self._batches
        # Once the first collective is through, every core has told its own count.
        self._worker.settle()
        count = ask("skip", **self._fields(), done=done, until=until, period=done - previous)
        if count == _NOT_YET:
            self._may_skip = True
        if count <= 0:
            return
        _skip(iterator, count)
        self._worker.skips.append(count)
        self._updated_after[-1] += count
        if self._counters is not None:
            self._counters.advance(count)
        for schedule, steps in list(self._worker.schedule_steps.items()):
            for _ in range(count * steps // (done - self._updated_after[0])):
                schedule.step()

    def end(self, batches: int | None = None) -> None:
        self._worker.open_pass = self._outer
        if not self._ended:
            self._ended = True
            self._batches = max(self._batches, self._done) if batches is None else batches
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


def _construct_and_count(construct: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    """For loaders and optimizers, one of which is made before the loop looks `enumerate` up."""
    construct(*args, **kwargs)
    if settings().shorten:
        count_skips_in_users_modules()


def _patch_loader(dataloader: Any) -> None:
    wrap(dataloader.DataLoader, "__init__")(_construct_and_count)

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


def _patch_optimizer(optimizer: Any) -> None:
    def count_update(*_: Any) -> None:
        current_worker().updates += 1

    wrap(optimizer.Optimizer, "__init__")(_construct_and_count)
    optimizer.register_optimizer_step_post_hook(count_update)


def install() -> None:
    when_imported("torch.utils.data.dataloader", _patch_loader)
    when_imported("torch.optim.optimizer", _patch_optimizer)
    when_imported("torch.optim.lr_scheduler", watch_schedules)
