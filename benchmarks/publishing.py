"""Markdown tables, and their places in the manual."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from cases import ROOT

PAGE = ROOT / "docs" / "performance.md"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.2g} ms" if seconds < 0.01 else f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.0f} s"


def publish(name: str, text: str, page: Path = PAGE) -> None:
    """Replaces what stands between `<!-- name -->` and `<!-- end -->`."""
    pattern = re.compile(rf"<!-- {name} -->\n.*?<!-- end -->", re.DOTALL)
    changed, count = pattern.subn(lambda _: f"<!-- {name} -->\n{text}\n<!-- end -->", page.read_text(encoding="utf-8"))
    if count != 1:
        raise SystemExit(f"{page} needs one <!-- {name} --> section, and has {count}")
    page.write_text(changed, encoding="utf-8")
