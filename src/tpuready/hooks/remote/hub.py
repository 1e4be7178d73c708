"""The Hugging Face hub: commits are dropped, and answered as if they had been made."""

import os
import re
from concurrent.futures import Future
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from tpuready.hooks.remote import FOLDER, journal
from tpuready.hooks.remote.patching import Arguments, Function, replace, replace_if_present

_SERVICE = "huggingface"
_CREATED = Path(FOLDER, "hub-repos")
_NO_COMMIT = "0" * 40

# Method of HfApi: the action that it is listed as. `upload_file` and the `delete_file` family
# end in `create_commit`.
_ACTIONS = {
    "create_repo": "create repo",
    "create_commit": "commit",
    "upload_folder": "commit",
    "upload_large_folder": "commit",
    "preupload_lfs_files": "commit",
    "delete_repo": "delete repo",
    "move_repo": "move repo",
    "update_repo_settings": "change settings",
    "update_repo_visibility": "change settings",
    "super_squash_history": "squash history",
    "permanently_delete_lfs_files": "delete files",
    "create_branch": "create branch",
    "delete_branch": "delete branch",
    "create_tag": "create tag",
    "delete_tag": "delete tag",
    "batch_bucket_files": "change bucket",
}


def guard_api(hf_api: Any) -> None:
    for name in _ACTIONS:
        replace_if_present(hf_api.HfApi, name, partial(_hold, hf_api, name))
        # The module's functions are methods of one instance, bound before this patch.
        if instance := getattr(getattr(hf_api, name, None), "__self__", None):
            setattr(hf_api, name, getattr(instance, name))


def _hold(hf_api: Any, name: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    call = Arguments(original, args, kwargs)
    repo = call.get("from_id") or call.get("bucket_id") or call["repo_id"]
    # The script's own mistakes still show.
    import_module("huggingface_hub.utils").validate_repo_id(repo)
    if name == "upload_folder" and not os.path.isdir(os.path.expanduser(call["folder_path"])):
        raise ValueError(f"Provided path: '{call['folder_path']}' is not a directory")
    kind = "" if call.get("repo_type") in (None, "model") else f"{call['repo_type']}s/"
    journal.hold(_SERVICE, _ACTIONS[name], kind + repo)
    if name not in ("create_repo", "create_commit", "upload_folder"):
        return None
    api = call["self"]
    if "/" not in repo:
        repo = f"{_user(api, call['token'])}/{repo}"
    if name == "create_repo":
        (_CREATED / quote(repo, safe="")).mkdir(parents=True, exist_ok=True)
        return hf_api.RepoUrl(f"{api.endpoint}/{kind}{repo}", endpoint=api.endpoint)
    return _commit_info(hf_api, f"{api.endpoint}/{kind}{repo}", call)


def _user(api: Any, token: Any) -> str:
    try:
        return str(api.whoami(token=token)["name"])
    except Exception:  # The checking machine may have no token, or no network.
        return "rehearsal"


def _commit_info(hf_api: Any, repo_url: str, call: Arguments) -> Any:
    knows_endpoint = "_endpoint" in hf_api.CommitInfo.__dataclass_fields__
    info = hf_api.CommitInfo(
        commit_url=f"{repo_url}/commit/{_NO_COMMIT}",
        commit_message=call["commit_message"] or "",
        commit_description=call["commit_description"] or "",
        oid=_NO_COMMIT,
        pr_url=f"{repo_url}/discussions/1" if call["create_pr"] else None,
        **({"_endpoint": call["self"].endpoint} if knows_endpoint else {}),
    )
    if not call.get("run_as_future"):
        return info
    future: Future[Any] = Future()
    future.set_result(info)
    return future


def guard_missing_repos(http: Any) -> None:
    replace(http, "hf_raise_for_status", _raise_for_status)


def _raise_for_status(original: Function, response: Any, *args: Any, **kwargs: Any) -> Any:
    """A repo that only the rehearsal created is unknown to the hub, by no fault of the script."""
    unknown = response.status_code == 401 or response.headers.get("X-Error-Code") == "RepoNotFound"
    if unknown and _CREATED.is_dir():
        path = urlsplit(str(response.url)).path
        for repo in map(unquote, os.listdir(_CREATED)):
            if re.search(f"/{re.escape(repo)}/resolve/.+/README.md$", path):
                # `push_to_hub` looks for a model card to update.
                response.headers["X-Error-Code"] = "EntryNotFound"
            elif f"/{repo}/" in f"{path}/":
                journal.list_refusal(_SERVICE, "read back", repo)
    return original(response, *args, **kwargs)
