"""Has torch_xla write the script's lines into its first programs, to name tensors by.

That costs a walk of the Python stack for every op, so one process does it, and not for long.
"""

import os
import sys
from typing import Any

from tpuready.hooks.importing import when_imported

# The optimizer makes its state in the first update; by the third, the graph is one that repeats.
_UPDATES = 3
_MOST_BARRIERS = 32
_MORE_BARRIERS = 4


class _Recording:
    def __init__(self) -> None:
        self._is_on = self._may_resume = False
        self._updates = self._barriers = 0

    def start(self, _torch_xla: Any) -> None:
        native = sys.modules["_XLAC"]
        if {"XLA_IR_DEBUG", "XLA_HLO_DEBUG"} & os.environ.keys():
            return
        native._set_ir_debug(True)
        self._is_on = self._may_resume = True
        self.stop_unless_first_rank()
        when_imported(
            "torch.optim.optimizer",
            lambda optimizer: optimizer.register_optimizer_step_post_hook(self._after_update),
        )

    def stop_unless_first_rank(self) -> None:
        if os.environ.get("PJRT_LOCAL_PROCESS_RANK", os.environ.get("LOCAL_RANK", "0")) != "0":
            self._may_resume = False
            self._stop()

    def resume(self) -> None:
        """For a few more programs, once a script turns out to compile again and again."""
        if self._may_resume:
            self._is_on = True
            self._updates, self._barriers = 0, _MOST_BARRIERS - _MORE_BARRIERS
            sys.modules["_XLAC"]._set_ir_debug(True)

    def after_barrier(self) -> None:
        self._barriers += 1
        if self._updates >= _UPDATES or self._barriers >= _MOST_BARRIERS:
            self._stop()

    def _after_update(self, *_: Any) -> None:
        self._updates += 1
        # Eager mode has no barriers.
        if self._updates > _UPDATES:
            self._stop()

    def _stop(self) -> None:
        if self._is_on:
            self._is_on = False
            sys.modules["_XLAC"]._set_ir_debug(False)


recording = _Recording()
