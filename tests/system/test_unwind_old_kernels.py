# SPDX-License-Identifier: MIT
"""Kernels that cannot run the BPF unwinder, and gVisor. `make test-kernels` boots a real one."""

import json
import os
import subprocess
import sys

import pytest
from harness import COMMAND_LIMIT_S, HANGDX, Job, unpacked_program, wait_until
from unwinding import (
    PROGRAMS,
    dump,
    functions,
    needs_root,
    started,
    status_of,
    why_no_bpf,
    why_no_small_bpf,
)

STATES = PROGRAMS / "python_states.py"
RANK = {"RANK": "0", "WORLD_SIZE": "1"}
HIDE_BTF = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel && exec "$@"', "sh"]


def output_of(*command):
    words = list(map(str, command))
    run = subprocess.run(words, capture_output=True, text=True, timeout=COMMAND_LIMIT_S)
    assert run.stdout, run.stderr
    return run.stdout


def only_thread(process):
    if "perf_event_paranoid" in str(process["not_seen"]):
        pytest.skip("this host allows no perf samples")
    (thread,) = process["threads"]
    assert thread["backend"] == "proc"
    return thread


def read_without_bpf(pid):
    return only_thread(dump(pid, "proc"))


def read_without_unwinder(pid):
    """With default flags, on a kernel that is too old or that shows no BTF."""
    prefix = [] if why_no_bpf() else HIDE_BTF
    report = json.loads(output_of(*prefix, HANGDX, "dump", "--pid", pid, "--json"))
    return only_thread(report["processes"][0])


def read_whole_in(function, read, pid):
    """The first reading that is inside `function` has to be whole, and must not stop the thread."""

    def inside():
        sleeps = status_of(pid)["voluntary_ctxt_switches"]
        thread = read(pid)
        return function in " ".join(functions(thread)) and (thread, sleeps)

    thread, sleeps = wait_until(inside, function)
    assert thread["complete"], thread["incomplete"]
    assert status_of(pid)["voluntary_ctxt_switches"] == sleeps
    assert functions(thread)[-1] == "_start"
    return thread


@pytest.mark.parametrize("shape", [["300"], ["3", "large"]], ids=["many_frames", "large_frame"])
def test_a_spinner_is_whole_though_its_stack_is_deeper_than_a_sample(states, shape):
    with started(states, "deep_spinner", *shape, awake=1) as job:
        thread = read_whole_in("say_and_spin", read_without_bpf, job.pid)
    assert functions(thread).count("descend") == int(shape[0]) + 1


def test_the_halves_of_two_deep_stacks_are_never_joined(states):
    with started(states, "deep_in_turns", awake=1) as job:
        threads = [read_without_bpf(job.pid) for _ in range(12)]
    assert any("descend" in functions(thread) for thread in threads)
    for thread in threads:
        names = set(functions(thread))
        assert not {"left_leaf", "right"} <= names and not {"right_leaf", "left"} <= names
        assert "deep_in_turns" in names or not thread["complete"]


@pytest.mark.parametrize(("state", "depth"), [("in_one_call", 0), ("in_one_deep_call", 301)])
def test_a_rank_that_spins_in_one_call_has_a_whole_mixed_stack(state, depth):
    with started(sys.executable, STATES, state, awake=1) as job:
        thread = read_whole_in("pthread_spin_lock", read_without_unwinder, job.pid)
    assert functions(thread, "python") == ["in_one_call", *[state] * depth, "<module>"]
    names = [frame["function"] for frame in thread["frames"]]
    assert names.index("ffi_call") < names.index("in_one_call") < names.index("Py_RunMain")


def test_a_preempted_spinner_is_waited_for():
    """Beside another spinner, one with the lowest priority gets a turn a few times a second."""
    spin = ["taskset", "-c", min(os.sched_getaffinity(0)), sys.executable, STATES]
    with (
        started(*spin, "in_one_deep_call", awake=1) as job,
        started(*spin, "in_one_call", awake=1),
    ):
        read_whole_in("pthread_spin_lock", read_without_unwinder, job.pid)
        os.setpriority(os.PRIO_PROCESS, job.pid, 19)
        thread = wait_until(
            lambda: (found := read_without_unwinder(job.pid))["complete"] and found, "a turn", 60
        )
    assert functions(thread, "python").count("in_one_deep_call") == 301
    assert "pthread_spin_lock" in functions(thread)


