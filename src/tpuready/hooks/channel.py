"""Sends notes to tpuready through the plugin (core/plugin/extensions.cpp)."""

import json
import os
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

from tpuready.hooks.settings import settings
from tpuready.hooks.worker import current_worker


@cache
def _note_function() -> Callable[[bytes, int, bool], int]:
    import ctypes

    get_api = ctypes.CDLL(settings().plugin).GetPjrtApi
    words = ctypes.POINTER(ctypes.c_void_p)
    get_api.restype = words
    # The API's second word points at our extension, whose fourth is the function.
    address = ctypes.cast(get_api()[1], words)[3]
    signature = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_bool)
    function: Callable[[bytes, int, bool], int] = signature(address)
    return function


def _note(event: str, fields: dict[str, Any], wants_answer: bool) -> int:
    note = {"event": event, "device": current_worker().device, **fields}
    data = json.dumps(note, ensure_ascii=False).encode(errors="replace")
    return _note_function()(data, len(data), wants_answer)


def tell(event: str, **fields: Any) -> None:
    _note(event, fields, False)


def ask(event: str, **fields: Any) -> int:
    """Negative if tpuready is gone."""
    return _note(event, fields, True)


def give_up(code: str, message: str, fix: str) -> NoReturn:
    """Ends the rehearsal as inconclusive."""
    tell("obstacle", code=code, message=message, fix=fix)
    os._exit(3)
