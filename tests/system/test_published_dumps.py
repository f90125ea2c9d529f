# SPDX-License-Identifier: MIT
"""Flight Recorder dumps of real 16-rank GPU jobs, recorded and labelled by NVIDIA.

They are tests/attribution/unit/fr_traces of NVIDIA/nvidia-resiliency-ext, at commit d8686d9.
"""

import os
from pathlib import Path

import pytest
from harness import hangdx_json


@pytest.mark.parametrize(
    ("name", "injected", "cause"),
    [("gpu_error_1st", [12, 14], "fell_behind"), ("lock_gil_1st", [9, 14], "never_entered")],
)
def test_exactly_the_injected_ranks_are_blamed(name, injected, cause):
    if not os.environ.get("FR_TRACES"):
        pytest.skip("set FR_TRACES to a copy of nvidia-resiliency-ext's fr_traces folder")
    verdict = hangdx_json("show", Path(os.environ["FR_TRACES"]) / name, expect=3)["verdict"]
    assert (verdict["culprits"], verdict["cause"]) == (injected, cause)
