"""How much of the host's memory this process has allocated. Unlike its resident size, that does
not depend on which pages it has touched or been able to give back."""

from collections.abc import Callable
from functools import cache
from typing import Any

from tpuready.hooks.channel import tell
from tpuready.hooks.findings import watching
from tpuready.hooks.worker import current_worker

# It takes a while to measure, so a long run does it for its first steps alone.
_UPDATES_MEASURED = 256

# Fields of glibc's struct mallinfo2.
_FIELDS, _MAPPED, _IN_USE = 10, 4, 7


@cache
def _mallinfo() -> Callable[[], Any] | None:
    import ctypes

    class Figures(ctypes.Structure):
        _fields_ = (("sizes", ctypes.c_size_t * _FIELDS),)

    function = getattr(ctypes.CDLL(None), "mallinfo2", None)
    if function is not None:
        function.restype = Figures
    return function


@watching("host memory that grows")
def tell_heap() -> None:
    """At a barrier: once for each update, and not before glibc 2.33."""
    worker = current_worker()
    is_due = worker.updates_at_barrier < worker.updates <= _UPDATES_MEASURED
    worker.updates_at_barrier = worker.updates
    if is_due and (mallinfo := _mallinfo()) is not None:
        sizes = mallinfo().sizes
        tell("heap", bytes=sizes[_MAPPED] + sizes[_IN_USE])
