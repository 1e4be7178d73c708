"""Holds torch_xla's background loader in step with the loop that it feeds.

It would otherwise read 30 batches ahead, past the point at which an epoch is shortened, and by a
number that depends on timing. The batches that it would have uploaded ahead still count as HBM.
"""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tpuready.hooks.channel import tell
from tpuready.hooks.epochs import Consumer, fetch_for
from tpuready.hooks.failures import report_exception
from tpuready.hooks.worker import current_worker, work_as
from tpuready.hooks.wrapping import wrap

_JOIN_SECONDS = 5


class _OnDemand:
    def __init__(self, loader: Any, batches_ahead: float) -> None:
        self._loader = loader
        self._batches_ahead = batches_ahead
        self._demands = threading.Semaphore(0)
        self._worker = current_worker()
        self._consumer: Consumer | None = None

    def __len__(self) -> int:
        return len(self._loader)

    def demand(self, consumer: Consumer | None) -> None:
        """Lets one more batch through; without a consumer, ends the pass."""
        self._consumer = consumer
        self._demands.release()

    def __iter__(self) -> Iterator[Any]:
        work_as(self._worker)
        if not self._wait():
            return
        try:
            for number, batch in enumerate(self._loader):
                if number == 0:
                    tell("prefetch", loader=id(self), bytes=self._batches_ahead * _bytes_in(batch))
                yield batch
                if not self._wait():
                    return
        except Exception as error:
            remark = "MpDeviceLoader would only print this, and end the epoch early"
            report_exception(error, remark=remark)
        finally:
            tell("prefetch", loader=id(self), bytes=0)

    def _wait(self) -> bool:
        self._demands.acquire()
        if self._consumer is not None:
            fetch_for(self._consumer)
        return self._consumer is not None


def _bytes_in(batch: Any) -> int:
    if isinstance(batch, Mapping):
        return _bytes_in(list(batch.values()))
    if isinstance(batch, list | tuple):
        return sum(map(_bytes_in, batch))
    return int(batch.nbytes) if hasattr(batch, "is_sparse") and not batch.is_sparse else 0


def _batches_ahead(given: dict[str, Any]) -> float:
    """A full queue, and as many again with each uploading thread. Sharded ones count in part."""
    count = given["device_prefetch_size"] * (1 + given["host_to_device_transfer_threads"])
    with contextlib.suppress(TypeError):
        count = min(count, len(given["cpu_loader"]) - 1)
    shards = sys.modules["torch_xla.runtime"].global_runtime_device_count
    return float(count / shards() if given["input_sharding"] else count)


def patch_parallel_loader(module: Any) -> None:
    import inspect

    @wrap(module.ParallelLoader, "__init__")
    def _(construct: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        bound = inspect.signature(construct).bind(*args, **kwargs)
        bound.apply_defaults()
        given = bound.arguments
        if len(given["devices"]) == 1:
            # The uploading thread waits until it has a whole queue's worth.
            loader = _OnDemand(given["cpu_loader"], _batches_ahead(given))
            given.update(cpu_loader=loader, device_prefetch_size=1)
        construct(**given)

    @wrap(module.ParallelLoader, "next_item")
    def _(next_item: Callable[..., Any], self: Any, device: Any) -> Any:
        if isinstance(self._cpu_loader, _OnDemand):
            self._cpu_loader.demand(Consumer.on_stack(sys._getframe()))
        item = next_item(self, device)
        if item is None and isinstance(self._cpu_loader, _OnDemand):
            # Held in step, they end last, and one that frees a tensor as Python exits aborts it.
            for thread in getattr(self, "_threads", ()):
                thread.join(_JOIN_SECONDS)
        return item

    @wrap(module.ParallelLoader, "close")
    def _(close: Callable[..., None], self: Any) -> None:
        if isinstance(self._cpu_loader, _OnDemand):
            self._cpu_loader.demand(None)
        close(self)
