# SPDX-License-Identifier: MIT
"""What threads wait for, and who has it, on real threads in real system calls."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import Job
from samples import PROGRAMS, sampler

SETTLE_LIMIT_S = 30
KINDS = "none sleep futex gil mutex file_lock thread child file pipe socket poll page_fault"
NOTHING = {"kind": "none", "verb": "", "object": "", "holder_pid": 0, "holder_tid": 0, "timed": 0}
COMMAND = [sys.executable, PROGRAMS / "waiting_threads.py"]


def waits_of(sample):
    found = {}
    for thread in sample["threads"]:
        wait = thread["activity"]["wait"]
        found[thread["tid"]] = {key: wait[key] for key in NOTHING}
        found[thread["tid"]]["kind"] = KINDS.split()[wait["kind"]]
    return found


def assert_settles(job, pid, expected):
    """A thread says that it is ready a little before it blocks, so look until all of them have."""
    deadline = time.monotonic() + SETTLE_LIMIT_S
    wanted = {name: NOTHING | thread["wait"] for name, thread in expected.items()}
    with sampler() as sample:
        while True:
            waits = waits_of(sample(pid, job.pids()))
            found = {name: waits[thread["tid"]] for name, thread in expected.items()}
            if found == wanted or time.monotonic() > deadline:
                break
    assert found == wanted


def expectations(job):
    return json.loads((job.wait_ready().folder / "expected.json").read_text())


def test_each_kind_of_wait_is_named_with_its_holder():
    with Job(COMMAND) as job:
        assert_settles(job, job.pid, expectations(job))


def test_stopped_threads_wait_for_nothing_and_continued_ones_wait_again():
    with Job(COMMAND) as job:
        expected = expectations(job)
        assert_settles(job, job.pid, expected)
        os.kill(job.pid, signal.SIGSTOP)
        # A stop cuts a long write short, and does not reach a thread that waits for a page.
        for name in ("pipe_write", "page_fault"):
            expected.pop(name, None)
        stopped = {name: thread | {"wait": {}} for name, thread in expected.items()}
        assert_settles(job, job.pid, stopped)
        os.kill(job.pid, signal.SIGCONT)
        assert_settles(job, job.pid, expected)


def outer_ids(pids):
    """Map the IDs that threads have inside their PID namespace to ours."""
    found = {0: 0}
    for pid in pids:
        for status in Path(f"/proc/{pid}/task").glob("*/status"):
            ids = status.read_text().split("NSpid:")[1].splitlines()[0].split()
            found[int(ids[-1])] = int(ids[0])
    return found


def test_holders_in_a_container_are_named_by_the_ids_that_the_agent_sees():
    unshare = ["unshare", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make a PID namespace")
    with Job([*unshare, *COMMAND]) as job:
        expected = expectations(job)
        outer = outer_ids(set(job.pids()) - {job.pid})
        expected["shared_mutex"]["wait"] = {"kind": "mutex"}
        for thread in expected.values():
            thread["tid"] = outer[thread["tid"]]
            for key in ("holder_pid", "holder_tid"):
                thread["wait"][key] = outer[thread["wait"].get(key, 0)]
        assert_settles(job, outer[1], expected)
