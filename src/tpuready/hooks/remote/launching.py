"""Sends a guarded command through its shim even when PATH would not, as with /usr/bin/gsutil."""

import os
from typing import Any

from tpuready.hooks.remote import FOLDER
from tpuready.hooks.remote.patching import Arguments, Function, replace

SHIMS = "bin"
RUNNER = "guard-command"


def guard_popen(subprocess: Any) -> None:
    replace(subprocess.Popen, "_execute_child", _execute)


def _execute(original: Function, popen: Any, args: Any, executable: Any, *rest: Any) -> Any:
    if executable is None and isinstance(args, list | tuple) and args:
        name = os.path.basename(os.fsdecode(args[0]))
        if name and os.path.isfile(os.path.join(FOLDER, SHIMS, name)):
            call = Arguments(original, (popen, args, executable, *rest), {})
            args = args if call["shell"] else [os.path.join(FOLDER, RUNNER), *args]
    return original(popen, args, executable, *rest)
