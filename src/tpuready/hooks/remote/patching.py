"""Replaces a library's functions in ways that fail safe when its version differs."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from tpuready.hooks.remote import journal

Function = Callable[..., Any]


def replace(owner: Any, name: str, replacement: Function) -> None:
    """Makes `owner.name(...)` call `replacement(original, ...)`."""
    original = getattr(owner, name)

    @functools.wraps(original, updated=() if isinstance(original, type) else ("__dict__",))
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    setattr(owner, name, wrapper)


def replace_if_present(owner: Any, name: str, replacement: Function) -> None:
    if hasattr(owner, name):
        replace(owner, name, replacement)


class Arguments(dict[str, Any]):
    """A call's arguments by name. Asking for one that the function lacks refuses the call."""

    def __init__(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        import inspect  # Slow to import, and most processes never get here.

        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        super().__init__(bound.arguments)
        self._function = function

    def __missing__(self, name: str) -> NoReturn:
        refuse_unknown_version(self._function.__module__, self._function.__name__)


def refuse_unknown_version(library: str, entry_point: str) -> NoReturn:
    journal.refuse(library.partition(".")[0], "call into an unknown version", entry_point)


def close(module: Any, entry_point: str) -> None:
    """Makes a function or `Class.method` of the module refuse every call, if it is there."""
    *owners, name = entry_point.split(".")
    with suppress(AttributeError, TypeError):
        replace(
            functools.reduce(getattr, owners, module),
            name,
            lambda *_, **__: refuse_unknown_version(module.__name__, entry_point),
        )
