"""The codes of findings. Each has a page in data/codes."""

import difflib
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tpuready.errors import CannotJudge, UsageError

_FOLDER = Path(__file__).with_name("data") / "codes"
_HEAD = re.compile(r"# \S+\n\n([a-z-]+), ([a-z]+): (.+?)\n\n", re.DOTALL)
_MOST_NEAREST = 3


@dataclass(frozen=True)
class Page:
    code: str
    kind: str
    severity: str
    meaning: str
    text: str
    """The whole page, in Markdown."""


@cache
def all_codes() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.md"))


def find_code(name: str, where: str = "") -> str:
    """`where` ends the message if there is no such code."""
    wanted = name.strip().lower().replace("_", "-")
    if wanted in all_codes():
        return wanted
    similar = difflib.get_close_matches(wanted[:100], all_codes(), _MOST_NEAREST)
    longer = [code for code in all_codes() if wanted and wanted in code]
    nearest = list(dict.fromkeys(similar + longer))[:_MOST_NEAREST]
    guess = f"did you mean {' or '.join(nearest)}? " if nearest else ""
    raise UsageError(
        "unknown-code",
        f"there is no code {name[:100]!r}{where}",
        f"{guess}`tpuready explain` lists the codes",
    )


def page_of(code: str) -> Page:
    text = (_FOLDER / f"{code}.md").read_text(encoding="utf-8")
    if not (head := _HEAD.match(text)):
        raise CannotJudge(
            "broken-install", f"the page of {code} is damaged", "install tpuready again"
        )
    return Page(code, head[1], head[2], " ".join(head[3].split()), text)
