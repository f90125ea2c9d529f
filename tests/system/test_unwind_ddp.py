# SPDX-License-Identifier: MIT
"""A hung DDP rank of real PyTorch, against the interpreter and eu-stack."""

import json

import pytest
from harness import torchrun
from unwinding import (
    PROGRAMS,
    assert_same_native_frames,
    both_backends,
    dump,
    eu_stack,
    needs_bpf,
    python_frames,
    running_agent,
    wait_asleep,
)


@pytest.fixture(scope="module")
def rank():
    """The PID of the rank that waits in backward(), and the interpreter's account of it."""
    with torchrun(PROGRAMS / "hung_ddp.py", 2, {"PYTHONDONTWRITEBYTECODE": "1"}) as job:
        (account,) = job.wait_ready(2).ready.glob("0-*")
        pid = int(account.name[2:])
        wait_asleep(pid, awake=2)  # Gloo's loop and the store's wake by themselves
        yield pid, json.loads(account.read_text())


@both_backends
def test_every_python_frame_is_found(rank, backend):
    pid, own = rank
    threads = dump(pid, backend)["threads"]
    assert {str(t["tid"]): python_frames(t) for t in threads if python_frames(t)} == own
    names = [frame["function"] for frame in threads[0]["frames"]]
    order = ["c10d::Reducer::finalize_backward", "_engine_run_backward", "train_step", "_start"]
    assert [name for name in names if name in order] == order


@both_backends
def test_every_native_frame_is_found_on_every_thread(rank, backend):
    pid, _ = rank
    # The threads that wake by themselves must be asleep for both readers.
    for attempts_left in reversed(range(5)):
        try:
            return assert_same_native_frames(dump(pid, backend), eu_stack(pid))
        except AssertionError:
            if not attempts_left:
                raise


@needs_bpf
def test_a_repeated_capture_is_unwound_wholly_in_bpf(rank):
    pid, _ = rank
    with running_agent() as (flags, _):
        first, second = (dump(pid, "bpf", *flags)["threads"] for _ in "12")
    assert first[0]["unwound"] == "bpf+host"
    repeated = [new for old, new in zip(first, second) if old["frames"] == new["frames"]]
    assert len(repeated) >= max(3, len(first) - 2) and repeated[0]["tid"] == pid
    assert {thread["unwound"] for thread in repeated} == {"bpf"}
