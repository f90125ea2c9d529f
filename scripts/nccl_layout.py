# SPDX-License-Identifier: MIT
"""Derive the layouts of NCCL's structs from PyPI's wheels, for libraries that are stripped.

gdb reads each wheel's DWARF. Nothing of it is run. A wheel is about 300 MB, and is not kept.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1] / "node" / "gpu" / "nccl"
PACKAGE = "nvidia-nccl-cu12"
OLDEST = 22400  # the first with RAS, whose list of communicators is the way in
MACHINES = ["x86_64", "aarch64"]
PLATFORMS = ["manylinux2014", "manylinux_2_18", "manylinux_2_27", "manylinux_2_28"]
PREAMBLE = """\
// Written by scripts/nccl_layout.py from the DWARF of NCCL's wheels: do not edit.
// A row has its oldest and newest release, and the offset and size of each row of members.inc.
/* clang-format off */
"""
# What link_ends.c takes for granted.
CONSTANTS = {
    "ncclProxyOpProgress": 2,
    "ncclPatternRing": 0,
    "ncclPatternRingTwice": 1,
    "ncclFuncAllGather": 2,
    "ncclFuncAllReduce": 4,
    "sizeof(union ncclLLFifoLine)": 16,
    "sizeof(((ncclChannelPeer *)0)->send) / sizeof(ncclConnector)": 2,
    "sizeof(((ncclRecvMem *)0)->connFifo) / sizeof(ncclConnFifo)": 8,
}

Layout = tuple[tuple[int, int], ...]


def read_members() -> list[tuple[str, int, list[str]]]:
    """The part, the size and the names of each member."""
    rows = re.findall(
        r"^MEMBER\(\w+, (\w+), (\d+), (.*)\)$", (FOLDER / "members.inc").read_text(), re.MULTILINE
    )
    return [
        (part, int(size), [path.split(":")[-1] for path in json.loads(f"[{paths}]")])
        for part, size, paths in rows
    ]


def evaluate(library: Path, expressions: list[str]) -> dict[str, int]:
    """The value of each expression that gdb knows."""
    command = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off"]
    command += ["-ex", "set language c++"]
    for number, expression in enumerate(expressions):
        command += ["-ex", f'printf "value {number} %ld\\n", (long)({expression})']
    output = subprocess.run([*command, library], capture_output=True, text=True).stdout
    found = re.findall(r"value (\d+) (\d+)$", output, re.MULTILINE)
    return {expressions[int(number)]: int(value) for number, value in found}


def ask_for(path: str) -> tuple[str, str]:
    owner, _, member = path.partition(".")
    if not member:
        return "0", f"sizeof({owner})"
    return f"&(({owner} *)0)->{member}", f"sizeof((({owner} *)0)->{member})"


def derive(library: Path) -> Layout | None:
    """None if the library has no DWARF."""
    members = read_members()
    questions = [each for _, _, paths in members for path in paths for each in ask_for(path)]
    values = evaluate(library, [*questions, *CONSTANTS])
    if "sizeof(ncclProxySubArgs)" not in values:
        return None
    layout = []
    for part, size, paths in members:
        places = [(values[a], values[b]) for a, b in map(ask_for, paths) if b in values]
        place = next((each for each in places if each[1] == (size or each[1])), (0, 0))
        if not place[1] and part != "PROGRESS":
            sys.exit(f"{library} has no {paths[0]} of the expected size")
        layout.append(place)
    for name, expected in CONSTANTS.items():
        if values.get(name) != expected:
            sys.exit(f"in {library}, {name} is {values.get(name)} and not {expected}")
    return tuple(layout)


def number_of(release: str) -> int:
    major, minor, patch = map(int, release.split(".")[:3])
    return major * 10000 + minor * 100 + patch


def pip(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, "-m", "pip", *arguments], capture_output=True, text=True)


def platform_flags(machine: str) -> list[str]:
    return [f"--platform={platform}_{machine}" for platform in PLATFORMS]


def list_releases(machine: str) -> list[str]:
    run = pip("index", "versions", *platform_flags(machine), PACKAGE)
    found = re.search(r"Available versions: (.*)", run.stdout)
    if not found:
        sys.exit(f"cannot list the releases of {PACKAGE}: {run.stderr}")
    by_number = {number_of(release): release for release in reversed(found[1].split(", "))}
    return [release for number, release in sorted(by_number.items()) if number >= OLDEST]


def derive_release(release: str, machine: str) -> Layout | None:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--no-deps", "--no-cache-dir", "--dest", folder, *platform_flags(machine)]
        run = pip("download", *flags, f"{PACKAGE}=={release}")
        if run.returncode:
            sys.exit(f"cannot download NCCL {release} for {machine}: {run.stderr}")
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            return derive(Path(wheel.extract("nvidia/nccl/lib/libnccl.so.2", folder)))


def read_table() -> dict[tuple[str, int], Layout]:
    path = FOLDER / "layouts.inc"
    rows = re.findall(
        r"^// (\w+): ([^\n]+)\n(.*?)\} \},$",
        path.read_text() if path.exists() else "",
        re.MULTILINE | re.DOTALL,
    )
    return {
        (machine, number_of(release)): tuple(
            (int(offset), int(size)) for offset, size in re.findall(r"\{(\d+),(\d+)\}", places)
        )
        for machine, releases, places in rows
        for release in releases.split(", ")
    }


def format_row(machine: str, numbers: list[int], layout: Layout) -> str:
    names = ", ".join(f"{n // 10000}.{n // 100 % 100}.{n % 100}" for n in numbers)
    places = [f"{{{offset},{size}}}," for offset, size in layout]
    lines = ["\t" + " ".join(places[at : at + 7]) + "\n" for at in range(0, len(places), 7)]
    return f"// {machine}: {names}\n{{ {numbers[0]}, {numbers[-1]}, {{\n{''.join(lines)}}} }},\n"


def write_table(table: dict[tuple[str, int], Layout]) -> None:
    text = PREAMBLE
    for machine in MACHINES:
        rows: dict[tuple[int, Layout], list[int]] = {}
        for (own, number), layout in sorted(table.items()):
            if own == machine:
                rows.setdefault((number // 100, layout), []).append(number)
        text += f"#ifdef __{machine}__\n"
        text += "".join(format_row(machine, each, layout) for (_, layout), each in rows.items())
        text += "#endif\n"
    (FOLDER / "layouts.inc").write_text(text + "/* clang-format on */\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="*", help="by default, all from 2.24 on")
    parser.add_argument("--machine", choices=MACHINES, action="append", help="by default, both")
    parser.add_argument("--library", type=Path, help="a build of one release, instead of its wheel")
    parser.add_argument("--check", action="store_true", help="fail if the table differs")
    arguments = parser.parse_args()
    if arguments.library and not len(arguments.releases) == len(arguments.machine or ()) == 1:
        parser.error("--library needs one release and one --machine")
    table, differing = read_table(), 0
    for machine in arguments.machine or MACHINES:
        for release in arguments.releases or list_releases(machine):
            library = arguments.library
            layout = derive(library) if library else derive_release(release, machine)
            if not layout:
                print(f"NCCL {release} for {machine} has no DWARF", flush=True)
                continue
            is_same = table.get((machine, number_of(release))) == layout
            differing += not is_same
            state = "is in" if is_same else "differs from" if arguments.check else "was added to"
            print(f"NCCL {release} for {machine} {state} layouts.inc", flush=True)
            if not is_same and not arguments.check:
                table[machine, number_of(release)] = layout
                write_table(table)
    return int(arguments.check and differing > 0)


if __name__ == "__main__":
    sys.exit(main())
