"""The TPUs that can be rehearsed, from data/targets.json."""

import difflib
import json
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tpuready.errors import UsageError

DEFAULT_TARGET = "v5e-8"


@dataclass(frozen=True)
class Target:
    name: str
    cloud_name: str
    device_kind: str
    chip_grid: list[int]
    cores_per_chip: int
    """As frameworks count them: the two cores of a v4 or v5p chip act as one."""
    hbm_gib: float

    @property
    def chips(self) -> int:
        return math.prod(self.chip_grid)

    @property
    def cores(self) -> int:
        return self.chips * self.cores_per_chip


@cache
def all_targets() -> dict[str, Target]:
    table = json.loads(Path(__file__).with_name("data").joinpath("targets.json").read_bytes())
    return {name: Target(name, **row) for name, row in table.items()}


def find_target(name: str) -> Target:
    targets = all_targets()
    spellings = {target.cloud_name: target for target in targets.values()} | targets
    wanted = name.strip().lower()
    if wanted in spellings:
        return spellings[wanted]
    nearest = difflib.get_close_matches(wanted, spellings, n=1, cutoff=0.4)
    guess = f"did you mean {spellings[nearest[0]].name}? " if nearest else ""
    raise UsageError(
        "unknown-target", f"there is no target {name!r}", f"{guess}--tpu takes {', '.join(targets)}"
    )
