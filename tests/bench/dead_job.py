# SPDX-License-Identifier: MIT
"""Time `hangdx show` on a 2 GB log of 4,096 ranks, beside `grep -c Timeout`.

Every rank logs its steps, under srun's labels, with progress bars and NCCL's messages between. Then
all ranks but one time out, each with its C++ stack. The log is in the page cache, the runs of the
two programs take turns, and each figure is the least of five.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RANKS = 4096
CULPRIT = 1234
LOG_BYTES = 2 * 10**9
RUNS = 5
TARGET_RATIO = 3
TARGET_MB = 200
STEP = (
    "{rank:4}: [2026-12-30 11:{minute:02}:07,412] [INFO] [trainer.py:311:log] rank={rank} "
    "step={step} loss=2.{step:04} grad_norm=0.8312 lr=2.9e-04 tokens_per_s=10422.5 mem_gb=61.2\n"
)
BAR = "\r   0:  41%|████      | {step}/9000 [4:11:02<6:02:11,  4.09s/it, loss=2.31]"
NCCL = (
    "{rank:4}: gpu-{host}:{pid}:{pid} [{local}] NCCL INFO AllReduce: opCount {step:x} sendbuff "
    "0x7f3a40000000 recvbuff 0x7f3a40000000 count 6553600 datatype 7 op 0 root 0 comm 0x55d0c8a1 "
    "[nranks=4096] stream 0x55d0c7b2\n"
)
PREFIX = "{rank:4}: [rank{rank}]:[E1230 12:10:39.757374983 ProcessGroupNCCL.cpp:741] "
GROUP = PREFIX + "[PG ID 0 PG GUID 0(default_pg) Rank {rank}] "
TIMEOUT = (
    PREFIX + "[Rank {rank}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9125, "
    "OpType=ALLREDUCE, NumelIn=6553600, NumelOut=6553600, Timeout(ms)=600000) ran for 600027 "
    "milliseconds before timing out.\n" + GROUP + " failure detected by watchdog at work sequence "
    "id: 9125 PG status: last enqueued work: 9127, last completed work: 9124\n"
) + 8 * (
    "{rank:4}: frame #1: c10d::ProcessGroupNCCL::Watchdog::runLoop() + 0x1f2 (0x7f3b1c2e41a2 in "
    "/opt/env/lib/python3.12/site-packages/torch/lib/libtorch_cuda.so)\n"
)
NOTICE = (
    GROUP + "Received a dump signal due to a collective timeout from  rank 0 and we will try our "
    "best to dump the debug info. Last enqueued NCCL work: 9124, last completed NCCL work: 9124.\n"
)


def step_text(step):
    return "".join(
        STEP.format(rank=rank, step=step, minute=step % 60)
        + (BAR.format(step=step) + "\n" if rank % 64 == 0 else "")
        + (
            NCCL.format(rank=rank, step=step, host=rank // 8, pid=4100 + rank % 8, local=rank % 8)
            if rank % 4 == step % 4
            else ""
        )
        for rank in range(RANKS)
    ).encode()


def write_log(path):
    steps = [step_text(step) for step in range(1000, 1032)]
    with path.open("wb") as log:
        while log.tell() < LOG_BYTES:
            log.writelines(steps)
        for rank in range(RANKS):
            log.write((NOTICE if rank == CULPRIT else TIMEOUT).format(rank=rank).encode())
        log.flush()
        os.fsync(log.fileno())


def measure(*command):
    """Return its seconds, its peak memory in MB, and what it printed."""
    start = time.monotonic()
    timed = ["/usr/bin/time", "--quiet", "--format=%M", *command]
    run = subprocess.run(timed, capture_output=True, text=True, check=False)
    return time.monotonic() - start, int(run.stderr.split()[-1]) / 1000, run.stdout


def main():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        log = Path(folder) / "slurm-81234.out"
        write_log(log)
        commands = ["grep", "-c", "Timeout", log], [os.environ["HANGDX"], "show", log]
        runs = [[measure(*command) for command in commands] for _ in range(RUNS)]
    (grep_s, _, _), (own_s, own_mb, report) = map(min, zip(*runs, strict=True))
    if f"CULPRIT  rank {CULPRIT}" not in report:
        sys.exit(f"the verdict is not right:\n{report}")
    print(
        f"grep {grep_s:.2f} s, hangdx {own_s:.2f} s: {own_s / grep_s:.1f} times "
        f"(at most {TARGET_RATIO}); {own_mb:.0f} MB (at most {TARGET_MB})"
    )
    return int(own_s > TARGET_RATIO * grep_s or own_mb > TARGET_MB)


if __name__ == "__main__":
    sys.exit(main())
