"""Each script of gallery/ gets the one finding that it marks, and its mended twin gets none."""

import ast
import re
from pathlib import Path

import pytest
from check.harness import Project

GALLERY = Path(__file__).parents[2] / "gallery"
NAMES = sorted(path.name.removesuffix("_mended.py") for path in GALLERY.glob("*_mended.py"))
MARK = re.compile(r"# (error|warning)\[([a-z0-9-]+)\]$")

COMPUTED = pytest.param([], id="computed", marks=pytest.mark.whole_gallery)
PLACEHOLDERS = pytest.param(["--placeholders"], id="placeholders")


def check(folder, name, flags):
    project = Project(folder)
    project.folder = GALLERY
    return project.run("--tpu", "v5e-4", "--libtpu", "never", *flags, f"{name}.py")


@pytest.mark.parametrize("flags", [COMPUTED, PLACEHOLDERS])
@pytest.mark.parametrize("name", NAMES)
def test_the_broken_script_gets_its_finding(tmp_path, name, flags):
    lines = (GALLERY / f"{name}.py").read_text().splitlines()
    ((line, mark),) = [(n, found) for n, it in enumerate(lines, 1) if (found := MARK.search(it))]
    severity, code = mark.groups()
    result = check(tmp_path, name, flags)
    finding = result.only_finding("fails" if severity == "error" else "ready", code)
    assert finding["location"] == {"file": f"{name}.py", "line": line}, result
    twin = ast.get_docstring(ast.parse((GALLERY / f"{name}_mended.py").read_text()))
    assert " ".join(twin.split()).removeprefix("Mended: ").removesuffix(".") in finding["fix"]


@pytest.mark.parametrize("flags", [COMPUTED, PLACEHOLDERS])
@pytest.mark.parametrize("name", NAMES)
def test_the_twin_is_ready(tmp_path, name, flags):
    check(tmp_path, f"{name}_mended", flags).assert_ready(cores=4)
