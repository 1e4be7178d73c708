"""Makes torch-tpu see the chips, and tells tpuready where its ranks and collectives are.

The plugin reads its MLIR (core/plugin/mlir.cpp).
"""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from tpuready.hooks.channel import tell
from tpuready.hooks.failures import report_exception
from tpuready.hooks.fitting import Framework
from tpuready.hooks.location import users_line
from tpuready.hooks.settings import settings
from tpuready.hooks.worker import current_worker
from tpuready.hooks.wrapping import wrap

TORCH_TPU = Framework("torch_tpu", (0, 2), (0, 2, 1), "torch-tpu==0.2.0")

# It does not know v2 and v3, and finds no chips on them.
_PCI_IDS = {"v4": "0x005e", "v5p": "0x0062", "v5litepod": "0x0063", "v6e": "0x006f"}

_COLLECTIVES = (
    "all_gather all_gather_into_tensor all_gather_object all_reduce all_to_all all_to_all_single "
    "barrier broadcast broadcast_object_list gather reduce reduce_scatter reduce_scatter_tensor "
    "scatter"
).split()


def install() -> None:
    pci_id = _PCI_IDS.get(os.environ.get("TPU_ACCELERATOR_TYPE", "").partition("-")[0])
    TORCH_TPU.patch("torch_tpu._internal.utils.hardware", lambda it: _show_chips(it, pci_id))
    TORCH_TPU.patch("torch_tpu._loader", _watch_ranks)


def _show_chips(hardware: Any, pci_id: str | None) -> None:
    from importlib.metadata import version

    TORCH_TPU.require_supported(version("torch-tpu"))
    # Its caches outlive the process, in shared memory or a bucket, and are written from C++.
    os.environ["TORCH_TPU_TIER2_COMPILATION_CACHE"] = "disabled"
    os.environ.pop("TORCH_TPU_TIER3_COMPILATION_CACHE_ROOT", None)
    if pci_id is not None:
        chips = settings().chips, hardware._TOPOLOGY_BY_TPU_PCI_DEVICE_ID[pci_id]
        name = hardware._PCI_DEVICE_ID_TO_NAME[pci_id]
        hardware._scan_pci_tpus = lambda: chips
        hardware.get_tpu_device_name = lambda: name


def _watch_ranks(_loader: Any) -> None:
    import torch.distributed

    # The launcher would raise a rank's exception again as text, without its line.
    @wrap(sys.modules["torch.multiprocessing.spawn"], "_wrap")
    def _(run: Callable[..., None], function: Callable[..., Any], *args: Any) -> None:
        run(functools.partial(_run_rank, function), *args)

    for name in _COLLECTIVES:
        wrap(torch.distributed, name)(_note_line)
    # DDP and FSDP reduce from C++, in the backward pass.
    wrap(torch.autograd, "backward")(_note_line)


def _run_rank(function: Callable[..., Any], *args: Any) -> None:
    try:
        function(*args)
    except Exception as error:
        report_exception(error)
        raise


def _note_line(communicate: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    torch = sys.modules["torch"]
    if not torch.compiler.is_compiling() and torch.distributed.is_initialized():
        # Launches come from another thread, and earlier ones must not take this line.
        torch.accelerator.synchronize()
        location = users_line(sys._getframe())
        tell("step", location=location)
        tell("collective", count=1, location=location, **{"pass": current_worker().open_pass})
    return communicate(*args, **kwargs)
