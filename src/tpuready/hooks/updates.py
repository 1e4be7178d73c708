"""Tells tpuready what each update of a torch optimizer starts from, and what went into it."""

import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

from tpuready.hooks.channel import tell
from tpuready.hooks.findings import watching
from tpuready.hooks.importing import when_imported
from tpuready.hooks.location import Location, is_own_file, users_line
from tpuready.hooks.moves import check_moves, check_round_trip, names_of, watch_moves
from tpuready.hooks.worker import Worker, current_worker
from tpuready.hooks.wrapping import wrap
from tpuready.hooks.written import watch_written_files

# The cores are compared at each of the first updates, and then now and again.
_FIRST_UPDATES, _LATER_PERIOD = 32, 32

_SUBJECT = "weights that differ between cores"


class History:
    """Of one optimizer."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.updates = 0
        self.was_pending = False
        self.last_move: object = None
        self.summed: Counter[tuple[int, ...]] = Counter()
        self.exchanges = 0
        """The rank's totals, as of the last update."""

    @property
    def is_compared(self) -> bool:
        return self.updates <= _FIRST_UPDATES or self.updates % _LATER_PERIOD < 2


def install() -> None:
    when_imported("torch.nn.modules.module", watch_moves)
    when_imported("torch.optim.optimizer", _watch_optimizers)
    when_imported("torch.optim.lr_scheduler", _watch_schedules)
    when_imported("torch_xla", _watch_clipping)  # It puts in a clipping function of its own.


def _watch_optimizers(module: Any) -> None:
    @wrap(module.Optimizer, "__init__")
    def _(construct: Callable[..., None], self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        self._tpuready_line = users_line(sys._getframe())

    def before(optimizer: Any, *_: Any) -> None:
        if _is_watched():
            _before_update(optimizer)

    def after(optimizer: Any, *_: Any) -> None:
        if _is_watched():
            _after_update(optimizer)

    module.register_optimizer_step_pre_hook(before)
    module.register_optimizer_step_post_hook(after)


def _is_watched() -> bool:
    # In a compiled step, the hooks would be traced with it.
    return not sys.modules["torch"].compiler.is_compiling() and "_XLAC" in sys.modules


def _watch_schedules(lr_scheduler: Any) -> None:
    def step(original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        # Its first step is its constructor's, and those over skipped batches are tpuready's.
        frame = sys._getframe(2)
        if frame.f_code.co_name != "_initial_step" and not is_own_file(frame.f_code.co_filename):
            current_worker().schedule_line = users_line(frame)

    wrap(lr_scheduler.LRScheduler, "step")(step)
    wrap(lr_scheduler.ReduceLROnPlateau, "step")(step)


def _watch_clipping(_torch_xla: Any) -> None:
    def clip(original: Callable[..., Any], parameters: Any, *args: Any, **kwargs: Any) -> Any:
        listed = [parameters] if hasattr(parameters, "grad") else list(parameters)
        if _is_watched():
            _note_clipping(listed)
        return original(listed, *args, **kwargs)

    for name in ("clip_grad_norm_", "clip_grad_value_"):
        wrap(sys.modules["torch.nn.utils"], name)(clip)


@watching(_SUBJECT)
def _note_clipping(parameters: list[Any]) -> None:
    worker = current_worker()
    is_accumulated = any(it.grad is not None and it.grad._version > 0 for it in parameters)
    worker.clipping = users_line(sys._getframe()), is_accumulated, worker.exchanges


def _risky_clipping(worker: Worker) -> dict[str, Any]:
    """Clipping that comes before the sum over the cores, or after accumulation."""
    line, is_accumulated, exchanges = worker.clipping or (None, False, 0)
    is_risky = is_accumulated or exchanges < worker.exchanges
    return {"clipping": line if is_risky else None, "is_accumulated": is_accumulated}


def _parameters(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _ranks() -> int:
    """1 under SPMD, where the compiler keeps the cores alike."""
    return int(sys.modules["torch_xla.runtime"].world_size())


def _buffers(parameters: list[Any]) -> list[int] | None:
    """None if any of them has yet to be computed."""
    try:
        return list(map(sys.modules["_XLAC"]._unsafe_buffer_pointer, parameters))
    except RuntimeError:
        return None


@watching(_SUBJECT)
def _before_update(optimizer: Any) -> None:
    worker, parameters = current_worker(), _parameters(optimizer)
    made_at: Location | None = getattr(optimizer, "_tpuready_line", None)
    if not hasattr(optimizer, "_tpuready_history"):
        optimizer._tpuready_history = History(worker.optimizers)
        worker.optimizers += 1
        check_moves(parameters, made_at)
    history: History = optimizer._tpuready_history
    if worker.moves and history.last_move is not worker.moves[-1]:
        history.last_move = worker.moves[-1]
        check_round_trip(parameters)
    if not (parameters := [it for it in parameters if it.is_xla]):
        return
    if sys.modules["torch_xla.runtime"].is_spmd():
        # Its tensors have no single buffer to ask for.
        history.was_pending = not sys.modules["_XLAC"]._get_use_eager_mode()
        return
    is_compared = history.is_compared and _ranks() > 1
    buffers = _buffers(parameters if is_compared else parameters[-1:])
    history.was_pending = buffers is None
    if is_compared and buffers is not None:
        is_early = history.updates < 2
        described = {"names": names_of(parameters), "made_at": made_at} if is_early else {}
        tell("weights", **_moment(history), buffers=buffers, **described)


@watching(_SUBJECT)
def _after_update(optimizer: Any) -> None:
    worker, parameters = current_worker(), [it for it in _parameters(optimizer) if it.is_xla]
    history: History | None = getattr(optimizer, "_tpuready_history", None)
    if history is None or not parameters:
        return
    history.updates += 1
    fields: dict[str, Any] = {}
    if history.is_compared and _ranks() > 1:
        rates = [group.get("lr") for group in optimizer.param_groups]
        fields = _moment(history) | {
            "rates": [float(rate) for rate in rates if isinstance(rate, int | float)],
            "reduced": _covers(worker.summed - history.summed, parameters),
            "exchanged": worker.exchanges > history.exchanges,
            "schedule": worker.schedule_line,
            **_risky_clipping(worker),
        }
        if not fields["reduced"]:
            watch_written_files()
    worker.clipping = None
    history.summed, history.exchanges = worker.summed.copy(), worker.exchanges
    location = users_line(sys._getframe())
    tell(
        "update",
        was_pending=history.was_pending,
        location=location,
        loader=worker.loader_line,
        **fields,
    )


def _moment(history: History) -> dict[str, int]:
    return {"optimizer": history.number, "update": history.updates, "ranks": _ranks()}


def _covers(summed: Counter[tuple[int, ...]], parameters: list[Any]) -> bool:
    """Whether the gradients are among these shapes: each by itself, or in flat buckets."""
    gradients = [parameter for parameter in parameters if parameter.grad is not None]
    flat = sum(shape[0] * count for shape, count in summed.items() if len(shape) == 1)
    is_each_there = not Counter(tuple(it.shape) for it in gradients) - summed
    return is_each_there or flat >= sum(it.numel() for it in gradients)
