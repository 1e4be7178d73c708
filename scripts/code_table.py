"""Prints docs/codes.md from the pages that `tpuready explain` shows."""

from itertools import groupby

from tpuready.codes import all_codes, page_of

HEADER = """\
# Codes

`tpuready explain CODE` prints a code's page: the cause, and a broken and a mended example.
`make docs` writes this list from those pages. A code can be [ignored](ignoring.md).

An error makes the verdict `fails`. An inconclusive finding is shown as a warning, and keeps the
verdict from being `ready`. The severity here is the usual one; a page says when it differs."""

KINDS = {
    "hang": "Hangs",
    "abort": "Aborts",
    "silent": "Silent errors",
    "recompile": "Recompiles",
    "fallback": "Work that leaves the TPU",
    "one-core": "Idle cores",
    "dtype": "Types",
    "hbm": "HBM",
    "host-memory": "Host memory",
    "import": "Imports",
    "setup": "Setup",
    "input": "Input",
}


def page() -> str:
    lines = [HEADER]
    pages = sorted(map(page_of, all_codes()), key=lambda it: list(KINDS).index(it.kind))
    for kind, members in groupby(pages, lambda it: it.kind):
        lines += [
            f"\n## {KINDS[kind]} (`{kind}`)\n",
            "| code | severity | meaning |\n|---|---|---|",
        ]
        for it in members:
            link = f"[`{it.code}`](../src/tpuready/data/codes/{it.code}.md)"
            lines.append(f"| {link} | {it.severity} | {it.meaning} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(page())
