# SPDX-License-Identifier: MIT
"""Check that each concern of the analysis has one home, and that it does no I/O and reads no clock.

Usage, from the top of the tree: check_analysis.py OBJECT...
"""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ANALYSIS = Path("coordinator/analysis")
TOP_SOURCES_MAX = 6

# What code must not hold, the files in which it must not, and where it belongs.
MISPLACED = [
    (r'"(gloo|nccl|MPI_|pt_|autograd|[^"\n]*torch/)', r".*\.c", "protocol/libraries/"),
    (
        r"CONFIDENCE_(LOW|MEDIUM|HIGH)",
        r"(?!status/confidence\.c|verdict\.c).*\.c",
        "status/confidence.c",
    ),
    (r"arena_printf", r"(ranks|state|graph|blame|status)/.*", "explain/"),
]
COMMENT_OR_STRING = re.compile(r"""/\*.*?\*/|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\])')""", re.DOTALL)

# All that the analysis may call outside itself. Add nothing that does I/O or reads a clock.
MAY_CALL = r"""
    (arena|index|rankset|library|communicator|progress)_\w+ | dictionary_(members|stack)
    | capture_is_after_timeout | counted_collective_name | frame_file_is_library | sample_thread
    | frame_is_(plumbing|users) | sample_plain_tid | gpu_bucket_ns | gpu_state_communicator
    | (c|m|re)alloc | free | qsort | bsearch | fmax | fmin | XXH3_\w+ | cplus_demangle_v3
    | (__)?(mem(chr|cmp|cpy|move|set) | str(n?cmp|len|r?chr|str|c?spn) | snprintf)(_chk)? | bcmp
    | (__isoc23_)?strtoull | __ctype_b_loc | __stack_chk_(fail|guard) | _GLOBAL_OFFSET_TABLE_
"""


def source_problems() -> Iterator[str]:
    if len(list(ANALYSIS.glob("*.c"))) > TOP_SOURCES_MAX:
        yield f"{ANALYSIS} has over {TOP_SOURCES_MAX} source files: put the new one in a stage"
    for source in sorted(ANALYSIS.rglob("*.*")):
        name = str(source.relative_to(ANALYSIS))
        code = COMMENT_OR_STRING.sub(lambda m: m[1] or "\n" * m[0].count("\n"), source.read_text())
        for pattern, files, home in MISPLACED:
            for found in re.finditer(pattern, code) if re.fullmatch(files, name) else []:
                line = code.count("\n", 0, found.start()) + 1
                yield f"{source}:{line}: {found[0]} belongs in {home}"


def symbols(flag: str, objects: list[str]) -> set[str]:
    command = ["nm", "--extern-only", "--just-symbols", flag, *objects]
    return set(subprocess.check_output(command, text=True).split())


def call_problems(objects: list[str]) -> Iterator[str]:
    for name in sorted(symbols("--undefined-only", objects) - symbols("--defined-only", objects)):
        if not re.fullmatch(MAY_CALL, name, re.VERBOSE):
            yield f"the analysis calls {name}, which is not in MAY_CALL of {sys.argv[0]}"


def main() -> int:
    found = [*source_problems(), *call_problems(sys.argv[1:])]
    for problem in found:
        print(problem, file=sys.stderr)
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
