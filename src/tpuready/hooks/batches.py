"""Tells tpuready which shards the ranks read, and where batches that change shape are made."""

import contextlib
import functools
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

from tpuready.hooks.channel import tell
from tpuready.hooks.findings import watching
from tpuready.hooks.importing import when_imported
from tpuready.hooks.location import Location, is_users_file, users_line
from tpuready.hooks.worker import current_worker
from tpuready.hooks.wrapping import wrap

_BATCHES_COMPARED = 16
_PADS = re.compile(r"^[^#]*\bpad(\w*\(|ding=)")


def install() -> None:
    when_imported("torch.utils.data.distributed", _watch_samplers)
    when_imported("torch.utils.data.dataloader", _watch_batches)


def _watch_samplers(module: Any) -> None:
    @wrap(module.DistributedSampler, "__init__")
    def _(construct: Callable[..., None], self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        self._tpuready_line = users_line(sys._getframe())
        _tell_shard(self, is_read=False)

    @wrap(module.DistributedSampler, "__iter__")
    def _(iterate: Callable[[Any], Any], self: Any) -> Any:
        _tell_shard(self, is_read=True)
        return iterate(self)


@watching("shards that nobody reads")
def _tell_shard(sampler: Any, is_read: bool) -> None:
    if hasattr(sampler, "_tpuready_line") and sampler.num_replicas > 1:
        shards, rank = int(sampler.num_replicas), int(sampler.rank)
        tell("shard", shards=shards, rank=rank, is_read=is_read, made_at=sampler._tpuready_line)


def _watch_batches(dataloader: Any) -> None:
    @wrap(dataloader._BaseDataLoaderIter, "__init__")
    def _(construct: Callable[..., None], self: Any, loader: Any) -> None:
        construct(self, loader)
        self._tpuready_line = getattr(loader, "_tpuready_line", None)
        self._tpuready_shapes = None

    @wrap(dataloader._BaseDataLoaderIter, "__next__")
    def _(next_batch: Callable[[Any], Any], self: Any) -> Any:
        batch = next_batch(self)
        _compare_shapes(self, batch)
        return batch


@watching("batches that change shape")
def _compare_shapes(iterator: Any, batch: Any) -> None:
    current_worker().loader_line = iterator._tpuready_line
    if iterator._num_yielded > _BATCHES_COMPARED:
        return
    before, iterator._tpuready_shapes = iterator._tpuready_shapes, _shapes_in(batch)
    if before not in (None, iterator._tpuready_shapes):
        tell("padding", made_at=_padding_line(iterator._collate_fn) or iterator._tpuready_line)


def _shapes_in(batch: Any) -> list[tuple[int, ...]]:
    """Without the first axis, which the last batch may be short of."""
    if isinstance(batch, Mapping):
        return _shapes_in(list(batch.values()))
    if isinstance(batch, list | tuple):
        return [shape for part in batch for shape in _shapes_in(part)]
    return [tuple(batch.shape[1:])] if len(getattr(batch, "shape", ())) > 1 else []


def _padding_line(collate: Any) -> Location | None:
    """The line of the user's own collate function that names padding, or else its first."""
    import inspect
    import os

    while isinstance(collate, functools.partial):
        collate = collate.func
    code = getattr(collate, "__code__", None) or getattr(type(collate).__call__, "__code__", None)
    if code is None or not is_users_file(code.co_filename):
        return None
    first = code.co_firstlineno
    lines: list[str] = []
    with contextlib.suppress(OSError):
        lines = inspect.getsourcelines(code)[0]
    padding = (number for number, line in enumerate(lines[1:], first + 1) if _PADS.search(line))
    return {"file": os.path.abspath(code.co_filename), "line": next(padding, first)}
