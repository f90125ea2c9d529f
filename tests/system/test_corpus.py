# SPDX-License-Identifier: MIT
"""Test how the captures of the corpus are scored, compared and kept neutral."""

import gzip
import json
import re
import shutil
import subprocess
import sys

import left
import neutral
import pytest
from replay import saved_form
from truth import (
    CAPTURES,
    CASES,
    CORPUS,
    EXIT_CODES,
    FRAMEWORKS,
    MISS,
    REAL_NCCL,
    RIGHT,
    WRONG,
    case_of,
    read_cases,
)

RECORDED = sorted(CAPTURES.glob("*.hdx"))


def verdict_for(case, status, culprits, causes=None, confidence="high"):
    """A verdict with one blamed finding for each of `causes`, which default to the label's."""
    causes = causes or [wanted.split("|")[0] for wanted in case.causes]
    findings = [{"cause": cause, "blamed": True} for cause in causes]
    verdict = {"status": status, "culprits": culprits, "findings": findings}
    return verdict | {"cause": causes[0], "confidence": confidence}


def test_the_replay_shows_a_changed_report_until_it_is_rewritten(tmp_path):
    def replay(*flags):
        folders = ["--captures", tmp_path, "--expected", tmp_path]
        command = [sys.executable, CORPUS / "replay.py", *folders, *flags]
        return subprocess.run(command, capture_output=True, text=True)

    shutil.copy(CAPTURES / "dead_mount.2-of-4.hdx", tmp_path)
    assert replay().returncode == 1
    assert replay("--rewrite").returncode == 0
    saved = tmp_path / "dead_mount.2-of-4.txt"
    saved.write_text(saved.read_text().replace("culprits: [2]", "culprits: [1]"))
    run = replay()
    assert run.returncode == 1
    assert "\n-  culprits: [1]\n+  culprits: [2]\n" in run.stdout

    # Rewriting excuses no verdict: this name says that rank 1 was the faulty one.
    (tmp_path / "dead_mount.2-of-4.hdx").rename(tmp_path / "dead_mount.1-of-4.hdx")
    run = replay("--rewrite")
    assert run.returncode == 1
    assert "WRONG dead_mount.1-of-4.hdx" in run.stdout
    assert not saved.exists()


def test_an_expected_report_has_what_was_found_and_not_how():
    def saved(**finding):
        return saved_form("", json.dumps({"verdict": {"findings": [finding]}}))

    assert saved(cause="busy", rule="minority", doubts=["no_history"]) == saved(cause="busy")
    assert saved(cause="busy") != saved(cause="sleeping")


@pytest.mark.parametrize("capture", RECORDED, ids=lambda capture: capture.stem)
def test_a_recorded_capture_names_no_home_folder(capture):
    assert neutral.leaks(neutral.unpack(capture), ["/root/", "/home/"]) == []


@pytest.mark.parametrize("archive", sorted(left.LEFT.rglob("*.tar.gz")), ids=lambda path: path.name)
def test_what_a_job_left_names_no_home_folder(archive):
    assert neutral.leaks(gzip.decompress(archive.read_bytes()), ["/root/", "/home/"]) == []


@pytest.mark.parametrize(
    ("name", "culprits", "suspects", "outcome"),
    [
        ("dead_mount", [2], ["0-1,3"], RIGHT),
        ("dead_mount", [1, 2], [], WRONG),
        ("dead_mount", [], ["1-3", "0"], left.SUSPECTED),
        ("dead_mount", [], ["0-1,3", "2"], left.UNDECIDED),
        ("dead_mount", [], ["0-3"], left.UNDECIDED),
        ("dead_mount", [], [], left.UNDECIDED),
        ("two_culprits", [2], [], left.UNDECIDED),
        ("nccl_ddp_cut_link", [], ["0-3"], RIGHT),
        ("nccl_ddp_cut_link", [2], [], WRONG),
    ],
)
def test_a_timed_out_job_is_scored_by_who_is_blamed_or_suspected(name, culprits, suspects, outcome):
    findings = [{"ranks": ranks, "blamed": False} for ranks in suspects]
    verdict = {"status": "hung", "culprits": culprits, "findings": findings}
    assert left.score_verdict(read_cases()[name], verdict) == outcome


def test_the_replay_of_timed_out_jobs_fails_until_a_changed_outcome_is_rewritten(tmp_path):
    def replay(*flags):
        command = [sys.executable, CORPUS / "left.py", "--left", tmp_path, *flags]
        return subprocess.run(command, capture_output=True).returncode

    shutil.copy(left.LEFT / "dead_mount.2-of-4.tar.gz", tmp_path)
    assert [replay(), replay("--rewrite"), replay()] == [1, 0, 0]


def test_every_case_has_a_label_and_every_label_a_case():
    sources = {path for path in CASES.glob("*.*") if not path.stem.endswith("scenario")}
    assert not read_cases().keys() & read_cases(REAL_NCCL).keys()
    assert sources == {case.source for case in (read_cases() | read_cases(REAL_NCCL)).values()}


def test_every_program_of_the_frameworks_is_a_case_or_is_used_by_another():
    programs = set((FRAMEWORKS / "cases").glob("*.py"))
    cases = read_cases(FRAMEWORKS)
    assert not cases.keys() & read_cases().keys()
    for helper in programs - {case.source for case in cases.values()}:
        use = re.compile(rf"from {helper.stem} import|= ?{helper.stem}[.:]")
        assert any(use.search(program.read_text()) for program in programs), helper


