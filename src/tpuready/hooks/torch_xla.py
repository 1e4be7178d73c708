"""Makes torch_xla see the chips, and tells tpuready where its ranks and collectives are."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from tpuready.hooks.channel import set_partitioner, tell
from tpuready.hooks.device_loader import patch_parallel_loader
from tpuready.hooks.failures import record_fatal_signals, report_exception
from tpuready.hooks.fitting import Framework
from tpuready.hooks.location import users_line
from tpuready.hooks.partitioner import partition
from tpuready.hooks.settings import settings
from tpuready.hooks.source_lines import recording
from tpuready.hooks.worker import Worker, current_worker, work_as
from tpuready.hooks.wrapping import wrap

TORCH_XLA = Framework("torch_xla", (2, 8), (2, 10), "torch==2.9.0 torch_xla==2.9.0")

# All-reduce is caught in xla_model instead: one of its paths is no function of _XLAC.
_COLLECTIVES = (
    "_xla_all_gather",
    "_xla_all_gather_out",
    "_xla_all_gather_coalesced",
    "_xla_all_gather_coalesced_out",
    "_xla_all_to_all",
    "_xla_collective_permute",
    "_xla_reduce_scatter",
    "_xla_reduce_scatter_out",
    "_xla_reduce_scatter_coalesced",
    "_xla_reduce_scatter_coalesced_out",
)

_ranks: list[Worker] = []


def install() -> None:
    # What the metadata server would say. A rank overwrites these variables with its own.
    host = {
        "ACCELERATOR_TYPE": os.environ.get("TPU_ACCELERATOR_TYPE"),
        "TPU_PROCESS_BOUNDS": os.environ.get("TPU_HOST_BOUNDS"),
        "TPU_CHIPS_PER_PROCESS_BOUNDS": os.environ.get("TPU_CHIPS_PER_HOST_BOUNDS"),
        "WORKER_ID": "0",
    }
    TORCH_XLA.patch("torch_xla.version", lambda it: TORCH_XLA.require_supported(it.__version__))
    TORCH_XLA.patch("torch_xla._internal.tpu", functools.partial(_show_chips, host))
    TORCH_XLA.patch("torch_xla._internal.pjrt", _watch_ranks)
    TORCH_XLA.patch("torch_xla.core.xla_model", _watch_collectives)
    TORCH_XLA.patch("torch_xla.distributed.parallel_loader", patch_parallel_loader)
    TORCH_XLA.patch("torch_xla.debug.profiler", _spare_jax_import)
    TORCH_XLA.patch("torch_xla", recording.start)
    TORCH_XLA.patch("torch_xla.runtime", lambda _: set_partitioner(partition))


def _show_chips(host: dict[str, str | None], tpu: Any) -> None:
    tpu.num_available_chips = lambda: settings().chips
    tpu.get_tpu_env = lambda: dict(host)
    # Whatever the script does to its environment, the metadata server is never asked.
    tpu._using_env_vars = lambda: True


def _spare_jax_import(profiler: Any) -> None:
    # Every rank would take over a second to import JAX, only to name a scope of the profiler's.
    if hasattr(profiler, "maybe_get_jax"):
        wrap(profiler, "maybe_get_jax")(
            lambda get, **options: get(**options) if "jax" in sys.modules else None
        )


def _watch_ranks(pjrt: Any) -> None:
    @wrap(pjrt, "_run_thread_per_device")
    def _(run: Callable[..., Any], *args: Any, fn: Callable[[], Any], **kwargs: Any) -> Any:
        record_fatal_signals()
        return run(*args, fn=functools.partial(_run_rank, fn), **kwargs)


def _run_rank(function: Callable[[], Any]) -> Any:
    native = sys.modules["_XLAC"]
    (device,) = native._xla_real_devices([native._xla_get_default_device()])
    worker = Worker(int(device.partition(":")[2]), lambda: native._xla_wait_device_ops([device]))
    work_as(worker)
    _ranks.append(worker)
    recording.stop_unless_first_rank()
    tell("start")
    try:
        return function()
    except BaseException as error:
        if not (isinstance(error, SystemExit) and error.code in (0, None)):
            report_exception(error)
        raise
    finally:
        # Launches come from another thread, and none may follow the word that this core is done.
        worker.settle()
        tell("finish")


def _tell_collective(count: int) -> None:
    worker, location = current_worker(), users_line(sys._getframe())
    if location is None and len(_ranks) == 1:
        # DDP and FSDP reduce on autograd's thread, while the rank's waits in backward().
        worker = _ranks[0]
        location = users_line(sys._current_frames().get(worker.thread))
    if sys.modules["_XLAC"]._get_use_eager_mode():
        # Each op is a step of its own.
        worker.settle()
        tell("step", location=location)
    tell("collective", count=count, location=location, **{"pass": worker.open_pass})


def _watch_collectives(xla_model: Any) -> None:
    """Notes lines as collectives are traced. XLA's own source lines would cost a walk of the stack
    for every op, and a cached graph keeps those of its first caller."""
    torch, native = sys.modules["torch"], sys.modules["_XLAC"]

    @wrap(xla_model, "all_reduce")
    def _(reduce: Callable[..., Any], reduce_type: str, inputs: Any, *args: Any, **kw: Any) -> Any:
        if not torch.compiler.is_compiling():
            # It becomes one all-reduce for each element type.
            tensors = inputs if isinstance(inputs, list | tuple) else [inputs]
            _tell_collective(len({getattr(tensor, "dtype", None) for tensor in tensors}))
        return reduce(reduce_type, inputs, *args, **kw)

    def trace_collective(collective: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        _tell_collective(1)
        return collective(*args, **kwargs)

    for name in _COLLECTIVES:
        wrap(native, name)(trace_collective)

    @wrap(native, "_xla_step_marker")
    def _(
        mark: Callable[..., None], device: str, devices: Any, wait: bool = True, **kw: Any
    ) -> None:
        # This waits for the launch and not for the device: it keeps the note behind the launch.
        mark(device, devices, wait=True, **kw)
        recording.after_barrier()
        tell("step", location=users_line(sys._getframe()))
