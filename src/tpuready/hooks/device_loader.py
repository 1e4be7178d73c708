"""Holds torch_xla's background loader in step with the loop that it feeds.

It would otherwise read 30 batches ahead, past the point at which an epoch is shortened, and by a
number that depends on timing.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from tpuready.hooks.epochs import Consumer, fetch_for
from tpuready.hooks.failures import report_exception
from tpuready.hooks.worker import current_worker, work_as
from tpuready.hooks.wrapping import wrap


class _OnDemand:
    def __init__(self, loader: Any) -> None:
        self._loader = loader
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
            for batch in self._loader:
                yield batch
                if not self._wait():
                    return
        except Exception as error:
            remark = "MpDeviceLoader would only print this, and end the epoch early"
            report_exception(error, remark=remark)

    def _wait(self) -> bool:
        self._demands.acquire()
        if self._consumer is not None:
            fetch_for(self._consumer)
        return self._consumer is not None


def patch_parallel_loader(module: Any) -> None:
    import inspect

    @wrap(module.ParallelLoader, "__init__")
    def _(construct: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        given = inspect.signature(construct).bind(*args, **kwargs).arguments
        if len(given["devices"]) == 1:
            # The uploading thread waits until it has a whole queue's worth.
            given.update(cpu_loader=_OnDemand(given["cpu_loader"]), device_prefetch_size=1)
        construct(**given)

    @wrap(module.ParallelLoader, "next_item")
    def _(next_item: Callable[..., Any], self: Any, device: Any) -> Any:
        if isinstance(self._cpu_loader, _OnDemand):
            self._cpu_loader.demand(Consumer.on_stack(sys._getframe()))
        return next_item(self, device)

    @wrap(module.ParallelLoader, "close")
    def _(close: Callable[..., None], self: Any) -> None:
        if isinstance(self._cpu_loader, _OnDemand):
            self._cpu_loader.demand(None)
        close(self)