@pytest.mark.parametrize(
    ("table", "page", "heading"),
    [
        ("causes.inc", "causes.md", None),
        ("blame/rules.inc", "reference/verdicts.md", "Who is blamed"),
        ("doubts.inc", "reference/verdicts.md", "Confidence"),
    ],
)
def test_the_manual_explains_every_row_of_a_table_and_no_other(table, page, heading):
    top = CORPUS.parents[1]
    rows = (top / "coordinator/analysis" / table).read_text()
    section = (top / "docs" / page).read_text()
    if heading:
        section = section.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    names = re.findall(r'^\w+\(\w+, "(\w+)"', rows, re.MULTILINE)
    assert names
    assert sorted(names) == sorted(re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE))


@pytest.mark.parametrize(
    ("name", "status", "culprits", "outcome"),
    [
        ("dead_mount", "hung", [2], RIGHT),
        ("dead_mount", "hung", [], MISS),
        ("dead_mount", "slow", [2], MISS),
        ("dead_mount", "hung", [1, 2], WRONG),
        ("dead_mount", "healthy", [], WRONG),
        ("dead_mount", "unknown", [], MISS),
        ("two_culprits", "hung", [2, 3], RIGHT),
        ("two_culprits", "hung", [3], MISS),
        ("two_ranks_mismatch", "hung", [0, 1], RIGHT),
        ("two_ranks_mismatch", "hung", [1], WRONG),
        ("stale_lock_file", "hung", [], RIGHT),
        ("stale_lock_file", "hung", [0, 1, 2, 3], RIGHT),
        ("stale_lock_file", "hung", [2], WRONG),
        ("healthy_long_steps", "unknown", [], RIGHT),
        ("healthy_long_steps", "hung", [2], WRONG),
        ("healthy_even_steps", "slow", [2], WRONG),
        ("nccl_loop_three_endless_kernels", "hung", [0, 1, 2], RIGHT),
        ("nccl_loop_three_endless_kernels", "hung", [], RIGHT),
        ("nccl_loop_three_endless_kernels", "hung", [3], WRONG),
    ],
)
def test_blaming_the_innocent_is_told_from_a_miss(name, status, culprits, outcome):
    case = read_cases()[name]
    verdict = verdict_for(case, status, culprits)
    assert case.score(verdict, EXIT_CODES[status], " ".join(case.report_names))[0] == outcome


@pytest.mark.parametrize(
    ("name", "culprits", "causes", "confidence", "outcome"),
    [
        ("dead_mount", [2], ["blocked_io"], "high", RIGHT),
        ("dead_mount", [2], ["lock_wait"], "high", MISS),
        ("dead_mount", [2], ["blocked_io", "lock_wait"], "high", MISS),
        ("dead_mount", [2], ["blocked_io"], "medium", MISS),
        ("endless_sampling", [2], ["busy"], "medium", RIGHT),
        ("join_under_lock", [2], ["lock_wait"], "high", RIGHT),
        ("two_culprits", [2, 3], ["lock_wait", "blocked_io"], "high", RIGHT),
        ("two_culprits", [2, 3], ["blocked_io", "blocked_io"], "high", MISS),
    ],
)
def test_another_cause_or_too_little_confidence_is_a_miss(
    name, culprits, causes, confidence, outcome
):
    case = read_cases()[name]
    verdict = verdict_for(case, "hung", culprits, causes, confidence)
    assert case.score(verdict, EXIT_CODES["hung"], " ".join(case.report_names))[0] == outcome


def test_a_right_verdict_also_needs_its_exit_code_and_its_names():
    case = read_cases()["dead_mount"]
    verdict = verdict_for(case, "hung", [2])
    assert case.score(verdict, 0, " ".join(case.report_names))[0] == MISS
    assert case.score(verdict, EXIT_CODES["hung"], case.report_names[0])[0] == MISS


@pytest.mark.parametrize(
    ("release", "culprits", "report", "outcome"),
    [
        ("2.16.0", [2], "its GPU has not begun it", RIGHT),
        ("2.16.0", [2], "its GPU has not begun it; check the\n  network", MISS),
        ("2.15.0", [], "all have issued it: a kernel, or the network", MISS),
        ("2.14.1", [], "all have issued it: a kernel, or the network", RIGHT),
        ("2.9.1", [], "each has issued it: a kernel, or a link", RIGHT),
        ("2.14.1", [], "all have issued it: check the network", MISS),
        ("2.14.1", [], "each has issued it and is inside: a kernel, or the network", MISS),
        ("2.14.1", [1], "all have issued it: a kernel, or the network", WRONG),
    ],
)
def test_a_stuck_kernel_is_labelled_by_what_its_release_can_know(
    release, culprits, report, outcome
):
    case = case_of(CAPTURES / f"nccl_ddp_endless_kernel.2-of-4.torch-{release}.hdx")
    verdict = verdict_for(case, "hung", culprits)
    assert case.score(verdict, EXIT_CODES["hung"], report)[0] == outcome


def test_private_paths_and_host_names_are_found_in_records():
    words = ["/home/", "gpu1", "login.example"]
    assert neutral.leaks(b"\xa9/home/a.py\xa4gpu1 on login.example", words) == words
    assert neutral.leaks(b"\xa8/tmp/a.py\xa9read_gpu1", words) == []
