"""Leaves out the findings that the user does not want, without ever making a doubt go away."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from tpuready.codes import find_code
from tpuready.pyproject import ignored_in, nearest_pyproject
from tpuready.report import Finding, Report

_DOUBT = "ignored-doubt"


def codes_to_ignore(options: Iterable[str], script: Path | None) -> frozenset[str]:
    codes = [find_code(name) for option in options for name in option.strip(", ").split(",")]
    if path := nearest_pyproject(script):
        codes += ignored_in(path)
    return frozenset(codes) - {_DOUBT}


def without_ignored(report: Report, codes: Collection[str]) -> Report:
    ignored = [finding for finding in report.findings if finding.code in codes]
    kept = [finding for finding in report.findings if finding.code not in codes]
    doubts = [finding for finding in ignored if finding.inconclusive]
    # Each keeps its kind, since --fit goes on past doubts about HBM and stops at others.
    for kind in dict.fromkeys(finding.kind for finding in doubts):
        same = [finding for finding in doubts if finding.kind == kind]
        kept.append(_in_place_of(kind, same, "tpuready still could not judge"))
    if report.ended_early and ignored and not any(map(_may_end_a_run, kept)):
        causes = [finding for finding in ignored if _may_end_a_run(finding)] or ignored
        reason = "the run ended early, so the rest of the script was not seen"
        kept.append(_in_place_of("setup", causes, reason))
    return replace(report, findings=kept, ignored=[*report.ignored, *ignored])


def _may_end_a_run(finding: Finding) -> bool:
    is_grave = finding.inconclusive or finding.severity == "error"
    return is_grave and finding.kind not in ("hbm", "silent", "recompile")


def _in_place_of(kind: str, ignored: list[Finding], reason: str) -> Finding:
    codes = ", ".join(dict.fromkeys(finding.code for finding in ignored))
    first = ignored[0]
    headline = first.message.partition("\n")[0]
    message = f"{codes} is ignored, but {reason}\n{headline}"
    return Finding(_DOUBT, kind, "warning", message, first.fix, first.location, inconclusive=True)
