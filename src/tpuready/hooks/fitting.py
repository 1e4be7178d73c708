"""Patches that reach into a framework, and what to say when they do not fit it."""

import contextlib
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from tpuready.hooks.channel import give_up, tell
from tpuready.hooks.failures import record_fatal_signals
from tpuready.hooks.importing import Patch, when_imported
from tpuready.hooks.observers import watch_compiles


class Framework(NamedTuple):
    name: str
    oldest: tuple[int, ...]
    too_new: tuple[int, ...] | None
    known_to_work: str

    def require_supported(self, version: str) -> None:
        number = tuple(map(int, re.findall(r"\d+", version)[:3]))
        if number < self.oldest or (self.too_new is not None and number >= self.too_new):
            self.give_up(f"{self.name} {version} is not supported")
        tell("framework", name=self.name, version=version)
        record_fatal_signals()
        watch_compiles()

    def give_up(self, message: str) -> NoReturn:
        give_up(
            "unsupported-version",
            message,
            f"rehearse with {self.known_to_work}: `{sys.executable} -m pip install "
            f"{self.known_to_work}`",
        )

    @contextlib.contextmanager
    def reaching_in(self) -> Iterator[None]:
        try:
            yield
        except (AttributeError, ImportError) as error:
            self.give_up(f"tpuready's hooks do not fit this version of {self.name}: {error}")

    def patch(self, module_name: str, patch: Patch) -> None:
        when_imported(module_name, self.reaching_in()(patch))
