"""A line of the user's, as reports give it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Location:
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @staticmethod
    def near_here(file: str, line: int) -> "Location":
        """With the path relative to the current folder, if the file is inside it."""
        relative = os.path.relpath(file)
        return Location(file if relative.startswith(os.pardir) else relative, line)

    @staticmethod
    def from_json(row: Mapping[str, Any] | None) -> "Location | None":
        return Location.near_here(**row) if row else None
