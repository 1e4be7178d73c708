"""Shortens the epochs of the transformers Trainer."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from tpuready.hooks.counters import steps_to_spare
from tpuready.hooks.epochs import trainers_loop
from tpuready.hooks.fitting import Framework
from tpuready.hooks.location import outwards, users_line
from tpuready.hooks.stacks.loss_total import check_loss_total
from tpuready.hooks.wrapping import wrap

TRANSFORMERS = Framework("transformers", (4, 46), None, "transformers==4.57.6")


def install() -> None:
    TRANSFORMERS.patch("transformers.trainer", lambda module: _patch_trainer(module.Trainer))


def _patch_trainer(trainer: Any) -> None:
    @wrap(trainer, "__init__")
    def _(construct: Callable[..., None], self: Any, *args: Any, **kwargs: Any) -> None:
        self._tpuready_line = users_line(sys._getframe())
        construct(self, *args, **kwargs)

    @wrap(trainer, "train")
    def _(train: Callable[..., Any], self: Any, *args: Any, **kwargs: Any) -> Any:
        self._tpuready_counters = _Counters(self)
        try:
            with trainers_loop(users_line(sys._getframe()), self._tpuready_counters):
                return train(self, *args, **kwargs)
        finally:
            del self._tpuready_counters

    @wrap(trainer, "evaluation_loop")
    def _(evaluate: Callable[..., Any], self: Any, *args: Any, **kwargs: Any) -> Any:
        # Not the line of train(), whose epochs these passes would count as.
        with trainers_loop(getattr(self, "_tpuready_line", None)):
            return evaluate(self, *args, **kwargs)

    @wrap(trainer, "get_batch_samples")
    def _(fetch: Callable[..., Any], self: Any, *args: Any, **kwargs: Any) -> Any:
        counters = getattr(self, "_tpuready_counters", None)
        if counters is None:
            return fetch(self, *args, **kwargs)
        return counters.batches_of_update(lambda: fetch(self, *args, **kwargs))


class _Counters:
    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._first_step: int | None = None
        self._loop: FrameType | None = None
        self._skipped_batches = self._empty_updates = 0

    def batches_of_update(self, fetch: Callable[[], Any]) -> Any:
        """The loop runs over a range of updates, so the skipped ones come round with no batches."""
        if self._empty_updates:
            self._empty_updates -= 1
            return [], None
        if self._first_step is None:
            self._first_step = self._trainer.state.global_step
            check_loss_total(self._trainer)
        self._loop = next(filter(_is_training_loop, outwards(sys._getframe())), None)
        try:
            batches = fetch()
            if self._loop is not None and self._skipped_batches:
                _add_to_local(self._loop, "step", self._skipped_batches)
            return batches
        finally:
            self._loop, self._skipped_batches = None, 0

    @TRANSFORMERS.reaching_in()
    def room(self, batches: int) -> int:
        trainer, args, state = self._trainer, self._trainer.args, self._trainer.state
        if self._loop is None or self._first_step is None:
            return 0
        loader = trainer.callback_handler.train_dataloader
        # An epoch that was resumed has fewer batches; a loader that has more is not the Trainer's.
        if not hasattr(loader, "__len__") or batches > len(loader):
            return 0
        step, first = state.global_step, self._first_step
        spare = [state.max_steps - step - 1]
        if args.logging_strategy == "steps":
            spare.append(steps_to_spare(step, first, [state.logging_steps]))
        if args.save_strategy == "steps":
            spare.append(steps_to_spare(step, first, [state.save_steps]))
        if args.eval_strategy == "steps":
            first = max(first, int(args.eval_delay or 0))
            spare.append(steps_to_spare(step, first, [state.eval_steps]))
        return int(min(spare) * args.gradient_accumulation_steps)

    @TRANSFORMERS.reaching_in()
    def advance(self, batches: int) -> None:
        updates = batches // self._trainer.args.gradient_accumulation_steps
        self._trainer.state.global_step += updates
        self._empty_updates += updates
        self._skipped_batches += batches


def _is_training_loop(frame: FrameType) -> bool:
    return {"step", "update_step", "steps_in_epoch"} <= set(frame.f_code.co_varnames)


def _add_to_local(frame: FrameType, name: str, amount: int) -> None:
    """The loop keeps its place in the epoch, and so finds the last batch, in a local variable."""
    variables = frame.f_locals
    variables[name] += amount
    if sys.version_info < (3, 13):
        import ctypes

        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
        variables.clear()  # A copy, which would keep this step's tensors alive.
