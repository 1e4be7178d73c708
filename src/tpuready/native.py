"""Finds the libraries and programs that the wheel carries."""

from pathlib import Path

import tpuready
from tpuready.errors import CannotJudge


def native_path(name: str) -> Path:
    # An editable install spreads the package over the source tree and site-packages.
    for folder in tpuready.__path__:
        candidate = Path(folder, "lib", name)
        if candidate.exists():
            return candidate
    raise CannotJudge(
        "broken-install", f"tpuready's own {name} is missing", "install tpuready again"
    )
