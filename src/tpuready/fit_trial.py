"""What one rehearsal says about a batch size."""

import math
from dataclasses import dataclass, replace

from tpuready.fit_result import Attempt, Result
from tpuready.fit_sizes import Point, demand
from tpuready.hooks.facts import Fact, about
from tpuready.rehearsal import Outcome
from tpuready.report import Report


def training_loader(facts: list[Fact]) -> Fact | None:
    """The one that an optimizer stepped in, or else the largest; as its shortest rank has it."""
    loaders = about("loader", facts)
    if not loaders:
        return None
    origin = max(loaders, key=lambda it: (it["trains"], it["samples"] or math.inf))["origin"]
    same = [it for it in loaders if it["origin"] == origin]
    same = [it for it in same if it["trains"]] or [max(same, key=lambda it: it["samples"] or 0)]
    return min(same, key=lambda it: math.inf if it["samples"] is None else it["samples"])


@dataclass(frozen=True)
class Trial:
    size: int | None
    report: Report
    result: Result
    problem: str | None = None

    @staticmethod
    def of(size: int | None, outcome: Outcome) -> "Trial":
        report, loader = outcome.report, training_loader(outcome.facts)
        if loader and loader["samples"] is not None and loader["samples"] < loader["batch"]:
            problem = f"the loader has {loader['samples']} samples for a batch of {loader['batch']}"
            return Trial(size, report, "unfilled", problem)
        for finding in report.findings:
            if finding.kind != "hbm" and (finding.severity == "error" or finding.inconclusive):
                result: Result = "inconclusive" if finding.inconclusive else "fails"
                return Trial(size, report, result, finding.message.partition("\n")[0])
        if report.hbm is None:
            return Trial(size, report, "inconclusive", "no program ran")
        return Trial(size, report, report.hbm.fit)

    @property
    def is_measured(self) -> bool:
        return self.result in ("fits", "tight", "overflows")

    @property
    def demand(self) -> int:
        return demand(self.report.hbm) if self.report.hbm else 0

    @property
    def ran_out_of_time(self) -> bool:
        return self.report.has_found("out-of-time")

    def has_shapes_of(self, other: "Trial") -> bool:
        have_ended = all(it.is_measured or it.result == "unfilled" for it in (self, other))
        digests = {it.report.activity.shapes_digest for it in (self, other)}
        return have_ended and len(digests) == 1

    def unfilled(self, problem: str) -> "Trial":
        return replace(self, result="unfilled", problem=problem)

    def as_point(self) -> Point:
        assert self.size is not None
        return Point(self.size, self.result, self.report.hbm)

    def as_attempt(self) -> Attempt:
        hbm = self.report.hbm
        peak, high = (hbm.peak_bytes, hbm.high_bytes) if hbm else (None, None)
        return Attempt(self.size, self.result, peak, high, self.problem)
