# SPDX-License-Identifier: MIT
"""Check that includes point down the layers, and run in no circle of folders or of modules.

A module is a source file together with the header of the same name.
"""

from __future__ import annotations

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

MAY_INCLUDE = {
    "base": {"base"},
    "bpf": {"bpf"},
    "protocol": {"base", "protocol"},
    "node": {"base", "bpf", "node", "protocol"},
    "coordinator": {"base", "coordinator", "protocol"},
}
INCLUDE = re.compile(r'^\s*#\s*include\s*(?:"([^"]+)"|<((?:node|coordinator|protocol)/[^>]+)>)')


def includes(root: Path) -> Iterator[tuple[Path, int, Path]]:
    """Yield the file, the line and the header of every include of one of the project's headers."""
    for layer in MAY_INCLUDE:
        for source in sorted((root / layer).rglob("*.[ch]")):
            for number, line in enumerate(source.read_text().splitlines(), 1):
                match = INCLUDE.match(line)
                if match and not match[0].endswith('.skel.h"'):
                    yield source.relative_to(root), number, Path(match[1] or match[2])


def circles(what: str, edges: set[tuple[Path, Path]]) -> Iterator[str]:
    graph: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for user, used in sorted(edges):
        if user != used:
            graph.add(str(user), str(used))
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        yield f"{what} include each other: " + " <- ".join(error.args[1])


def problems(root: Path) -> Iterator[str]:
    edges = set()
    for source, number, header in includes(root):
        if ".." in header.parts or header.parts[0] not in MAY_INCLUDE:
            yield f"{source}:{number}: give {header} by its path from the top of the tree"
        elif header.parts[0] not in MAY_INCLUDE[source.parts[0]]:
            yield f"{source}:{number}: {source.parts[0]}/ must not include {header}"
        else:
            edges.add((source, header))
    yield from circles("folders", {(a.parent, b.parent) for a, b in edges})
    yield from circles("modules", {(a.with_suffix(""), b.with_suffix("")) for a, b in edges})


def main() -> int:
    found = list(problems(Path(sys.argv[1] if len(sys.argv) > 1 else ".")))
    for problem in found:
        print(problem, file=sys.stderr)
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
