"""Kaggle's two clients: uploads, submissions and deletes are dropped."""

import os
from functools import partial
from types import SimpleNamespace
from typing import Any

from tpuready.hooks.remote import journal
from tpuready.hooks.remote.patching import Arguments, Function, replace_if_present

_KAGGLEHUB = {
    "dataset_upload": "upload dataset",
    "dataset_delete": "delete dataset",
    "model_upload": "upload model",
}

# Method of KaggleApi: its action, and the argument that names the target.
_API = {
    "dataset_create_new": ("upload dataset", "folder"),
    "dataset_create_version": ("upload dataset", "folder"),
    "dataset_delete": ("delete dataset", "dataset_slug"),
    "competition_submit": ("submit", "competition"),
    "kernels_push": ("push notebook", "folder"),
    "model_create_new": ("upload model", "folder"),
    "model_instance_create": ("upload model", "folder"),
    "model_instance_version_create": ("upload model", "model_instance"),
    "model_delete": ("delete model", "model"),
}


def guard_kagglehub(module: Any) -> None:
    for name, action in _KAGGLEHUB.items():
        replace_if_present(module, name, partial(_hold_in_kagglehub, action))


def _hold_in_kagglehub(action: str, original: Function, /, *args: Any, **kwargs: Any) -> None:
    call = Arguments(original, args, kwargs)
    if source := call.get("local_dataset_dir") or call.get("local_model_dir"):
        os.stat(source)  # The script's own mistake still shows.
    journal.hold("kaggle", action, str(call.get("handle") or call["dataset_slug"]))


def guard_api(module: Any) -> None:
    for name, (action, target) in _API.items():
        replace_if_present(module.KaggleApi, name, partial(_hold_in_api, action, target))


def _hold_in_api(action: str, target: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    journal.hold("kaggle", action, str(Arguments(original, args, kwargs)[target]))
    return _Success(status="ok", message="Held back by tpuready", url="", ref="")


class _Success(SimpleNamespace):
    """Stands for any response: its other fields, such as errors, are unset."""

    def __getattr__(self, name: str) -> None:
        if name.startswith("_"):
            raise AttributeError(name)
