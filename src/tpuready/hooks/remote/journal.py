"""The list of remote writes, which all of the script's processes append to.

An entry is a JSON array, [service, action, target, refused], written by one call with a newline
in front of it, so that an entry cut short by a kill cannot spoil the next.
"""

import json
import os
import re
from contextlib import suppress
from typing import NoReturn

from tpuready.hooks.remote import FOLDER, RemoteWriteRefused

FILE_NAME = "journal"

_CREDENTIALS = re.compile(r"(?<=://)([^/]*|[^/@]*:[^@]*)@")
_QUERY = re.compile(r"[?#].*", re.DOTALL)

_written: set[str] = set()


def hold(service: str, action: str, target: str) -> None:
    """Lists a write that the caller keeps from the service. If it cannot be listed, refuses it."""
    try:
        _append(service, action, target, refused=False)
    except OSError:
        refuse(service, action, target)


def list_refusal(service: str, action: str, target: str) -> None:
    with suppress(OSError):
        _append(service, action, target, refused=True)


def refuse(service: str, action: str, target: str) -> NoReturn:
    list_refusal(service, action, target)
    raise RemoteWriteRefused(
        f"tpuready refused '{action}' on {_without_secrets(target)} ({service}): "
        "a rehearsal changes nothing remote"
    )


def _without_secrets(target: str) -> str:
    return _QUERY.sub("", _CREDENTIALS.sub("", target))


def _append(service: str, action: str, target: str, *, refused: bool) -> None:
    entry = json.dumps([service, action, _without_secrets(target), refused])
    if entry not in _written:
        with open(os.path.join(FOLDER, FILE_NAME), "ab", buffering=0) as journal:
            journal.write(f"\n{entry}".encode())
        _written.add(entry)
