"""Experiment trackers run offline, by their own switches, and their runs are listed."""

import functools
from pathlib import Path
from typing import Any

from tpuready.hooks.remote import FOLDER, journal
from tpuready.hooks.remote.patching import Function, replace, replace_if_present

OFFLINE_SWITCHES = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "COMET_START_ONLINE": "false",
    "NEPTUNE_MODE": "offline",
    "CLEARML_OFFLINE_MODE": "1",
}

# Module: the function that starts a run, and its argument that names the project.
_STARTS = {
    "wandb": ("init", "project"),
    "comet_ml": ("start", "project_name"),
    "neptune": ("init_run", "project"),
    "clearml": ("Task.init", "project_name"),
}


def list_runs(tracker: Any) -> None:
    start, project = _STARTS[tracker.__name__]

    def start_run(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        journal.hold(tracker.__name__, "log run", str(kwargs.get(project) or "default project"))
        return original(*args, **kwargs)

    *owners, name = start.split(".")
    owner = functools.reduce(getattr, owners, tracker)
    replace(owner, name, start_run)
    if owners:
        setattr(owner, name, staticmethod(getattr(owner, name)))


def guard_wandb(wandb: Any) -> None:
    """A Go process does its uploads, out of the backstop's sight, and `mode=` beats the switch."""

    def init(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        mode = "disabled" if kwargs.get("mode") == "disabled" else "offline"
        return original(*args, **{**kwargs, "mode": mode})

    def use_artifact(*_: Any, **__: Any) -> None:
        journal.refuse("wandb", "use an artifact", "offline run")

    replace(wandb, "init", init)
    list_runs(wandb)
    replace_if_present(wandb.sdk.wandb_run.Run, "use_artifact", use_artifact)


def guard_mlflow(utils: Any) -> None:
    """MLflow has no offline switch, so a folder takes the place of its server."""

    def resolve(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        uri = str(original(*args, **kwargs))
        return uri

    replace(utils, "_resolve_tracking_uri", resolve)
