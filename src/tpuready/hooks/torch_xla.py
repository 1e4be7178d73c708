"""Makes torch_xla see the chips, and tells tpuready where its ranks and collectives are."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from tpuready.hooks.caller import ranks
from tpuready.hooks.channel import set_partitioner, tell
from tpuready.hooks.collectives import watch_collectives
from tpuready.hooks.device_loader import patch_parallel_loader
from tpuready.hooks.failures import record_fatal_signals, report_exception
from tpuready.hooks.fitting import Framework
from tpuready.hooks.observers import watch_reads
from tpuready.hooks.partitioner import partition
from tpuready.hooks.settings import settings
from tpuready.hooks.source_lines import recording
from tpuready.hooks.worker import Worker, work_as
from tpuready.hooks.wrapping import wrap

TORCH_XLA = Framework("torch_xla", (2, 8), (2, 10), "torch==2.9.0 torch_xla==2.9.0")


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
    TORCH_XLA.patch("torch_xla.core.xla_model", watch_collectives)
    TORCH_XLA.patch("torch_xla.distributed.parallel_loader", patch_parallel_loader)
    TORCH_XLA.patch("torch_xla.debug.profiler", _spare_jax_import)
    TORCH_XLA.patch("torch_xla", recording.start)
    TORCH_XLA.patch("torch_xla", lambda _: watch_reads())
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
    ranks.append(worker)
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
