# SPDX-License-Identifier: MIT
"""Python frames, names, variables and the GIL, on every CPython that is installed."""

import json
import re
import subprocess
import sys

import pytest
from harness import ROOT, Job, wait_until
from unwinding import (
    PROGRAMS,
    both_backends,
    dump,
    frames_of,
    functions,
    minor_of,
    python_frames,
    pythons,
    started,
    threads_by_name,
    wait_asleep,
    why_no_bpf,
)

TABLE = ROOT / "node/python/layout_table.c"
MINORS = set(map(int, re.findall(r"\.minor = (\d+)", TABLE.read_text())))
KNOWN = {label: path for label, path in pythons().items() if minor_of(label) in MINORS}
OLD = [path for label, path in pythons().items() if minor_of(label) in (7, 8)]
EVALUATOR = "_PyEval_EvalFrameDefault"
STATES = PROGRAMS / "python_states.py"


@pytest.fixture(scope="module", params=KNOWN.values(), ids=KNOWN)
def python(request):
    return request.param


@pytest.fixture(scope="module")
def shapes(python):
    """The interpreter's own account of python_shapes.py, and that of each backend."""
    with started(python, "-B", PROGRAMS / "python_shapes.py") as job:
        backends = ["proc"] if why_no_bpf() else ["proc", "bpf"]
        dumps = {backend: threads_by_name(dump(job.pid, backend)) for backend in backends}
        return dumps | {"own": json.loads((job.ready / "frames").read_text())}


@both_backends
def test_frames_are_those_of_the_interpreters_own_traceback(shapes, backend):
    threads = shapes[backend].values()
    assert {str(thread["tid"]): python_frames(thread) for thread in threads} == shapes["own"]
    assert [t["incomplete"] for t in threads if not t["complete"]] == []
    assert {thread["backend"] for thread in threads} == {backend}


@both_backends
def test_threads_have_their_python_names(shapes, backend):
    assert {"MainThread", "generator", "sübclass ✓"} <= set(shapes[backend])


@both_backends
def test_python_and_c_alternate_300_times(shapes, backend):
    frames = [f for f in shapes[backend]["alternating"]["frames"] if not f.get("inlined")]
    places = [i for i, frame in enumerate(frames) if frame["function"] == "alternating"]
    assert len(places) == 301
    for inner, outer in zip(places, places[1:]):
        assert frames[inner + 1]["function"] == EVALUATOR
        assert outer - inner > 2  # map() and next() lie between them
        assert {frame["kind"] for frame in frames[inner + 1 : outer]} == {"native"}


@both_backends
def test_each_run_of_python_frames_sits_on_its_evaluator(shapes, backend):
    for thread in shapes[backend].values():
        frames = thread["frames"]
        for frame, caller in zip(frames, frames[1:]):
            if frame["kind"] == "python":
                assert caller["kind"] == "python" or caller["function"] == EVALUATOR
        assert frames[-1]["kind"] == "native"


@both_backends
def test_only_numbers_are_kept_of_variables(shapes, backend):
    thread = shapes[backend]["numbers"]
    found = {
        (thread["frames"][v["frame"]]["function"], v["name"], v["value"], v["global"])
        for v in thread["variables"]
    }
    assert found == {
        ("inner", "shared", 7.5, False),
        ("numbers", "shared", 7.5, False),
        ("numbers", "peer", 3, False),
        ("numbers", "large", 2**62, False),
        ("numbers", "negative", -5, False),
        ("numbers", "zero", 0, False),
        ("park", "step", 41, True),
        ("inner", "rate", 0.125, True),
    }


@both_backends
def test_the_gil_has_a_holder_and_waiters(python, backend):
    with Job([python, STATES, "held_gil"], {"PYTHON_GIL": "1"}) as job:
        job.wait_ready()
        wait_asleep(job.pid, awake=1)  # a waiter wakes every 5 ms

        def caught():
            threads = threads_by_name(dump(job.pid, backend))
            return threads["waiter"]["wait"]["kind"] == "gil" and threads

        threads = wait_until(caught, "the waiter to want the GIL", 20)
    assert [name for name, thread in threads.items() if thread["holds_gil"]] == ["MainThread"]
    assert threads["waiter"]["wait"]["holder_tid"] == job.pid
    assert threads["sleeper"]["wait"]["kind"] != "gil"
    holder = threads["MainThread"]
    assert functions(holder, "python") == ["held_gil", "<module>"]
    # libffi's frame pointer is an argument, which only BPF can see.
    if backend == "bpf" or holder["complete"]:
        assert holder["complete"] and "libffi" in str(holder["frames"])
    else:
        assert "register" in holder["incomplete"]


