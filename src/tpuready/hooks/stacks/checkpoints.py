"""Finds weights that are saved for `from_pretrained` under the names that a wrapper gave them."""

import os
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

from tpuready.hooks.findings import report_finding, watching
from tpuready.hooks.importing import when_imported
from tpuready.hooks.location import users_line
from tpuready.hooks.wrapping import wrap

# Other files may well be meant for a model that is wrapped again.
_FOR_PLAIN_MODELS = re.compile(r"(pytorch_|adapter_)?model(-\d+-of-\d+)?\.(bin|safetensors)")
_WRAPPER = re.compile(r"\b(_orig_module|_orig_mod|_fsdp_wrapped_module|_fpw_module)\.")


def install() -> None:
    when_imported("torch", lambda torch: wrap(torch, "save")(_save))
    when_imported("safetensors.torch", lambda module: wrap(module, "save_file")(_save))


def _save(save: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    save(*args, **kwargs)
    path = args[1] if len(args) > 1 else kwargs.get("f", kwargs.get("filename"))
    _check_keys(args[0] if args else kwargs.get("obj", kwargs.get("tensors")), path)


@watching("a wrapper's names in checkpoints")
def _check_keys(state: object, path: object) -> None:
    if not isinstance(state, Mapping) or not isinstance(path, str | os.PathLike):
        return
    name = os.path.basename(os.fsdecode(path))
    if not _FOR_PLAIN_MODELS.fullmatch(name):
        return
    wrapped = [found for key in state if (found := _WRAPPER.search(str(key)))]
    if wrapped:
        report_finding(
            "wrapped-checkpoint-keys",
            "silent",
            "warning",
            f"{name} would not load into the plain model\n{len(wrapped)} of its {len(state)} keys "
            f"keep a wrapper's name, as in {wrapped[0].string}; from_pretrained passes over such "
            "keys, and leaves those weights untrained",
            f'remove "{wrapped[0][0]}" from the keys before saving; with a Trainer, set '
            'save_strategy="no" and give such a state_dict to save_pretrained',
            users_line(sys._getframe()),
        )
