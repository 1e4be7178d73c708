"""Proves from /proc that nothing can ever wake a process."""

import os
import re
import signal

_FUTEX_CALLS = {"x86_64": "202", "aarch64": "98"}
_WAIT, _WAIT_BITSET, _PRIVATE, _REALTIME = 0, 9, 128, 256


def is_deadlocked(pid: int) -> bool:
    """Only a thread of the same process can end a private wait that has no timeout. Threads are
    read one by one, so a second reading must show that none has run in between."""
    try:
        first = _sleepers(pid)
        return bool(first) and first == _sleepers(pid)
    except (OSError, ValueError, LookupError):
        return False


def _sleepers(pid: int) -> dict[str, list[str]] | None:
    """How often each thread has been switched out; None unless all wait for good."""
    switches = {}
    for thread in os.listdir(f"/proc/{pid}/task"):
        folder = f"/proc/{pid}/task/{thread}"
        if not _waits_for_good(_read(f"{folder}/syscall").split()):
            return None
        status = dict(re.findall(r"^(\w+):\s*(\S+)", _read(f"{folder}/status"), re.MULTILINE))
        # Data sets use alarms to give up on a sample.
        has_alarm = int(status["SigCgt"], 16) >> (signal.SIGALRM - 1) & 1
        if status["State"] != "S" or has_alarm:
            return None
        switches[thread] = [status[f"{it}voluntary_ctxt_switches"] for it in ("", "non")]
    return switches


def _waits_for_good(call: list[str]) -> bool:
    if call[0] != _FUTEX_CALLS.get(os.uname().machine):
        return False
    operation, timeout = int(call[2], 16) & ~_REALTIME, int(call[4], 16)
    return operation in (_WAIT | _PRIVATE, _WAIT_BITSET | _PRIVATE) and timeout == 0


def _read(path: str) -> str:
    with open(path, errors="replace") as file:
        return file.read()
