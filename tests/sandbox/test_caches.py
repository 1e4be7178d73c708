"""Downloads are kept; nothing else is, wherever the cache variables point."""

import os
from pathlib import Path

import pytest
from sandbox.harness import run, shell, snapshot

from tpuready.sandbox import Change, Sandbox


@pytest.fixture
def home(project: Path) -> Path:
    folder = project.parent / "home"
    folder.mkdir()
    return folder


def rehearse(script: str, home: Path, **variables: str) -> list[Change]:
    env = {"PATH": os.environ["PATH"], "HOME": str(home), **variables}
    with Sandbox(env) as sandbox:
        run(sandbox, shell(script), env)
        return sandbox.changes()


@pytest.mark.parametrize(
    ("variables", "download"),
    [
        ({}, ".cache/huggingface/hub/models--a/weights"),
        ({"HF_HOME": "~/hf"}, "hf/hub/models--a/weights"),
        ({"HF_HOME": "~/hf", "HF_HUB_CACHE": "../home/hub"}, "hub/models--a/weights"),
        ({"XDG_CACHE_HOME": "~/xdg"}, "xdg/torch/hub/checkpoints/weights"),
        ({}, ".keras/models/weights"),
    ],
)
def test_first_and_later_downloads_are_kept(
    variables: dict[str, str], download: str, home: Path
) -> None:
    script = f"mkdir -p $(dirname ~/{download}); printf x >> ~/{download}"

    for expected in ["x", "xx"]:
        assert rehearse(script, home, **variables) == []
        assert (home / download).read_text() == expected


def test_compilation_caches_and_unused_caches_leave_no_trace(home: Path) -> None:
    before = snapshot(home)

    changes = rehearse("mkdir -p ~/.cache/torch/kernels; touch ~/.cache/torch/kernels/k", home)

    assert changes == [Change(f"{home}/.cache/torch/kernels/k", "created")]
    assert snapshot(home) == before


@pytest.mark.parametrize("variable", ["HF_HUB_CACHE", "KERAS_HOME", "PIP_CACHE_DIR"])
@pytest.mark.parametrize("value", [".", "..", "/", "~", "data", "raw", "empty", "new"])
def test_a_cache_variable_does_not_expose_the_users_files(
    variable: str, value: str, home: Path, project: Path
) -> None:
    before = snapshot(project.parent)
    script = "mkdir new; echo fake | tee model.pt data/train.csv raw/a.txt empty/a new/a ~/a"

    assert len(rehearse(script, home, **{variable: value})) == 6
    assert snapshot(project.parent) == before


def test_a_link_in_place_of_a_new_cache_moves_no_real_files(home: Path, project: Path) -> None:
    (project / "models").mkdir()
    before = snapshot(project.parent)

    rehearse("ln -s $PWD ~/.keras", home)

    assert snapshot(project.parent) == before


def test_a_script_can_clear_a_cache_and_use_it_again(home: Path) -> None:
    (home / ".cache/pip/wheels").mkdir(parents=True)

    rehearse("rm -r ~/.cache; mkdir -p ~/.cache/pip/http; test ! -e ~/.cache/pip/wheels", home)

    assert (home / ".cache/pip").is_dir()
