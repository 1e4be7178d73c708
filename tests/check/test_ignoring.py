import pytest

from tpuready.errors import UsageError
from tpuready.ignoring import codes_to_ignore, without_ignored
from tpuready.pyproject import MAX_BYTES
from tpuready.report import Finding, Report

ONE_CORE = "import jax\njax.jit(lambda x: x * 2)(21).item()\n"
TABLE = '[tool.tpuready]\nignore = ["one-core"]\n'
LONG = "# padding\n" * (MAX_BYTES // 10 + 1)

WARNING = Finding("one-core", "one-core", "warning", "idle", "launch")
DEADLOCK = Finding("deadlock", "hang", "error", "waits", "move it")
OVERFLOW = Finding("hbm-overflow", "hbm", "error", "too large", "shrink it")
TIGHT = Finding("hbm-tight", "hbm", "warning", "near", "shrink it", inconclusive=True)


@pytest.fixture
def read(tmp_path):
    def read(content):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "pyproject.toml").write_bytes(data)
        return codes_to_ignore([], tmp_path / "deep" / "train.py")

    return read


def test_an_ignored_finding_is_listed_apart(project):
    project.write(TABLE, "pyproject.toml")
    result = project.check(ONE_CORE)
    assert (result.status, result.codes) == (0, [])
    assert [finding["code"] for finding in result.report["ignored"]] == ["one-core"]
    assert "ignored   one-core (1)" in result.stdout
    assert "tpuready explain" not in result.stdout


def test_an_ignored_crash_leaves_the_rest_unseen(project):
    result = project.check("1 / 0  # HERE", "--ignore", "one-core,exception", "--ignore", "crash")
    finding = result.only_finding("inconclusive", "ignored-doubt")
    assert "the rest of the script was not seen" in finding["message"]
    assert result.stdout.count("`tpuready explain ignored-doubt`") == 1


def test_fit_goes_on_past_an_ignored_error(project):
    result = project.check(
        """
        import jax.numpy as jnp
        BATCH = 4096
        jnp.sin(jnp.ones((BATCH, 1 << 21))).block_until_ready()
        """,
        *("--tpu", "v5e-4", "--libtpu", "never", "--knob", "BATCH", "--rehearsals", "2"),
        *("--ignore", "one-core,hbm-overflow,hbm-tight"),
    )
    assert (result.status, result.codes) == (0, []), result
    assert result.report["fit"]["rehearsals"][0]["fit"] == "overflows"
    assert 0 < result.report["fit"]["batch"] < 2048


def test_an_unknown_code_stops_the_check_before_it_runs(project):
    result = project.check("print('ran')", "--ignore", "onecore")
    assert "one-core" in result.only_finding("inconclusive", "unknown-code", status=2)["fix"]
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("findings", "ended_early", "codes", "verdict", "left"),
    [
        ([OVERFLOW, WARNING], False, ["hbm-overflow"], "ready", ["one-core"]),
        ([TIGHT], False, ["hbm-tight"], "inconclusive", ["ignored-doubt"]),
        ([DEADLOCK], True, ["deadlock"], "inconclusive", ["ignored-doubt"]),
        ([DEADLOCK, OVERFLOW], True, ["deadlock"], "fails", ["hbm-overflow", "ignored-doubt"]),
        ([DEADLOCK, WARNING], True, ["one-core"], "fails", ["deadlock"]),
    ],
)
def test_ignoring_never_settles_a_doubt(findings, ended_early, codes, verdict, left):
    report = without_ignored(Report(findings, ended_early=ended_early), codes)
    assert (report.verdict, [finding.code for finding in report.findings]) == (verdict, left)
    assert [finding.code for finding in report.ignored] == codes
    assert without_ignored(report, codes) == report


def test_the_nearest_file_counts_and_the_option_adds_to_it(tmp_path, monkeypatch):
    for folder, code in (("here", "crash"), ("far", "deadlock"), ("far/near", "one-core")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "pyproject.toml").write_text(TABLE.replace("one-core", code))
    monkeypatch.chdir(tmp_path / "here")
    script = tmp_path / "far/near/train.py"
    assert codes_to_ignore(["usage, ignored-doubt,"], script) == {"one-core", "usage"}
    assert codes_to_ignore([], tmp_path / "train.py") == {"crash"}


def test_a_file_saved_on_windows(read):
    assert read(TABLE.replace("\n", "\r\n").encode("utf-8-sig")) == {"one-core"}


@pytest.mark.parametrize(
    "content",
    ["", "[broken", 'dependencies = ["tpuready"', "tool = 3", b"\xff\xfe\x00", LONG],
    ids=range(6),
)
def test_a_file_without_the_table_stops_nothing(read, content):
    assert read(content) == set()


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (TABLE.replace("one-core", "one-cor"), "no code 'one-cor', which"),
        (TABLE.replace("ignore", "ignores"), "unknown key 'ignores'"),
        ('[tool.tpuready]\nignore = "one-core"', "not a list of strings"),
        ("[tool.tpuready]\nignore = [1]", "not a list of strings"),
        ("[tool]\ntpuready = 3", "not a table"),
        (TABLE + "[broken\n", "line 3"),
        (TABLE + "deep = " + "[" * 5000, "cannot read"),
        (TABLE.encode("utf-16"), "UTF-8"),
        (LONG + TABLE, "larger than 1 MiB"),
    ],
    ids=range(9),
)
def test_bad_settings_are_refused(read, content, text):
    with pytest.raises(UsageError) as refusal:
        read(content)
    assert text in refusal.value.message + refusal.value.fix
