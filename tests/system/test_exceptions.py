# SPDX-License-Identifier: MIT
"""The exceptions of threads, tasks and futures, on every CPython that is installed."""

import json
import sys

import pytest
from harness import hangdx
from test_unwind_python import KNOWN
from unwinding import PROGRAMS, dump, functions, python_frames, started, threads_by_name

PROGRAM = PROGRAMS / "python_exceptions.py"


@pytest.fixture(scope="module", params=KNOWN.values(), ids=KNOWN)
def python(request):
    return request.param


@pytest.fixture(scope="module")
def dumped(python):
    """hangdx's account of each thread's exceptions, and the interpreter's own tracebacks."""
    with started(python, "-B", PROGRAM) as job:
        threads = threads_by_name(dump(job.pid, "proc"))
        own = json.loads((job.folder / "tracebacks").read_text())
    return {name: thread["exceptions"] for name, thread in threads.items()}, own


def described(exceptions):
    return [(one["kind"], one["type"], one["message"]) for one in exceptions]


def test_a_handled_exception_has_the_interpreters_traceback(dumped):
    found, own = dumped
    messages = {
        "in_except": "shard, 7, 0.5",
        "in_finally": "naïve 分片",
        "in_with": "",
        "in_generator": "inside",
        "around_generator": "outside",
    }
    for name, message in messages.items():
        assert described(found[name]) == [("handled", "ShardError", message)], name
        assert python_frames(found[name][0]) == own[name], name


def test_a_chain_gives_its_last_exception_and_its_first(dumped):
    assert described(dumped[0]["chained"]) == [
        ("handled", "ShardError", "last"),
        ("earlier", "KeyError", "label"),
    ]


def test_an_os_error_names_its_file(dumped):
    assert described(dumped[0]["missing_file"]) == [
        ("handled", "FileNotFoundError", "2, No such file or directory, /no/such/shard")
    ]


def test_a_message_becomes_one_line_before_it_is_masked(dumped):
    assert dumped[0]["several_lines"][0]["message"] == "one two *** *** password: ***"


def test_an_exception_that_is_no_longer_handled_is_not_shown(dumped):
    for name in "after_except", "beside_generator", "MainThread":
        assert dumped[0][name] == [], name


def test_a_dead_task_is_shown_until_its_exception_is_read(dumped):
    (dead,) = dumped[0]["unread_task"]
    assert described([dead]) == [("task", "ShardError", "dead")] and dead["task"] == "producer"
    assert functions(dead, "python") == ["fail", "produce"]
    assert dumped[0]["read_task"] == []


def test_a_failed_future_is_found_wherever_a_call_keeps_it(dumped):
    for place in "in_variable", "in_list", "as_key", "as_value", "in_attribute":
        assert described(dumped[0][f"future_{place}"]) == [("task", "ShardError", place[3:])]


def test_an_exit_hook_has_the_exception_that_ended_the_program(python):
    with started(python, "-B", PROGRAM, "uncaught") as job:
        (thread,) = dump(job.pid, "proc")["threads"]
    assert described(thread["exceptions"]) == [("uncaught", "ShardError", "the end")]
    assert functions(thread["exceptions"][0], "python") == ["fail", "<module>"]


def test_without_job_text_an_exception_keeps_its_type_and_its_place():
    with started(sys.executable, "-B", PROGRAM, "uncaught") as job:
        whole = hangdx("dump", "--pid", job.pid).stdout
        bare = hangdx("dump", "--pid", job.pid, "--no-job-text").stdout
    assert "the end" in whole and "raise ShardError(*arguments)" in whole
    assert "ShardError" in bare and "python_exceptions.py:" in bare
    assert "the end" not in bare and "raise " not in bare
