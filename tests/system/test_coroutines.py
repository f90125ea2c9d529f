# SPDX-License-Identifier: MIT
"""The coroutines of idle event loops, on every CPython that is installed, and on uvloop."""

import json
import re
import subprocess
import sys

import pytest
from harness import hangdx
from test_unwind_python import KNOWN
from unwinding import (
    PROGRAMS,
    both_backends,
    dump,
    functions,
    python_frames,
    started,
    threads_by_name,
)

PROGRAM = PROGRAMS / "python_coroutines.py"

# For each thread, its stacks in order: how many tasks have it, and whose frames it is made of.
EXPECTED = {
    "plain": [(1, "plain")],
    "awaited_task": [(1, "inner awaited_task")],
    "gathered": [(5, "rollout-8 gathered"), (1, "rollout-timer gathered")],
    "timed": [(1, "limited timed")],
    "waited": [(1, "wait-a waited"), (1, "wait-b waited")],
    "grouped": [(1, "member grouped")],
    "background": [(1, "background"), (1, "a")],
    "circle": [(1, "back circle")],
    "generators": [(1, "generators")],
    "in_python": [(1, "python-task in_python")],
    "until_complete": [(1, "until_complete"), (1, "b")],
    "endless": [(1, "served")],
    "blocking": [],
    "MainThread": [],
}


@pytest.fixture(
    scope="module",
    params=[(label, loop) for label in KNOWN for loop in ("asyncio", "uvloop")],
    ids="-".join,
)
def loops(request):
    """hangdx's account of each thread, and the interpreter's own of each task."""
    label, loop = request.param
    python = KNOWN[label]
    probe = [python, "-c", f"import {loop}"]
    if python != sys.executable and subprocess.run(probe, capture_output=True).returncode:
        pytest.skip(f"this Python has no {loop}")
    with started(python, "-B", PROGRAM, loop) as job:
        process = dump(job.pid, "auto")
        assert "asyncio" not in str(process["not_seen"])
        return threads_by_name(process), json.loads((job.ready / "frames").read_text())


def test_each_loop_has_its_own_tasks_with_the_interpreters_frames(loops):
    threads, own = loops
    assert set(EXPECTED) - set(threads) <= {"grouped"}  # TaskGroup came with 3.11
    for name in set(EXPECTED) & set(threads):
        found = [(c["count"], c["task"], python_frames(c)) for c in threads[name]["coroutines"]]
        chains = [(count, tasks.split()) for count, tasks in EXPECTED[name]]
        assert found == [
            (count, tasks[0], [frame for task in tasks for frame in own[task]])
            for count, tasks in chains
        ], name
        assert not any(coroutine["incomplete"] for coroutine in threads[name]["coroutines"])


def test_awaits_are_followed_through_generators_of_every_kind(loops):
    (coroutine,) = loops[0]["generators"]["coroutines"]
    expected = "get starve old_style through_generator __await__ stream session __aenter__"
    assert " ".join(functions(coroutine, "python")).startswith(expected)


def test_a_task_with_no_name_has_its_number(loops):
    (coroutine,) = loops[0]["unnamed"]["coroutines"]
    assert re.fullmatch(r"Task-\d+", coroutine["task"])


def test_a_task_that_is_too_deep_keeps_its_outermost_frames_and_says_so(loops):
    threads, own = loops
    (coroutine,) = threads["deep"]["coroutines"]
    assert python_frames(coroutine) == own["deep"][-256:]
    assert "too deep" in coroutine["incomplete"]


def test_a_long_chain_of_tasks_goes_on_in_a_second_stack(loops):
    first, second = (functions(one, "python") for one in loops[0]["relay"]["coroutines"])
    assert first.count("relay") == 64 and "top" in first
    assert second == ["wait", "forever"] + ["relay"] * 6


def test_too_many_different_stacks_are_reported():
    with started(sys.executable, "-B", PROGRAM, "asyncio", 0, 40) as job:
        process = dump(job.pid, "auto")
    assert len(threads_by_name(process)["crowd"]["coroutines"]) == 32
    assert "some asyncio tasks: there are too many" in str(process["not_seen"])


@both_backends
@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_too_many_tasks_are_reported_and_do_not_hide_the_main_one(backend, loop):
    with started(sys.executable, "-B", PROGRAM, loop, 20000, 0) as job:
        process = dump(job.pid, backend)
    first, rest = threads_by_name(process)["crowd"]["coroutines"]
    assert first["task"] == "crowd"
    assert rest["count"] in (4095, 4096)
    assert "some asyncio tasks: there are too many" in str(process["not_seen"])


def test_each_format_shows_the_coroutines():
    with started(sys.executable, "-B", PROGRAM, "asyncio") as job:
        text, folded, html = (
            hangdx("dump", "--pid", job.pid, "-f", form).stdout
            for form in ("text", "folded", "html")
        )
    frames = r" +get .*\n +starve .*\n +await asyncio.Queue\(\).get\(\)\n +gathered "
    assert re.search(f'task "rollout-8" and 4 more await\n{frames}', text)
    assert re.search(r"by_run[^;]*;top[^;]*;gathered[^;]*;starve[^;]*;get[^;]* 1\n", folded)
    assert "rollout-timer" in html
