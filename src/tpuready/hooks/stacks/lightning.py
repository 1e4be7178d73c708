"""Shortens the epochs of Lightning's Trainer, and names the user's lines in its processes."""

import contextlib
import functools
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from tpuready.hooks.counters import steps_to_spare
from tpuready.hooks.epochs import trainers_loop
from tpuready.hooks.fitting import Framework
from tpuready.hooks.location import Location, is_users_file, run_on_behalf_of, users_line
from tpuready.hooks.stacks.lightning_broadcast import broadcast_padded
from tpuready.hooks.stacks.lightning_metrics import watch_logging
from tpuready.hooks.wrapping import wrap

if TYPE_CHECKING:
    from fractions import Fraction

LIGHTNING = Framework("Lightning", (2, 5), None, "lightning==2.6.6")

# The last full batch, and the partial one.
_TAIL_BATCHES = 2


def install() -> None:
    trainers = "lightning.pytorch", "pytorch_lightning"
    fabrics = "lightning.fabric", "lightning_fabric"
    for package in trainers:
        LIGHTNING.patch(f"{package}.loops", _patch_loops)
        LIGHTNING.patch(f"{package}.core.module", watch_logging)
    for package in trainers + fabrics:
        LIGHTNING.patch(f"{package}.strategies.launchers.xla", _patch_launcher)
        LIGHTNING.patch(f"{package}.strategies.xla", functools.partial(_pad, "XLAStrategy"))
    for package in fabrics:
        pad = functools.partial(_pad, "XLAFSDPStrategy")
        LIGHTNING.patch(f"{package}.strategies.xla_fsdp", pad)
        LIGHTNING.patch(f"{package}.utilities.cloud_io", _spare_cloud_imports)
        LIGHTNING.patch(f"{package}.utilities.data", _share_loader_patches)


def _share_loader_patches(data: Any) -> None:
    """Lightning patches DataLoader while a loader is made. The two ranks of a v2 or v3 process
    would undo each other's patches, in some runs: the first now makes them, and the last undoes."""
    lock, users = threading.Lock(), Counter[type]()
    patches: dict[type, contextlib.ExitStack] = {}

    @wrap(data, "_replace_dunder_methods")
    @contextlib.contextmanager
    def _(replace: Callable[..., Any], base: type, *args: Any, **kwargs: Any) -> Iterator[None]:
        with lock:
            if not users[base]:
                patches[base] = contextlib.ExitStack()
                patches[base].enter_context(replace(base, *args, **kwargs))
            users[base] += 1
        try:
            yield
        finally:
            with lock:
                users[base] -= 1
                if not users[base]:
                    patches.pop(base).close()


def _spare_cloud_imports(cloud_io: Any) -> None:
    # Every rank would take over a second to import gcsfs, only to learn that a folder is local.
    wrap(cloud_io, "_is_object_storage")(
        lambda ask, files: not getattr(files, "local_file", False) and ask(files)
    )


def _pad(strategy: str, module: Any) -> None:
    wrap(getattr(module, strategy), "broadcast")(broadcast_padded)


def _patch_launcher(module: Any) -> None:
    @wrap(module._XLALauncher, "launch")
    def _(launch: Callable[..., Any], self: Any, *args: Any, **kwargs: Any) -> Any:
        self._tpuready_caller = users_line(sys._getframe())
        return launch(self, *args, **kwargs)

    @wrap(module._XLALauncher, "_wrapping_function")
    def _(run_rank: Callable[..., None], self: Any, *args: Any, **kwargs: Any) -> None:
        run_on_behalf_of(self._tpuready_caller)
        run_rank(self, *args, **kwargs)


