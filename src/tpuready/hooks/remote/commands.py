"""What a command shim runs: it holds the command back, refuses it, or becomes the real one."""

import os
import re
import signal
import sys
from functools import partial

from tpuready.hooks.remote import FOLDER, RemoteWriteRefused, cloud_commands, journal
from tpuready.hooks.remote.command_line import Rule, operands
from tpuready.hooks.remote.launching import RUNNER, SHIMS

# Git is told to push through this remote helper, which catches what the `git` shim cannot see.
GIT_HELPER = "tpuready"

_POWER_COMMANDS = ("shutdown", "poweroff", "halt", "reboot")
_GIT_VALUE_OPTIONS = {"-C", "-c", "--git-dir", "--work-tree", "--namespace", "-o", "--push-option"}
_SUDO_VALUE_OPTION = re.compile(r"-[A-Za-z]*[CDgpRrTtUu]|--(user|group|prompt|chdir|close-from)")
_HUB_WRITE = re.compile(r"upload.*|create|delete.*|move|settings")
_KAGGLE_WRITE = re.compile(r"create|version|update|delete|push|submit|upload")
_KAGGLE_READ = re.compile(r"list|files|download|get|init|pull|output|status|metadata")


def _power(name: str, arguments: list[str]) -> None:
    journal.hold("machine", name, "this machine")


def _systemctl(arguments: list[str]) -> list[str] | None:
    for name in (*_POWER_COMMANDS, "suspend", "hibernate"):
        if name in arguments:
            _power(name, arguments)
            return None
    return arguments


def _git(arguments: list[str]) -> list[str] | None:
    words = operands(arguments, _GIT_VALUE_OPTIONS.__contains__)
    words = words[1:] if words[:1] in (["lfs"], ["subtree"]) else words
    if words[:1] not in (["push"], ["send-pack"]):
        return arguments
    journal.hold("git", "push", " ".join(words[1:]) or "default remote")
    return None


def _git_helper(arguments: list[str]) -> None:
    journal.refuse("git", "push", arguments[-1])


def _hub(arguments: list[str]) -> list[str] | None:
    words = operands(arguments, lambda option: option in ("--token", "--repo-type", "--revision"))
    if words[:1] in (["download"], ["cache"], ["delete-cache"]):
        return arguments
    for index, word in enumerate(words[:3]):
        if _HUB_WRITE.fullmatch(word):
            journal.hold("huggingface", word, " ".join(words[index + 1 : index + 2]))
            return None
    return arguments


def _kaggle(arguments: list[str]) -> list[str] | None:
    words = operands(arguments, lambda option: option not in ("-W", "--no-warn"))
    for index, word in enumerate(words[1:4], start=1):
        if _KAGGLE_READ.fullmatch(word):
            break
        if _KAGGLE_WRITE.fullmatch(word):
            journal.hold("kaggle", word, " ".join(words[:index] + words[index + 1 : index + 2]))
            return None
    return arguments


def _wandb(arguments: list[str]) -> list[str] | None:
    if "sync" not in arguments[:2] and arguments[:2] != ["artifact", "put"]:
        return arguments
    journal.hold("wandb", "upload", "local files")
    return None


def _sudo(arguments: list[str]) -> None:
    """Runs the command as the same user: the real sudo would drop every guard."""
    import subprocess

    command = list(arguments)
    while command and (command[0].startswith("-") or "=" in command[0]):
        word = command.pop(0)
        if not word.startswith("-"):
            name, _, value = word.partition("=")
            os.environ[name] = value
        elif _SUDO_VALUE_OPTION.fullmatch(word):
            del command[:1]
    if not command:
        journal.refuse("machine", "sudo", "a shell")
    status = subprocess.call([os.path.join(FOLDER, RUNNER), *command], close_fds=False)
    if status != 0 and os.geteuid() != 0:
        journal.list_refusal("machine", "sudo", os.path.basename(command[0]))
    sys.exit(status if status >= 0 else 128 - status)


RULES: dict[str, Rule] = {
    "gsutil": cloud_commands.gsutil,
    "gcloud": cloud_commands.gcloud,
    "aws": cloud_commands.aws,
    "git": _git,
    f"git-remote-{GIT_HELPER}": _git_helper,
    "hf": _hub,
    "huggingface-cli": _hub,
    "kaggle": _kaggle,
    "wandb": _wandb,
    "sudo": _sudo,
    "systemctl": _systemctl,
    **{name: partial(_power, name) for name in _POWER_COMMANDS},
}


def main(program: str, arguments: list[str]) -> int:
    name = os.path.basename(program)
    try:
        passed = RULES[name](arguments) if name in RULES else arguments
    except (RemoteWriteRefused, FileNotFoundError) as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 1
    if passed is None:
        return 0
    # Python ignores these, and the real command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    real = _find_real(program)
    if real is None:
        print(f"{program}: command not found", file=sys.stderr)
        return 127
    os.execv(real, [real, *passed])


def _find_real(program: str) -> str | None:
    name = os.path.basename(program)
    shim = os.path.realpath(os.path.join(FOLDER, SHIMS, name))
    if "/" in program and os.path.realpath(program) != shim:
        paths = [program]
    else:
        # Only those after the shim: one in front of it may be a wrapper that has just called it.
        paths = [os.path.join(folder, name) for folder in os.get_exec_path()]
        shims = [index for index, path in enumerate(paths) if os.path.realpath(path) == shim]
        paths = paths[shims[-1] + 1 :] if shims else paths
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)
