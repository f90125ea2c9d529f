# SPDX-License-Identifier: MIT
"""Usage: growth.py ENLARGE [WORD]

Give hangdx each kind of input at a large size and at ten times that, and compare its CPU time and
peak memory. For the ratio, what a tiny input costs is taken off both, so that starting up hides no
growth.

Each figure is the least of three runs of the whole command. Linear growth gives a ratio of 10, and
quadratic growth 100. `make bench-growth INPUT=dumps` picks some inputs.
"""

import hashlib
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import HANGDX, ROOT

ENLARGE, WORD = sys.argv[1], "".join(sys.argv[2:])
RUNS = 3
TINY = 8
TIMEOUT_LINE = (
    "[rank{0}]:[E ProcessGroupNCCL.cpp:616] [Rank {0}] Watchdog caught collective operation "
    "timeout: WorkNCCL(SeqNum=48, OpType=ALLREDUCE, NumelIn=4, NumelOut=4, Timeout(ms)=600000) ran "
    "for 600010 milliseconds before timing out."
)

# Each of these writes its input into a folder. It returns the command's arguments, and words that
# the command prints only once it has read the whole input.


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def host_file(folder, hosts):
    """Once the list has been read it is refused as too long for ssh, so no host is contacted."""
    names = (f"gpu{host * 7919 % hosts} slots=8" for host in range(hosts))
    path = write_lines(folder / "hosts", names)
    via = ["--via=ssh", "--via-option=-oProxyCommand=false", "--hosts=spare[0-2048]"]
    return ["snapshot", *via, "--hostfile", path], "at most 2048"


def rank_map(folder, ranks):
    lines = (f"{rank} absent{rank // 8} {1000 + rank % 8}" for rank in range(ranks))
    return ["snapshot", "--rank-map", write_lines(folder / "map", lines)], "no agent runs on"


def key_list(folder, keys):
    """The coordinator reads its keys, and then finds that it cannot listen."""
    lines = (f"agent {hashlib.sha256(b'%d' % key).hexdigest()}  # gpu{key}" for key in range(keys))
    write_lines(folder / "allowed-keys", lines).chmod(0o600)
    return ["coordinator", "--state-dir", folder, f"--listen=ipc://{folder}/absent/s"], "absent/s"


def log_of_ranks(folder, ranks):
    lines = (TIMEOUT_LINE.format(rank) for rank in range(ranks) if rank != 5)
    return ["show", write_lines(folder / "log", lines)], f"{ranks - 1} of at least"


def log_of_steps(folder, steps):
    lines = [f"[rank{step % 8}]: step {step}, loss 2.71828, 412 ms" for step in range(steps)]
    return ["show", write_lines(folder / "log", [*lines, TIMEOUT_LINE.format(7)])], "1 of at least"


def entry(number, group, is_done):
    return {
        "record_id": number,
        "pg_id": int(group != "0"),
        "process_group": (group, "default_pg" if group == "0" else "tp"),
        "collective_seq_id": number // 2 + 1,
        "p2p_seq_id": 0,
        "profiling_name": "nccl:all_reduce",
        "time_created_ns": 10**18 + number * 10**6,
        "input_sizes": [[4096, 1024]],
        "input_dtypes": ["Float"],
        "state": "completed" if is_done else "scheduled",
        "retired": is_done,
        "timeout_ms": 600000,
        "is_p2p": False,
        "frames": [{"name": f"step{depth}", "filename": "a.py", "line": 8} for depth in range(3)],
    }


def dumps(folder, ranks, entries, encode):
    """Each rank is in the world and in a group of 8. Rank 5 has not entered the last operation."""
    for rank in range(ranks):
        first, tp = rank - rank % 8, str(1 + rank // 8)
        groups = {
            # Listing the world in each file would make the input grow with the square of the ranks.
            "0": {"name": "0", "desc": "default_pg", "ranks": "[]"},
            tp: {"name": tp, "desc": "tp", "ranks": str(list(range(first, first + 8)))},
        }
        issued = [entry(n, "0" if n % 2 else tp, n < entries - 1) for n in range(entries)]
        dump = {"version": "2.10", "pg_config": groups, "entries": issued[: entries - (rank == 5)]}
        (folder / f"trace_{rank}").write_bytes(encode(dump))
    return ["show", folder], f"{ranks} of {ranks} ranks"


def dumps_of_ranks(folder, ranks):
    return dumps(folder, ranks, 8, pickle.dumps)


def long_pickles(folder, entries):
    return dumps(folder, 8, entries, pickle.dumps)


def long_json(folder, entries):
    return dumps(folder, 8, entries, lambda dump: json.dumps(dump).encode())


def capture(folder, ranks):
    real = ROOT / "tests/corpus/captures/mesh_stall.2-of-4.hdx"
    subprocess.run([ENLARGE, real, str(ranks), "5", "gpu", folder / "large.hdx"], check=True)
    return ["show", folder / "large.hdx"], f"{ranks} of {ranks} ranks"


CASES = [
    ("host file", "hosts", 6000, host_file),
    ("rank map", "ranks", 16384, rank_map),
    ("key list", "keys", 13000, key_list),
    ("log", "ranks", 16384, log_of_ranks),
    ("log", "lines", 200000, log_of_steps),
    ("dumps", "files", 1024, dumps_of_ranks),
    ("8 pickled dumps", "entries", 2000, long_pickles),
    ("8 JSON dumps", "entries", 500, long_json),
    ("capture", "ranks", 8192, capture),
]


def run_once(arguments, proof):
    """GNU time gives the peak, since a child of this Python would start from this Python's."""
    command = ["/usr/bin/time", "--quiet", "--format=%M", HANGDX, *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    assert proof in output, output
    return usage.ru_utime + usage.ru_stime, int(output.split()[-1]) / 1024


def cost(make, size):
    """The least seconds and MiB of several runs."""
    with tempfile.TemporaryDirectory(prefix="hangdx-growth-") as folder:
        arguments, proof = make(Path(folder), size)
        return [min(values) for values in zip(*(run_once(arguments, proof) for _ in range(RUNS)))]


def compare(tiny, usual, tenfold, unit, least):
    """Less than `least` above the tiny input's cost is too little to divide by."""
    growth = f"{(tenfold - tiny) / (usual - tiny):4.1f}x" if usual - tiny > least else "    -"
    return f"{usual:7.2f} to {tenfold:7.2f} {unit} {growth}"


for name, unit, size, make in CASES:
    if WORD in name:
        cpu, memory = zip(*(cost(make, count) for count in (TINY, size, 10 * size)))
        print(f"{name:16} {size:7,} {unit:8}", compare(*cpu, "s", 0.002), end="")
        print(compare(*memory, "MiB", 0.5), flush=True)
