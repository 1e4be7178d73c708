"""Fits short epochs to Accelerate's prepared loaders, and shows its launcher a notebook."""

import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from tpuready.hooks.epochs import keep_whole
from tpuready.hooks.findings import report_finding
from tpuready.hooks.fitting import Framework
from tpuready.hooks.location import users_line
from tpuready.hooks.worker import current_worker
from tpuready.hooks.wrapping import wrap

ACCELERATE = Framework("accelerate", (1, 0), None, "accelerate==1.16.0")


def install() -> None:
    ACCELERATE.patch("accelerate.data_loader", _patch_loaders)
    ACCELERATE.patch("accelerate.launchers", lambda it: wrap(it, "notebook_launcher")(_launch))


def _launch(
    launch: Callable[..., None],
    function: Any,
    args: Any = (),
    num_processes: int | None = None,
    *others: Any,
    **options: Any,
) -> None:
    """A script for Kaggle or Colab is rehearsed elsewhere, where this would look for GPUs."""
    is_hosted = "google.colab" in sys.modules or any(n.startswith("KAGGLE") for n in os.environ)
    if not is_hosted and num_processes != 1:
        os.environ["KAGGLE_AS_REHEARSED"] = "1"
        report_finding(
            "launcher-needs-notebook",
            "abort",
            "warning",
            "notebook_launcher finds the TPU only on Kaggle and Colab, and was rehearsed as there\n"
            "anywhere else it starts processes as for GPUs, which cannot share the TPU",
            'on a TPU VM, call torch_xla.launch(fn, start_method="fork") instead',
            users_line(sys._getframe()),
        )
    launch(function, args, num_processes, *others, **options)


def _patch_loaders(data_loader: Any) -> None:
    wrap(data_loader.DataLoaderShard, "__iter__")(_keep_last_batch_in_pass)

    @wrap(data_loader.DataLoaderDispatcher, "_fetch_batches")
    def _(fetch: Callable[..., Any], self: Any, iterator: Any) -> Any:
        # One core reads for all, so the others would not know of a skip.
        if hasattr(iterator, "_index_sampler"):
            keep_whole(iterator)
        return fetch(self, iterator)


def _keep_last_batch_in_pass(iterate: Callable[[Any], Iterator[Any]], loader: Any) -> Iterator[Any]:
    """The loader reads one batch ahead, which ends the pass before its last step has run."""
    worker = current_worker()
    outer = own = worker.open_pass
    for batch in iterate(loader):
        if not loader.end_of_dataloader:
            own = worker.open_pass
        worker.open_pass = own
        yield batch
    worker.open_pass = outer
