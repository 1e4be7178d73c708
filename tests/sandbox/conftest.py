import os
from collections.abc import Iterator
from pathlib import Path

import pytest
from sandbox.harness import plant, snapshot

from tpuready.sandbox import Sandbox


@pytest.fixture
def project(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The current directory, with a few real files in it."""
    folder = tmp_path.resolve() / "project"
    plant(folder)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TPU_SKIP_MDS_QUERY", "1")
    return folder


@pytest.fixture
def box(project: Path) -> Iterator[Sandbox]:
    """A sandbox. The test fails if the project on the real disk has changed by its end."""
    before = snapshot(project)
    with Sandbox(os.environ) as sandbox:
        yield sandbox
    assert snapshot(project) == before
