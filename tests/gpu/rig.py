# SPDX-License-Identifier: MIT
"""A job on the stand-ins, and a host with GPUs and network ports for hangdx to find it on."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import COMMAND_LIMIT_S, HANGDX, Job, wait_until

HERE = Path(__file__).parent
STANDINS = Path(HANGDX).parent / "standins"
RANKS = 4
FAULTY_RANK = 2

needs_standins = pytest.mark.skipif(
    not (STANDINS / "libcuda.so.1").exists(),
    reason="the stand-ins need NVIDIA's headers, which come with PyTorch's CUDA wheels",
)
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for BPF and mounts")

# The kernel log and sysfs of the made-up host replace the real ones, for hangdx alone.
ON_HOST = 'mount --bind "$0/kmsg" /dev/kmsg && mount --bind "$0/class" /sys/class && exec "$@"'


class GpuJob(Job):
    def __init__(self, nccl="libnccl.so.2", timings=None, ranks=RANKS, env=None, prefix=()):
        settings = {"STANDINS": str(STANDINS), "STANDIN_NCCL": str(STANDINS / nccl)}
        if timings:
            settings["CUDA_INJECTION64_PATH"] = str(STANDINS / timings)
        super().__init__([*prefix, sys.executable, HERE / "job.py", ranks], settings | (env or {}))
        self.ranks = ranks
        self.host = {"gpus": [{} for _ in range(ranks)]}
        (self.folder / "kmsg").write_text("6,1,0,-;Linux version 6.1.0\n")
        for rank in range(ranks):
            self.write_class(f"infiniband_verbs/uverbs{rank}/ibdev", f"mlx5_{rank}")
            self.set_port(rank, "state", "4: ACTIVE")

    def __enter__(self):
        try:
            return self.wait_ready(self.ranks)
        except BaseException:
            self.close()
            raise

    def pid_of(self, rank):
        return int(next(self.ready.glob(f"{rank}-*")).name.split("-")[1])

    def hang(self, fault):
        (self.folder / "fault.new").write_text(fault)
        (self.folder / "fault.new").rename(self.folder / "fault")
        wait_until(
            lambda: len(list(self.folder.glob("stuck-*"))) == self.ranks,
            "the fault",
            COMMAND_LIMIT_S,
        )
        return self

    def write_class(self, name, value):
        path = self.folder / "class" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{value}\n")

    def set_port(self, adapter, name, value):
        self.write_class(f"infiniband/mlx5_{adapter}/ports/1/{name}", value)

    def log_xid(self, gpu, text, time_s=None):
        time_us = int(1e6 * (time.monotonic() if time_s is None else time_s))
        with (self.folder / "kmsg").open("a") as log:
            log.write(f"4,2,{time_us},-;NVRM: Xid (PCI:0000:{0x10 + gpu:02x}:00): {text}\n")

    def start(self, command, *args, prefix=()):
        """Start a hangdx command on this job, as on its host."""
        (self.folder / "host.json").write_text(json.dumps(self.host))
        env = os.environ | {
            "PATH": f"{HERE / 'standins'}:{os.environ['PATH']}",
            "STANDIN_HOST": str(self.folder / "host.json"),
        }
        words = ["unshare", "--mount", "sh", "-c", ON_HOST, self.folder, *prefix, HANGDX, command]
        return subprocess.Popen(
            [*map(str, [*words, "--pid", self.pid, *args])],
            env=env,
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, command, *args, expect=0):
        return finish(self.start(command, *args), expect)


def finish(process, expect=0):
    try:
        output, errors = process.communicate(timeout=COMMAND_LIMIT_S)
    finally:
        process.kill()
    assert process.returncode == expect, (process.returncode, output, errors)
    return output
