# SPDX-License-Identifier: MIT
"""Check that each value in docs/reference/limits.md is that of the macro which its row links to."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference" / "limits.md"
ROW = re.compile(r"\|[^|]+\| ([\d,]+) ?(\w*) \|[^|]*\| \[(\w+)]\((\S+)\) \|")
UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "s": 1, "h": 3600, "d": 1}


def value_of(name: str, source: Path) -> int | None:
    """The value of a macro that is made of numbers, `*` and `<<`; or None."""
    text = source.read_text() if source.exists() else ""
    found = re.search(rf"^#define {name} ([\d \tUL*<()]+)(/\*.*)?$", text, re.MULTILINE)
    return int(eval(re.sub("[UL]", "", found[1]))) if found else None


def problems() -> Iterator[str]:
    for number, line in enumerate(PAGE.read_text().splitlines(), 1):
        if not line.startswith("| ") or line.startswith("| What |"):
            continue
        row = ROW.fullmatch(line)
        if not row or row[2] not in UNITS:
            yield f"{PAGE}:{number}: expected a number, its unit and a link to its macro"
            continue
        count, unit, name, path = row.groups()
        written = int(count.replace(",", "")) * UNITS[unit] * (1000 if name.endswith("_MS") else 1)
        value = value_of(name, PAGE.parent / path)
        if value != written:
            yield f"{PAGE}:{number}: {name} is {value or 'not a number in ' + path}, not {written}"


def main() -> int:
    found = list(problems())
    for problem in found:
        print(problem, file=sys.stderr)
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