def test_a_thread_that_leaves_its_python_instruction_and_comes_back_is_marked():
    with started(sys.executable, STATES, "mostly_in_one_call", awake=1) as job:
        reasons = [read_without_bpf(job.pid)["incomplete"] for _ in range(8)]
    # On a busy host it may really get no further during a reading.
    assert sum(map(bool, reasons)) >= 6 and any("a moment after" in text for text in reasons)


@pytest.mark.skipif(bool(why_no_small_bpf()), reason=why_no_small_bpf())
def test_with_privileges_a_thread_that_runs_python_code_is_read_in_one_instant():
    """A sample that falls into the making of a frame is marked, as it is with the unwinder."""
    with started(sys.executable, STATES, "in_two_calls", awake=1) as job:
        threads = [read_without_unwinder(job.pid) for _ in range(8)]
    assert not any("a moment after" in thread["incomplete"] for thread in threads)
    whole = [thread for thread in threads if thread["complete"]]
    assert whole
    for thread in whole:
        native, python = functions(thread), functions(thread, "python")
        assert python[-2:] == ["in_two_calls", "<module>"]
        assert "builtin_sum" not in native or python[0] == "adding"
        assert "min_max" not in native or python[0] == "comparing"


@pytest.mark.parametrize(
    "command", [["dump"], ["snapshot", "-d", "1s", "--json"]], ids=lambda c: c[0]
)
def test_no_system_call_that_is_newer_than_linux_4_18_is_needed(states, command):
    with started(sys.executable, STATES, "in_rare_operator", env=RANK) as job:
        report = output_of(states, "without_new_calls", HANGDX, *command, "--pid", job.pid)
    assert "__imatmul__" in report and "time.sleep(1000)" in report  # the source is opened too
    assert "not implemented" not in report


IN_GVISOR = """
export READY_DIR=$(mktemp -d)
RANK=0 WORLD_SIZE=1 "$2" "$3" in_rare_operator &
until [ -e "$READY_DIR/$!" ]; do sleep 0.1; done
"$1" dump --pid $! --json | tr -d '\\n'; echo
"$1" dump --pid $! --json --ptrace | tr -d '\\n'; echo
"$1" snapshot --pid $! -d 1s --json | tr -d '\\n'
"""


WATCHED_IN_GVISOR = """
export READY_DIR=$(mktemp -d) WORLD_SIZE=2 MASTER_ADDR=localhost MASTER_PORT=1
for rank in 0 1; do
    RANK=$rank "$2" "$3" in_rare_operator &
    until [ -e "$READY_DIR/$!" ]; do sleep 0.1; done
done
"$1" jobs --json | tr -d '\\n'; echo
"$1" watch --pid $$ --state-dir "$READY_DIR/state" > "$READY_DIR/log" 2>&1 &
until head -n 1 "$READY_DIR/log" 2> /dev/null | grep .; do sleep 0.1; done
"""


def run_in_gvisor(script, tmp_path):
    runsc = unpacked_program("runsc", "runsc") or pytest.skip("runsc is not installed")
    sandbox = [runsc, "--root", tmp_path, "--network=none", "do"]
    if subprocess.run([*sandbox, "true"], capture_output=True).returncode:
        pytest.skip("gVisor cannot start here")
    command = [*sandbox, "sh", "-c", script, "sh", HANGDX, sys.executable, STATES]
    with Job(command, {"TMPDIR": "/tmp"}) as job:
        job.process.wait(COMMAND_LIMIT_S)
        return job.log.read_text().splitlines()


@needs_root
def test_under_gvisor_the_ranks_are_one_job_which_can_be_watched(tmp_path):
    listing, watching = run_in_gvisor(WATCHED_IN_GVISOR, tmp_path)
    assert [job["ranks"] for job in json.loads(listing)["jobs"]] == ["0-1"]
    assert "watching job" in watching and "of 2 ranks" in watching


@needs_root
def test_under_gvisor_python_frames_are_read_and_said_to_lack_native_ones(tmp_path):
    dumped, traced, snapshot = run_in_gvisor(IN_GVISOR, tmp_path)
    (process,) = json.loads(dumped)["processes"]
    (thread,) = process["threads"]
    assert functions(thread, "python") == ["__imatmul__", "in_rare_operator", "<module>"]
    assert not functions(thread) and "no native frames" in thread["incomplete"]
    assert "gVisor" in str(process["not_seen"])
    (thread,) = json.loads(traced)["processes"][0]["threads"]
    assert thread["complete"] and functions(thread)[-1] == "_start"
    assert "__imatmul__" in snapshot and "gVisor" in snapshot
