"""Tells tpuready which files each rank writes. Ranks that keep results of their own may well be
meant to train models of their own."""

import os
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from tpuready.hooks.channel import tell
from tpuready.hooks.wrapping import wrap

_RESULTS = (".bin", ".ckpt", ".csv", ".npy", ".npz", ".parquet", ".pickle", ".pkl", ".pt", ".pth")


@cache
def watch_written_files() -> None:
    """An audit hook slows all of Python a little, so this waits until there is a reason."""
    sys.addaudithook(_on_event)

    @wrap(sys.modules["torch"], "save")
    def _(save: Callable[..., None], obj: Any, f: Any, *args: Any, **kwargs: Any) -> None:
        save(obj, f, *args, **kwargs)
        if isinstance(f, str | os.PathLike):
            tell("save", file=str(f))


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if event == "open" and args[2] & os.O_CREAT and str(args[0]).endswith(_RESULTS):
        tell("save", file=str(args[0]))
