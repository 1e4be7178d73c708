"""Prints docs/ops.md from the evaluator's own table."""

import json

from tpuready import _core

HEADER = """\
# Ops

`make docs` writes this page from the evaluator's table. [Made-up values](values.md) says at what
size an op is computed. Each computed op is compared with XLA's CPU backend in `tests/evaluator`.

An op gives placeholders when it is in the last row or in none, when its operands are of another
type, or when its reducer or comparator is not elementwise. The report counts these under
`uncomputed_ops`. Custom calls that only annotate their operand, such as `Sharding`, pass it on.
`send` and `recv` between cores make a check inconclusive: a placeholder would hide a hang.

| result | types | ops |
|---|---|---|"""

RESULTS = {
    "elementwise": "computed, element by element",
    "movement": "computed, by moving elements",
    "reduction": "computed, across elements",
    "heavy": "computed only when small and exact",
    "collective": "computed, across cores",
    "control": "carried out by the interpreter",
    "placeholder": "**placeholders**",
}


def page() -> str:
    rows: dict[tuple[str, str], list[str]] = {}
    for op in json.loads(_core.op_table()):
        types = "any" if "stored" in op["families"] else ", ".join(op["families"])
        rows.setdefault((op["role"], types), []).append(f"`{op['name']}`")
    lines = [
        f"| {RESULTS[role]} | {types} | {', '.join(sorted(rows[role, types]))} |"
        for role, types in sorted(rows, key=lambda row: (list(RESULTS).index(row[0]), row[1]))
    ]
    return "\n".join([HEADER, *lines])


if __name__ == "__main__":
    print(page())