def _patch_loops(loops: Any) -> None:
    @wrap(loops._FitLoop, "on_run_start")
    def _(start: Callable[[Any], None], self: Any) -> None:
        self.epoch_loop._tpuready_start = _Position.of(self.epoch_loop)
        start(self)

    @wrap(loops._TrainingEpochLoop, "run")
    def _(run: Callable[..., None], self: Any, fetcher: Any) -> None:
        with trainers_loop(_line_of(self.trainer, "training_step"), _EpochCounters(self, fetcher)):
            run(self, fetcher)

    def run_whole(run: Callable[[Any], Any], self: Any) -> Any:
        trainer = self.trainer
        stage = "predict" if trainer.predicting else "test" if trainer.testing else "validation"
        with trainers_loop(_line_of(trainer, f"{stage}_step")):
            return run(self)

    wrap(loops._EvaluationLoop, "run")(run_whole)
    wrap(loops._PredictionLoop, "run")(run_whole)


def _line_of(trainer: Any, step: str) -> Location | None:
    """The user knows a loop by the method that it calls."""
    code = getattr(getattr(trainer.lightning_module, step), "__code__", None)
    if code is not None and is_users_file(code.co_filename):
        return {"file": code.co_filename, "line": code.co_firstlineno}
    return users_line(sys._getframe())


class _Position(NamedTuple):
    batches: int
    updates: int
    steps: int
    """Under manual optimization, each optimizer's step counts."""

    @staticmethod
    @LIGHTNING.reaching_in()
    def of(loop: Any) -> "_Position":
        batches = loop.batch_progress.total.ready
        return _Position(batches, loop._batches_that_stepped, loop.global_step)


class _EpochCounters:
    def __init__(self, loop: Any, fetcher: Any) -> None:
        self._loop, self._fetcher = loop, fetcher
        self._fit_start: _Position = loop._tpuready_start
        self._epoch_start = _Position.of(loop)

    @LIGHTNING.reaching_in()
    def room(self, batches: int) -> int:
        loop, trainer = self._loop, self._loop.trainer
        # With `dataloader_iter`, the training step reads batches as it likes.
        is_plain = type(self._fetcher).__name__ == "_PrefetchDataFetcher"
        if not is_plain or self._fetcher.length is None or not self._steps_per_batch():
            return 0
        if [len(loader) for loader in self._fetcher.combined_loader.flattened] != [batches]:
            return 0

        now, start = _Position.of(loop), self._fit_start
        saves = (getattr(each, "_every_n_train_steps", 0) for each in trainer.checkpoint_callbacks)
        steps = steps_to_spare(now.steps, start.steps, saves)
        if loop.max_steps >= 0:
            steps = min(steps, loop.max_steps - now.steps - 1)
        logs = steps_to_spare(now.updates, start.updates, [trainer.log_every_n_steps])
        return min(
            steps // self._steps_per_batch(),
            int(logs * trainer.accumulate_grad_batches),
            self._batches_before_validation(),
            int(trainer.num_training_batches - loop.batch_progress.current.ready - _TAIL_BATCHES),
        )

    @LIGHTNING.reaching_in()
    def advance(self, batches: int) -> None:
        loop, steps = self._loop, round(batches * self._steps_per_batch())
        self._fetcher.fetched += batches
        loop.batch_progress.increment_by(batches)
        loop._batches_that_stepped += batches // loop.trainer.accumulate_grad_batches
        if loop.trainer.lightning_module.automatic_optimization:
            loop.automatic_optimization.optim_progress.optimizer.step.increment_by(steps)
        else:
            loop.manual_optimization.optim_step_progress.increment_by(steps)

    def _steps_per_batch(self) -> "Fraction":
        from fractions import Fraction

        now, start = _Position.of(self._loop), self._epoch_start
        return Fraction(now.steps - start.steps, max(now.batches - start.batches, 1))

    def _batches_before_validation(self) -> int:
        trainer, progress = self._loop.trainer, self._loop.batch_progress
        if not self._loop._should_check_val_epoch() or not isinstance(trainer.val_check_batch, int):
            return sys.maxsize
        if trainer.check_val_every_n_epoch is None:
            first = self._fit_start.batches
            return steps_to_spare(progress.total.ready, first, [trainer.val_check_batch])
        return steps_to_spare(progress.current.ready, 0, [trainer.val_check_batch])
