"""Functions that hand a bucket's URL to C++ code of their own, out of the backstop's sight."""

import os
from functools import partial
from typing import Any

from tpuready.hooks.remote import journal, shadow
from tpuready.hooks.remote.patching import Arguments, Function, replace

# Module: its function that fills a folder, and the argument that names the folder.
_FOLDER_WRITERS = {
    "jax._src.profiler": ("start_trace", "log_dir"),
    "tensorflow.python.profiler.profiler_v2": ("start", "logdir"),
    "tensorflow.python.saved_model.save": ("save_and_return_nodes", "export_dir"),
}


def guard_folder_writer(module: Any) -> None:
    function, parameter = _FOLDER_WRITERS[module.__name__]
    replace(module, function, partial(_write_folder, parameter))


def _write_folder(parameter: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    call = Arguments(original, args, kwargs)
    url = shadow.url_of(call[parameter])
    if url is None:
        return original(*args, **kwargs)
    journal.hold(shadow.service(url), "write", url)
    return original(**{**call, parameter: os.fspath(shadow.make_folder(url))})


def guard_parquet(parquet: Any) -> None:
    """pandas prefers Arrow's file systems to fsspec's, unless it is given storage options."""

    def choose_file_system(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        call = Arguments(original, args, kwargs)
        url = shadow.url_of(call["path"])
        if url and call["fs"] is None and ("w" in call["mode"] or shadow.differs_under(url)):
            call["storage_options"] = call["storage_options"] or {}
        return original(**call)

    replace(parquet, "_get_path_or_handle", choose_file_system)
