# SPDX-License-Identifier: MIT
"""Derive the memory layouts of a PyTorch's Flight Recorder and work queues, for hangdx's tables.

The release's own headers are compiled, and nothing of it is run or linked.

To add a release:

    python3 scripts/flight_layout.py PYTHON_WITH_THAT_TORCH
    make test-releases RELEASES=pypi-VERSION

The first command needs g++. It checks the type of each member that hangdx reads, and adds the
offsets to layouts.inc and work_layouts.inc in node/collectives/. The second compares what hangdx
reads from a three-rank Gloo job with the job's own dump.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

TABLES = Path(__file__).resolve().parents[1] / "node" / "collectives"
HEADER = "torch/csrc/distributed/c10d/FlightRecorder.hpp"
NCCL2 = "torch/csrc/distributed/c10d/nccl2"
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
    ("traceback", "traceback_", "std::shared_ptr<Traceback>"),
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
    ("thread", "thread_id_", "std::thread::id"),
    ("retired", "retired_", "bool"),
]
STATUS_MEMBERS = [
    ("enqueued", "lastEnqueuedSeq", "int64_t"),
    ("started", "lastStartedSeq", "int64_t"),
    ("completed", "lastCompletedSeq", "int64_t"),
]
TRACEBACK_MEMBERS = [("frames", "frames_", "std::vector<Frame>")]
# The same for struct work_layout.
GROUP_MEMBERS = [
    ("name", "pg_uid_", "std::string"),
    ("collective_count", "sequence_number_", "uint64_t"),
    ("streams", "workq_.stream_work_queues_", "Streams"),
]
WORK_MEMBERS = [
    ("group", "comm", "Group*"),
    ("issued_ns", "workStartTime", "std::chrono::steady_clock::time_point"),
    ("collective_count", "seq", "uint64_t"),
    ("status", "workStatus", "std::atomic<Status>"),
    ("future", "futureWorkResult", "c10::intrusive_ptr<c10::ivalue::Future>"),
]
OPTIONAL_MEMBERS = {"reset_epoch_"}

PROBE = f"""
#include <{HEADER}>
using Recorder = c10d::FlightRecorder<c10::Event>;
using Entry = Recorder::Entry;
using Status = c10d::ProcessGroupStatus;
using Traceback = torch::CapturedTraceback;
using Frame = Traceback::PyFrame;
using Name = std::tuple<std::string, std::string>;
static_assert(offsetof(Recorder, enabled_) == 0 && offsetof(Recorder, mutex_) == 8);
static_assert(sizeof(std::string) == 32 && sizeof(c10::ScalarType) == 1);
static_assert(sizeof(Frame) == 16 && offsetof(Frame, code) == 0 && offsetof(Frame, lasti) == 8);
static_assert(std::is_same_v<decltype(Frame::lasti), int>);
"""
WORK_PROBE = f"""
#include <{NCCL2}/NCCLCachingAllocatorHook.hpp>
#include <{NCCL2}/ProcessGroupNCCL.hpp>
using Hook = c10d::nccl2::NCCLCachingAllocatorHook;
using Group = c10d::nccl2::ProcessGroupNCCL;
using Work = c10d::nccl2::WorkNCCL::State;
using Status = c10d::nccl2::WorkNCCL::WorkStatus;
using Tracked = c10d::nccl2::WorkNCCL::TrackedWork;
using Streams = std::unordered_map<cudaStream_t, std::queue<Tracked>>;
static_assert(offsetof(Hook, registeredComms_) == sizeof(std::mutex) + sizeof(Streams));
static_assert(std::is_same_v<decltype(Hook::registeredComms_), std::set<Group*>>);
static_assert(sizeof(Tracked) == 32 && offsetof(Tracked, state) == 0);
static_assert(int(Status::NOT_STARTED) == 0 && int(Status::INPROGRESS) == 1);
static_assert(int(Status::COMPLETED) == 2 && int(Status::ERROR) == 4);
"""
SAY = '#define SAY(field, value) asm volatile("\\n#layout " field " %c0" : : "n"(value))'


def find_package(python: str, name: str) -> Path:
    code = f"import importlib.util as u; print(u.find_spec('{name}').submodule_search_locations[0])"
    run = subprocess.run([python, "-c", code], capture_output=True, text=True)
    if run.returncode:
        sys.exit(f"{python} has no {name} package")
    return Path(run.stdout.strip())


def release_of(package: Path) -> str:
    match = re.search(r"__version__ = '(\d+\.\d+)", (package / "version.py").read_text())
    if not match:
        sys.exit(f"{package}/version.py names no release")
    return match[1]


def say_members(owner: str, members: list[tuple[str, str, str]], start: str = "0") -> list[str]:
    lines = []
    for field, member, kind in members:
        lines.append(f"static_assert(std::is_same_v<decltype({owner}::{member}), {kind}>);")
        lines.append(f'SAY("{owner.lower()}.{field}", offsetof({owner}, {member}) - ({start}));')
    return lines


def find_headers(package: Path) -> Path:
    # A wheel has its headers in the package, and conda has them in the environment's prefix.
    folders = [folder / "include" for folder in (package, *package.parents)]
    headers = next((folder for folder in folders if (folder / HEADER).exists()), None)
    if not headers:
        sys.exit(f"{package} comes without {HEADER}")
    return headers


def derive(headers: Path, probe: str, lines: list[str], flags: list[str]) -> str:
    """Compile the probe, and return the initialiser that its lines say."""
    command = [os.environ.get("CXX", "g++"), "-std=c++20", "-w", "-S", "-xc++", "-", "-o", "-"]
    command += [
        "-fno-access-control",
        f"-I{headers}",
        f"-I{headers}/torch/csrc/api/include",
        *flags,
    ]
    source = "\n".join([probe, SAY, "void probe() {", *lines, "}"])
    run = subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True)
    if run.returncode:
        sys.exit("a header is missing, or PyTorch has changed in a way that needs new code")
    fields = re.findall(r"^\s*#layout (\S+) (\d+)$", run.stdout, re.MULTILINE)
    return "{\n" + "".join(f"\t.{field} = {value},\n" for field, value in fields) + "},\n"


def derive_recorder(headers: Path) -> str:
    header = (headers / HEADER).read_text()
    lines = ['SAY("entry_size", sizeof(Entry));']
    # The size of a mutex depends on the CPU, so the recorder's offsets start after its own.
    for owner, members, start in (
        ("Recorder", RECORDER_MEMBERS, "8 + sizeof(std::mutex)"),
        ("Entry", ENTRY_MEMBERS, "0"),
        ("Status", STATUS_MEMBERS, "0"),
        ("Traceback", TRACEBACK_MEMBERS, "0"),
    ):
        present = [row for row in members if row[1] not in OPTIONAL_MEMBERS or row[1] in header]
        lines += say_members(owner, present, start)
    return derive(headers, PROBE, lines, [])


def has_work_queues(package: Path, headers: Path) -> bool:
    header = headers / NCCL2 / "WorkNCCL.hpp"
    has_cuda = (package / "lib" / "libtorch_cuda.so").exists()
    return has_cuda and header.exists() and "TrackedWork" in header.read_text()


def derive_work_queues(python: str, headers: Path) -> str:
    flags = ["-DUSE_C10D_NCCL", "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"]
    flags += [f"-I{folder}" for folder in find_package(python, "nvidia").glob("*/include")]
    # Of the wheels that PyTorch needs, only Triton's has the folder crt/.
    flags += ["-idirafter", f"{find_package(python, 'triton')}/backends/nvidia/include"]
    lines = say_members("Group", GROUP_MEMBERS) + say_members("Work", WORK_MEMBERS)
    return derive(headers, WORK_PROBE, lines, flags)


def read_table(path: Path) -> dict[str, set[str]]:
    """Map each layout to the releases that have it."""
    text = path.read_text() if path.exists() else ""
    rows = re.findall(r"^// PyTorch ([^\n]+)\n(\{.*?^\},\n)", text, re.MULTILINE | re.DOTALL)
    return {layout: set(releases.split(", ")) for releases, layout in rows}


def write_table(path: Path, table: dict[str, set[str]]) -> None:
    def numbers(release: str) -> list[int]:
        return [int(part) for part in release.split(".")]

    text = PREAMBLE
    for layout in sorted(table, key=lambda row: max(map(numbers, table[row])), reverse=True):
        text += f"\n// PyTorch {', '.join(sorted(table[layout], key=numbers))}\n{layout}"
    path.write_text(text)


def enter(path: Path, release: str, layout: str, only_check: bool) -> bool:
    """Return whether the table has the release now."""
    table = read_table(path)
    if release in table.get(layout, ()):
        print(f"PyTorch {release} is in {path.name}")
        return True
    if only_check:
        print(f"PyTorch {release} is not in {path.name}", file=sys.stderr)
        return False
    kind = "known" if layout in table else "new"
    print(f"added PyTorch {release} to {path.name}, with a {kind} layout")
    table.setdefault(layout, set()).add(release)
    write_table(path, table)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python that has the release installed")
    parser.add_argument("--check", action="store_true", help="fail if a table lacks the release")
    arguments = parser.parse_args()

    package = find_package(arguments.python, "torch")
    release, headers = release_of(package), find_headers(package)
    layouts = {"layouts.inc": derive_recorder(headers)}
    if has_work_queues(package, headers):
        layouts["work_layouts.inc"] = derive_work_queues(arguments.python, headers)
    found = [enter(TABLES / name, release, row, arguments.check) for name, row in layouts.items()]
    return int(not all(found))


if __name__ == "__main__":
    sys.exit(main())
