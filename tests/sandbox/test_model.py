"""The kernel is the oracle: the same operations on a real copy must look the same."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, seed, settings
from hypothesis import strategies as st
from sandbox.harness import PROGRAMS, plant, run, snapshot
from sandbox.programs.operations import OPERATIONS

from tpuready.sandbox import Sandbox

# Few names, so that operations meet.
PLAIN = ["model.pt", "latest", "raw", "data", "empty", "new", "data/raw", "data/new", "raw/a.txt"]
NESTED = ["new/raw", "new/a.txt", "new/raw/a.txt", "empty/raw", "data/raw/a.txt", "empty/new"]
ODD = ["new/", "raw/", "model.pt/", "data/.", "./data//train.csv"]
UPWARD = ["data/raw/../new", "raw/../train.csv", "new/../model.pt"]
paths = st.sampled_from(2 * PLAIN + NESTED + ODD)
names = st.sampled_from([*OPERATIONS, *5 * ["rename"], "mkdir"])
# ".." could lead out of the real copy, so it is only read through.
reads = st.tuples(st.sampled_from(["read", "stat"]), st.sampled_from(UPWARD), st.just(""))
steps = st.tuples(names, paths, paths)
sequences = st.lists(
    st.integers(0, 9).flatmap(lambda n: reads if n == 9 else steps), min_size=15, max_size=60
)


def files(root: Path) -> dict[str, object]:
    return {
        str(path.relative_to(root)): state[0]
        for path, state in snapshot(root).items()
        if path.is_symlink() or not path.is_dir()
    }


@seed(20)
@settings(max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(sequence=sequences)
@example(sequence=[("rmtree", "data", ""), ("overwrite", "raw/", "")])
def test_random_operations_look_as_they_do_on_a_real_copy(
    sequence: list[tuple[str, str, str]], box: Sandbox, project: Path
) -> None:
    command = [sys.executable, "-BS", str(PROGRAMS / "operations.py"), json.dumps(sequence)]
    with tempfile.TemporaryDirectory(dir=project.parent) as folder:
        copy = Path(folder, "project")
        plant(copy)
        expected = subprocess.run(command, cwd=copy, check=True, capture_output=True).stdout
        after = files(copy)

    box.reset()
    assert json.loads(run(box, command)) == json.loads(expected)

    before = files(project)
    changes = {os.path.relpath(change.path): change.action for change in box.changes()}
    assert {p for p in changes if changes[p] == "created"} == after.keys() - before.keys()
    assert {p for p in changes if changes[p] == "deleted"} == before.keys() - after.keys()
    for path in before.keys() & after.keys():
        assert before[path] == after[path] or changes[path] == "overwritten"


@pytest.mark.parametrize(
    "script",
    [
        "mv data d; echo x > d/raw/c; rm d/raw/a.txt; mv d data; mv data/raw empty/r",
        "rm -r data; mkdir -p data/raw; echo new > raw/b.txt",
        "cp -a data copy; mv -T copy/raw empty; sed -i s/real/fake/ notes.txt; touch -c model.pt",
        "tar cf all.tar data latest; rm -r data latest; tar xf all.tar; rm all.tar",
        "mv data $TMPDIR/d; rm $TMPDIR/d/raw/a.txt; mv $TMPDIR/d back; ls -A back/raw",
        "find . -name '*.txt' -delete; chmod -R go-rwx .; mkfifo pipe; install -D model.pt a/b/c",
        "mkdir -p a/b; cd a/b; ln -s ../../data d; cd -P d; ls ..; realpath --relative-to=.. .",
    ],
)
def test_shell_tools_see_what_they_would_on_a_real_copy(
    script: str, box: Sandbox, tmp_path: Path
) -> None:
    listing = "find . -printf '%p %y %m %l\\n' | sort; grep -r '' . | sort"
    command = ["bash", "-euc", f"({script}); {listing}"]
    plant(tmp_path / "copy")
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    expected = subprocess.check_output(command, cwd=tmp_path / "copy", env=env, text=True)

    assert run(box, command) == expected
