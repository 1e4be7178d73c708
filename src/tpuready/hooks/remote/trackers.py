"""Experiment trackers run offline, by their own switches, and their runs are listed."""

import functools
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tpuready.hooks.remote import FOLDER, journal
from tpuready.hooks.remote.patching import Function, replace, replace_if_present

OFFLINE_SWITCHES = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "COMET_START_ONLINE": "false",
    "COMET_AUTO_LOG_ENV_DETAILS": "false",  # It would ask the cloud's metadata server.
    "NEPTUNE_MODE": "offline",
    "CLEARML_OFFLINE_MODE": "1",
    "CLEARML_API_DEFAULT_REQ_METHOD": "POST",  # It writes with GET, which the backstop passes.
}

# Module: the function that starts a run, and its argument that names the project.
_STARTS = {
    "wandb": ("init", "project"),
    "comet_ml": ("start", "project_name"),
    "neptune": ("init_run", "project"),
    "clearml": ("Task.init", "project_name"),
}

_WANDB_READS = re.compile(r"api_id|read_|download_|features_|auth_|open_telemetry_")
_MUTATION = re.compile(r"\bmutation\b")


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


def guard_wandb_api(connection: Any) -> None:
    """`wandb.Api` goes through the same Go process, and ignores the offline switch."""

    def send(original: Function, self: Any, api_request: Any, *args: Any, **kwargs: Any) -> Any:
        for field, request in api_request.ListFields():
            is_query = field.name == "graphql_request" and not _MUTATION.search(request.query)
            if not is_query and not _WANDB_READS.match(field.name):
                journal.refuse("wandb", "change through the API", field.name)
        return original(self, api_request, *args, **kwargs)

    for name in ("api_request", "api_request_async", "api_publish"):
        replace_if_present(connection.ServiceConnection, name, send)


def guard_mlflow(utils: Any) -> None:
    """MLflow has no offline switch, so a folder takes the place of its tracking server."""

    def get_store(original: Function, store_uri: Any = None, artifact_uri: Any = None) -> Any:
        uri = str(utils._resolve_tracking_uri(store_uri))
        if urlsplit(uri).scheme in ("", "file", "sqlite") and not uri.startswith("databricks"):
            return original(store_uri, artifact_uri)
        return _offline_mlflow_store(original, uri)

    replace(utils, "_get_store", get_store)


@functools.cache
def _offline_mlflow_store(get_store: Function, uri: str) -> Any:
    from mlflow.exceptions import MlflowException
    from mlflow.store.tracking.file_store import FileStore

    store = FileStore(str(Path(FOLDER, "mlflow")))
    get_local_run = store.get_run

    def create_run(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        journal.hold("mlflow", "log run", uri)
        return original(*args, **kwargs)

    def get_run(original: Function, run_id: str) -> Any:
        """Falls back on the server, so that a real run's artifacts can be downloaded."""
        try:
            return original(run_id)
        except MlflowException:
            return get_store(uri).get_run(run_id)

    def update_run(original: Function, run_id: str, *args: Any, **kwargs: Any) -> Any:
        try:
            get_local_run(run_id)
        except MlflowException:
            journal.refuse("mlflow", "resume run", uri)
        return original(run_id, *args, **kwargs)

    replace(store, "create_run", create_run)
    replace(store, "get_run", get_run)
    replace(store, "update_run_info", update_run)
    return store
