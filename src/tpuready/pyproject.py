"""Reads `[tool.tpuready]` from the user's pyproject.toml."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from tpuready.codes import find_code
from tpuready.errors import UsageError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_BYTES = 1 << 20

_EXAMPLE = 'write, under [tool.tpuready], ignore = ["one-core"]'
# As a table or a key, not as a dependency.
_MENTION = re.compile(rb"""tool\W{1,8}tpuready|^\s*["']?tpuready["']?\s*(\.|=\s*\{)""")


def nearest_pyproject(script: Path | None) -> Path | None:
    folders = [*(script.resolve().parents if script else ()), Path.cwd()]
    return next((it for folder in folders if os.path.isfile(it := folder / "pyproject.toml")), None)


def ignored_in(path: Path) -> list[str]:
    table = _table_in(path)
    if not isinstance(table, dict):
        raise UsageError("bad-settings", f"tool.tpuready in {path} is not a table", _EXAMPLE)
    if unknown := sorted(set(table) - {"ignore"}):
        raise UsageError(
            "bad-settings",
            f"[tool.tpuready] in {path} has the unknown key {unknown[0][:100]!r}",
            "its one key is ignore: correct the name, or remove it",
        )
    names = table.get("ignore", [])
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise UsageError("bad-settings", f"ignore in {path} is not a list of strings", _EXAMPLE)
    return [find_code(name, f", which {path} ignores") for name in names]


def _table_in(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError("it is larger than 1 MiB")
        tools = tomllib.loads(content.decode("utf-8-sig")).get("tool")
    except OSError:
        return {}  # It may well be another's, and ignoring nothing hides nothing.
    except (ValueError, RecursionError) as error:
        if not _mentions_tpuready(path):
            return {}
        reason = "it is nested too deeply" if isinstance(error, RecursionError) else error
        is_encoding = isinstance(error, UnicodeError)
        raise UsageError(
            "bad-settings",
            f"cannot read [tool.tpuready] from {path}: {reason}",
            "save it as UTF-8" if is_encoding else "correct the file, and check again",
        ) from error
    return tools.get("tpuready", {}) if isinstance(tools, dict) else {}


def _mentions_tpuready(path: Path) -> bool:
    with path.open("rb") as file:
        lines = iter(lambda: file.readline(MAX_BYTES), b"")
        # Without its zeros, UTF-16 can be searched too.
        return any(_MENTION.search(line.replace(b"\0", b"")) for line in lines)
