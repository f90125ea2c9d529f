# SPDX-License-Identifier: MIT
"""A real hung job whose names try to be markup, quotes and terminal escapes."""

import contextlib
import uuid
from pathlib import Path

from harness import ROOT, hangdx, torchrun, wait_until

# With no slash, which would make part of a name a folder.
NAME = "<img src=x onerror=alert(1)>\"'`|;&amp;[a](b)@c\\\x1b[2J\u202eé"
SHOWN = NAME.replace("\x1b", r"\x1b").replace("\u202e", r"\xe2\x80\xae")
HOST = "<img/src=x/onerror=alert(1)>\"'"
CULPRIT = 2
MESH_STALL = ROOT / "tests/corpus/cases/mesh_stall.py"
SOURCE = MESH_STALL.read_text().splitlines()
LINE = SOURCE.index("def await_offload():") + 2


def await_hang(job, patience="0"):
    capture = job.wait_ready(4).folder / "hang.hdx"
    snapshot = ["snapshot", f"--patience={patience}", "--pid", job.pid, "-o", capture]
    wait_until(lambda: hangdx(*snapshot, expect=None).returncode == 3, "the hang")
    return capture


@contextlib.contextmanager
def hung_job():
    """Its `capture` is a file whose verdict is that it hangs."""
    name = f"<!--<script><b>\"'&\\{uuid.uuid4().hex[:6]}"
    script = Path(__file__).with_name("reports") / "hostile_job.py"
    with torchrun(script, env={"FAULTY_RANK": str(CULPRIT), "HOSTILE": NAME}, name=name) as job:
        job.capture = await_hang(job)
        yield job


def export(capture, name, folder, *flags):
    path = folder / f"report.{name}"
    hangdx("show", capture, "--format", name, "-o", path, *flags, expect=3)
    return path
