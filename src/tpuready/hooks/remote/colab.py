"""Colab's way for a script to give its machine back."""

from typing import Any

from tpuready.hooks.remote import journal
from tpuready.hooks.remote.patching import replace


def guard_runtime(runtime: Any) -> None:
    replace(runtime, "unassign", lambda *_, **__: journal.hold("colab", "shut down", "runtime"))
