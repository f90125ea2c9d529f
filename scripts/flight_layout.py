# SPDX-License-Identifier: MIT
"""Derive the Flight Recorder's memory layout from an installed PyTorch, and add it to the table.

The release's own headers are compiled, and nothing of it is run or linked.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

TABLE = Path(__file__).resolve().parents[1] / "node" / "collectives" / "layouts.inc"
HEADER = "torch/csrc/distributed/c10d/FlightRecorder.hpp"
PREAMBLE = """\
// SPDX-License-Identifier: MIT
// Written by scripts/flight_layout.py from PyTorch's headers: do not edit.
"""

# A field of struct flight_layout, the C++ member, and the type that the reader takes it to have.
RECORDER_MEMBERS = [
    ("entries", "entries_", "std::vector<Entry>"),
    ("capacity", "max_entries_", "size_t"),
    ("next", "next_", "size_t"),
    ("issued", "id_", "size_t"),
    ("epoch", "reset_epoch_", "size_t"),
    ("statuses", "all_pg_status_", "std::map<size_t, std::shared_ptr<Status>>"),
    ("groups", "pg_name_to_ranks_", "std::map<Name, std::vector<uint64_t>>"),
]
ENTRY_MEMBERS = [
    ("id", "id_", "size_t"),
    ("epoch", "reset_epoch_", "size_t"),
    ("group_id", "pg_id_", "size_t"),
    ("group_name", "pg_name_", "Name"),
    ("collective_sequence", "collective_seq_id_", "size_t"),
    ("transfer_sequence", "p2p_seq_id_", "size_t"),
    ("operation_id", "op_id_", "size_t"),
    ("name", "profiling_name_", "std::string"),
    ("issued_ns", "time_created_", "int64_t"),
    ("timeout_ms", "timeout_ms_", "int64_t"),
    ("is_transfer", "isP2P_", "bool"),
    ("started", "time_discovered_started_", "std::optional<int64_t>"),
    ("completed", "time_discovered_completed_", "std::optional<int64_t>"),
    ("input_dimensions", "input_dims_", "c10::SmallVector<int64_t, 4>"),
    ("input_types", "input_dtypes_", "std::vector<c10::ScalarType>"),
    ("output_dimensions", "output_dims_", "c10::SmallVector<int64_t, 4>"),
    ("output_types", "output_dtypes_", "std::vector<c10::ScalarType>"),
    ("sizes", "sizes_", "c10::SmallVector<int64_t, 8>"),
    ("retired", "retired_", "bool"),
]
STATUS_MEMBERS = [
    ("enqueued", "lastEnqueuedSeq", "int64_t"),
    ("started", "lastStartedSeq", "int64_t"),
    ("completed", "lastCompletedSeq", "int64_t"),
]
OPTIONAL_MEMBERS = {"reset_epoch_"}

PROBE = f"""
#include <{HEADER}>
using Recorder = c10d::FlightRecorder<c10::Event>;
using Entry = Recorder::Entry;
using Status = c10d::ProcessGroupStatus;
using Name = std::tuple<std::string, std::string>;
static_assert(offsetof(Recorder, enabled_) == 0 && offsetof(Recorder, mutex_) == 8);
static_assert(sizeof(std::string) == 32 && sizeof(c10::ScalarType) == 1);
#define SAY(field, value) asm volatile("\\n#layout " field " %c0" : : "n"(value))
"""


def find_package(python: str) -> Path:
    code = "import importlib.util; print(importlib.util.find_spec('torch').origin)"
    run = subprocess.run([python, "-c", code], capture_output=True, text=True)
    if run.returncode:
        sys.exit(f"{python} has no torch package")
    return Path(run.stdout.strip()).parent


def release_of(package: Path) -> str:
    match = re.search(r"__version__ = '(\d+\.\d+)", (package / "version.py").read_text())
    if not match:
        sys.exit(f"{package}/version.py names no release")
    return match[1]


def probe_source(header: str) -> str:
    lines = [PROBE, "void probe() {", 'SAY("entry_size", sizeof(Entry));']
    for owner, members in (
        ("Recorder", RECORDER_MEMBERS),
        ("Entry", ENTRY_MEMBERS),
        ("Status", STATUS_MEMBERS),
    ):
        # The size of a mutex depends on the CPU, so the recorder's offsets start after its own.
        start = "8 + sizeof(std::mutex)" if owner == "Recorder" else "0"
        for field, member, kind in members:
            if member in OPTIONAL_MEMBERS and member not in header:
                continue
            lines.append(f"static_assert(std::is_same_v<decltype({owner}::{member}), {kind}>);")
            offset = f"offsetof({owner}, {member}) - ({start})"
            lines.append(f'SAY("{owner.lower()}.{field}", {offset});')
    return "\n".join([*lines, "}"])


def derive(package: Path) -> str:
    """Return the initialiser of a struct flight_layout."""
    # A wheel has its headers in the package, and conda has them in the environment's prefix.
    folders = [folder / "include" for folder in (package, *package.parents)]
    headers = next((folder for folder in folders if (folder / HEADER).exists()), None)
    if not headers:
        sys.exit(f"{package} comes without {HEADER}")
    command = [os.environ.get("CXX", "g++"), "-std=c++20", "-w", "-S", "-xc++", "-", "-o", "-"]
    command += [f"-I{headers}", f"-I{headers}/torch/csrc/api/include"]
    source = probe_source((headers / HEADER).read_text())
    run = subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True)
    if run.returncode:
        sys.exit("a header is missing, or the recorder has changed in a way that needs new code")
    fields = re.findall(r"^\s*#layout (\S+) (\d+)$", run.stdout, re.MULTILINE)
    return "{\n" + "".join(f"\t.{field} = {value},\n" for field, value in fields) + "},\n"


def read_table() -> dict[str, set[str]]:
    """Map each layout to the releases that have it."""
    text = TABLE.read_text() if TABLE.exists() else ""
    rows = re.findall(r"^// PyTorch ([^\n]+)\n(\{.*?^\},\n)", text, re.MULTILINE | re.DOTALL)
    return {layout: set(releases.split(", ")) for releases, layout in rows}


def write_table(table: dict[str, set[str]]) -> None:
    def numbers(release: str) -> list[int]:
        return [int(part) for part in release.split(".")]

    text = PREAMBLE
    for layout in sorted(table, key=lambda row: max(map(numbers, table[row])), reverse=True):
        text += f"\n// PyTorch {', '.join(sorted(table[layout], key=numbers))}\n{layout}"
    TABLE.write_text(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python that has the release installed")
    parser.add_argument("--check", action="store_true", help="fail if the table lacks the release")
    arguments = parser.parse_args()

    package = find_package(arguments.python)
    release, layout, table = release_of(package), derive(package), read_table()
    if release in table.get(layout, ()):
        print(f"PyTorch {release} is in the table")
        return 0
    if arguments.check:
        print(f"PyTorch {release} is not in the table", file=sys.stderr)
        return 1
    print(f"added PyTorch {release}, which has a {'known' if layout in table else 'new'} layout")
    table.setdefault(layout, set()).add(release)
    write_table(table)
    return 0


if __name__ == "__main__":
    sys.exit(main())
