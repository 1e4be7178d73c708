"""Holds back or refuses the script's remote writes. See docs/remote-writes.md."""

import os
from functools import partial
from importlib import import_module

from tpuready.hooks.importing import when_imported

FOLDER_VARIABLE = "TPUREADY_REMOTE"

# Read once, since a script may clear its environment. Nothing can be written under the null
# device, so with no folder every write is refused.
FOLDER = os.environ.get(FOLDER_VARIABLE, os.devnull)

# Library module: its patch, then the entry points to close if that patch does not fit. A library
# that sends through a guarded client needs none, as the backstop refuses its writes.
_PATCHES: dict[str, tuple[str, ...]] = {
    "http.client": ("backstop.guard_http_client",),
    "urllib3.connectionpool": ("backstop.guard_urllib3",),
    "requests.adapters": ("backstop.guard_requests",),
    "botocore.endpoint": ("backstop.guard_botocore",),
    "httpx": ("backstop.guard_httpx", "Client.send", "AsyncClient.send"),
    "httpx2": ("backstop.guard_httpx", "Client.send", "AsyncClient.send"),
    "aiohttp.client": ("backstop.guard_aiohttp", "ClientSession.__init__"),
    "grpc._channel": ("backstop.guard_grpc", "Channel.__init__"),
    "grpc.aio._channel": ("backstop.guard_grpc", "Channel.__init__"),
    "fsspec.spec": ("filesystems.guard_fsspec",),
    "google.cloud.storage": ("gcs_client.guard_blobs",),
    "tensorflow.python.lib.io._pywrap_file_io": ("gfile.guard_files",),
    "tensorflow.python.lib.io._pywrap_record_io": ("gfile.guard_records",),
    "tensorflow.python.ops.gen_io_ops": ("gfile.guard_ops",),
    "tensorflow.python.ops.gen_summary_ops": ("gfile.guard_ops",),
    "tensorflow.python.ops.gen_dataset_ops": ("gfile.guard_ops",),
    "tensorflow.python.ops.gen_experimental_dataset_ops": ("gfile.guard_ops",),
    "tensorflow.python.saved_model.save": ("native_writers.guard_folder_writer", "save"),
    "tensorflow.python.profiler.profiler_v2": (
        "native_writers.guard_folder_writer",
        "Profile.__enter__",
    ),
    "jax._src.profiler": ("native_writers.guard_folder_writer", "trace"),
    "pandas.io.parquet": ("native_writers.guard_parquet", "to_parquet"),
    "tensorstore": ("tensorstores.guard_tensorstore", "open", "KvStore.open"),
    "huggingface_hub.hf_api": ("hub.guard_api",),
    "huggingface_hub.utils._http": ("hub.guard_missing_repos",),
    "kagglehub.datasets": ("kaggle.guard_kagglehub",),
    "kagglehub.models": ("kaggle.guard_kagglehub",),
    "kaggle.api.kaggle_api_extended": ("kaggle.guard_api",),
    "wandb": ("trackers.guard_wandb", "init"),
    "wandb.sdk.lib.service.service_connection": ("trackers.guard_wandb_api",),
    "mlflow.tracking._tracking_service.utils": ("trackers.guard_mlflow",),
    "comet_ml": ("trackers.list_runs",),
    "neptune": ("trackers.list_runs",),
    "clearml": ("trackers.list_runs",),
    "google.colab.runtime": ("colab.guard_runtime",),
    "subprocess": ("launching.guard_popen",),
}

_installed = False


class RemoteWriteRefused(OSError):
    """A remote write that could not be held back. It says nothing against the script."""


def install() -> None:
    """Arranges for each library to be patched when the script imports it."""
    global _installed
    if not _installed:
        _installed = True
        for library, (patch, *entry_points) in _PATCHES.items():
            when_imported(library, partial(_apply, patch, entry_points))


def _apply(patch: str, entry_points: list[str], module: object) -> None:
    family, function = patch.split(".")
    try:
        getattr(import_module(f"{__name__}.{family}"), function)(module)
    except Exception:
        from tpuready.hooks.remote.patching import close

        for entry_point in entry_points:
            close(module, entry_point)
