# SPDX-License-Identifier: MIT
"""Run a job on the simulated device, which `make device` builds and device/README.md describes."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import HANGDX

DEVICE = Path(HANGDX).parent / "device"
REAL = DEVICE / "real"
NCCL = DEVICE / "nvidia/nccl/lib/libnccl.so.2"
CUPTI = DEVICE / "nvidia/cu13/lib/libcupti.so.13"

needs_device = pytest.mark.skipif(
    not (DEVICE / "env").exists(),
    reason="the simulated device needs NVIDIA's headers, which come with PyTorch's CUDA wheels",
)


def environment(spin=False, nvlink=False):
    """The variables that put a job on the device. This process's PYTHONPATH is kept.

    With `spin`, waits spin as real ones do. With `nvlink`, NCCL uses no network, and so no proxy.
    """
    script = '. "$0" && printf "%s\\n" "$LD_PRELOAD" "$PYTHONPATH"'
    preload, path = subprocess.check_output(
        ["sh", "-c", script, DEVICE / "env"], text=True
    ).splitlines()
    switches = {"SIM_SPIN": spin, "SIM_NVLINK": nvlink}
    return {"LD_PRELOAD": preload, "PYTHONPATH": path} | {
        name: "1" for name, is_on in switches.items() if is_on
    }


def real_environment(stripped=False):
    """The variables that give a job NCCL's real host code, which `make real-nccl` builds."""
    script = (REAL / "stripped" if stripped else REAL) / "env"
    listed = subprocess.check_output(["sh", "-c", '. "$0" && env -0', script], text=True)
    variables = dict(entry.split("=", 1) for entry in listed.split("\0") if entry)
    names = re.findall(r"^export (\w+)=", script.read_text(), re.MULTILINE)
    return {name: variables[name] for name in names}
