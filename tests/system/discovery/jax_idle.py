# SPDX-License-Identifier: MIT
"""A process that joins a JAX cluster described by its variables, and then waits."""

import os
import runpy
from pathlib import Path

import jax

jax.distributed.initialize(
    num_processes=int(os.environ["JAX_NUM_PROCESSES"]),
    process_id=int(os.environ["JAX_PROCESS_ID"]),
    cluster_detection_method="deactivate",
)
runpy.run_path(Path(__file__).with_name("idle.py"))
