# SPDX-License-Identifier: MIT
"""The GPU probes on an older kernel, which takes one link for each, and on either CPU."""

import pytest
from harness import hangdx_json
from rig import GpuJob
from simulated import needs_device
from unwinding import needs_bpf


@needs_bpf
@needs_device
@pytest.mark.parametrize("timings", ["libparcagpucupti.so", "old/libparcagpucupti.so"])
def test_gpu_calls_and_kernels_are_traced(timings):
    with GpuJob(timings=timings, ranks=1) as job:
        report = hangdx_json("gpu", "--pid", job.pid, "-d", "30s", "-e", "all", timeout=300)
    rows = {row["name"]: row for row in report["gpu"]["calls"] + report["gpu"]["kernels"]}

    def details(name):
        return {site["details"] for site in rows[name]["sites"]}

    assert details("ncclAllReduce") == {"Float[1024]"}
    assert details("cuLaunchKernel") == {"grid 80x2x1 block 256x1x1"}
    assert any(call["sequence"] for call in report["gpu"]["ranks"][0]["latest_calls"])
    for name in ["cuLaunchKernel", "demo::gemm<float, 128>"]:
        frames = [frame for site in rows[name]["sites"] for frame in site["frames"]]
        assert rows[name]["total_ns"] and "forward" in [frame["function"] for frame in frames]