def test_a_child_that_a_thread_forked_has_frames(python):
    with started(python, STATES, "forked") as job:
        (child,) = (int(entry.name) for entry in job.ready.iterdir())
        wait_asleep(child)
        (thread,) = dump(child, "auto")["threads"]
    assert functions(thread, "python")[:2] == ["child", "run"]


@both_backends
def test_a_spinning_thread_has_its_python_frames(backend):
    with started(sys.executable, STATES, "spinning", awake=1) as job:
        expected = ["count", "<lambda>", "spinning", "<module>"]
        wait_until(
            lambda: "count" in functions(dump(job.pid, backend)["threads"][0], "python"), "it"
        )
        for _ in range(5):
            (thread,) = dump(job.pid, backend)["threads"]
            assert functions(thread, "python") == expected
            assert thread["holds_gil"]
            assert thread["complete"] or (
                backend == "proc" and re.search("perf|moment", thread["incomplete"])
            )


def test_a_stripped_interpreter_has_frames_placed_in_the_cold_part_of_its_evaluator(tmp_path):
    python = KNOWN.get("conda-3.9") or pytest.skip("needs the 3.9 of `make test-pythons`")
    subprocess.run(["strip", "-o", tmp_path / "python", python], check=True)
    home = {"PYTHONHOME": python.removesuffix("/bin/python")}
    with started(tmp_path / "python", STATES, "in_rare_operator", env=home) as job:
        (thread,) = dump(job.pid, "auto")["threads"]
    names = [frame["function"] for frame in thread["frames"]]
    assert thread["complete"], thread["incomplete"]
    for name in ["__imatmul__", "in_rare_operator", "<module>"]:
        assert names[names.index(name) + 1] == EVALUATOR
    assert names.index("in_rare_operator") < names.index("<module>") < names.index("Py_RunMain")


@both_backends
@pytest.mark.parametrize("link", ["circle", "unmapped", "junk"])
def test_a_broken_chain_of_frames_is_marked_and_not_followed(backend, link):
    with started(sys.executable, STATES, "broken_chain", link) as job:
        thread = threads_by_name(dump(job.pid, backend))["outer"]
    assert functions(thread, "python") == ["inner", "outer"]
    assert not thread["complete"] and "chain of Python frames breaks" in thread["incomplete"]


@pytest.mark.skipif(not OLD, reason="no CPython older than 3.9 is installed")
def test_an_unknown_version_keeps_its_native_frames_and_says_why():
    with started(OLD[-1], STATES, "forked") as job:
        process = dump(job.pid, "auto")
    assert "older than 3.9" in json.dumps(process["not_seen"])
    for thread in process["threads"]:
        assert EVALUATOR in functions(thread) and not frames_of(thread, "python")
        assert "older than 3.9" in thread["incomplete"]


def test_the_table_of_layouts_matches_the_headers():
    derive = [sys.executable, ROOT / "scripts" / "python_layout.py", sys.executable]
    derived = subprocess.check_output(derive, text=True)
    # From 3.13 the offsets that differ between patch releases are read from the interpreter.
    assert derived == TABLE.read_text() or sys.version_info >= (3, 13)


@both_backends
def test_a_cancelled_coroutine_is_in_order_or_says_that_it_is_not(python, backend):
    with started(python, "-B", PROGRAMS / "python_cancelled.py") as job:
        (thread,) = dump(job.pid, backend)["threads"]
    is_modern = subprocess.run([python, "-c", "import sys; exit(sys.version_info < (3, 11))"])
    assert functions(thread, "python")[0] == "leaf"
    assert thread["complete"] or is_modern.returncode, thread["incomplete"]
    assert not thread["complete"] or thread["frames"][-1]["kind"] == "native"
