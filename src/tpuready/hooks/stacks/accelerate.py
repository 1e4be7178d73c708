"""Fits short epochs to Accelerate's prepared loaders."""

from collections.abc import Callable, Iterator
from typing import Any

from tpuready.hooks.epochs import keep_whole
from tpuready.hooks.fitting import Framework
from tpuready.hooks.worker import current_worker
from tpuready.hooks.wrapping import wrap

ACCELERATE = Framework("accelerate", (1, 0), None, "accelerate==1.16.0")


def install() -> None:
    ACCELERATE.patch("accelerate.data_loader", _patch_loaders)


def _patch_loaders(data_loader: Any) -> None:
    wrap(data_loader.DataLoaderShard, "__iter__")(_keep_last_batch_in_pass)

    @wrap(data_loader.DataLoaderDispatcher, "_fetch_batches")
    def _(fetch: Callable[..., Any], self: Any, iterator: Any) -> Any:
        # One core reads for all, so the others would not know of a skip.
        if hasattr(iterator, "_index_sampler"):
            keep_whole(iterator)
        return fetch(self, iterator)


def _keep_last_batch_in_pass(iterate: Callable[[Any], Iterator[Any]], loader: Any) -> Iterator[Any]:
    """The loader reads one batch ahead, which ends the pass before its last step has run."""
    worker = current_worker()
    outer = own = worker.open_pass
    for batch in iterate(loader):
        if not loader.end_of_dataloader:
            own = worker.open_pass
        worker.open_pass = own
        yield batch
    worker.open_pass = outer
