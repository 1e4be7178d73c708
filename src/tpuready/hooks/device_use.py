"""Catches the torch call that makes a tensor on the TPU, in a process that may not have one."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any


def on_device_use(react: Callable[[], None]) -> AbstractContextManager[None]:
    """Slows every torch call of this thread, so it is not for sound ranks or workers."""
    torch = sys.modules["torch"]

    class Watch(torch.overrides.TorchFunctionMode):  # type: ignore[misc,name-defined]
        def __torch_function__(
            self, call: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            result = call(*args, **(kwargs or {}))
            if isinstance(result, torch.Tensor) and result.is_xla:
                react()
            return result

    return Watch()
