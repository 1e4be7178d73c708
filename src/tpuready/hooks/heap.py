"""How much of the host's memory this process has allocated. Unlike its resident size, that does
not depend on which pages it has touched or been able to give back."""

from collections.abc import Callable
from functools import cache
from typing import Any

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


def heap_bytes() -> int:
    """0 before glibc 2.33."""
    if (mallinfo := _mallinfo()) is None:
        return 0
    sizes = mallinfo().sizes
    return int(sizes[_MAPPED] + sizes[_IN_USE])
