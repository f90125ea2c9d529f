# SPDX-License-Identifier: MIT
"""`hangdx show` on logs that are put together from the wordings of PyTorch's releases."""

import pytest
from harness import hangdx, hangdx_json

WORLD = "[PG ID 0 PG GUID 0(default_pg) Rank {rank}] "
CAUGHT = (
    "[Rank {rank}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum={n}, "
    "OpType=ALLREDUCE, NumelIn=16, NumelOut=16, Timeout(ms)=600000) "
    "ran for 600012 milliseconds before timing out."
)
COUNTS = "last enqueued NCCL work: {n}, last completed NCCL work: {done}."
FAILURES = {
    "2.3": "[PG 0 Rank {rank}] Timeout at NCCL work: {n}, " + COUNTS,
    "2.4": "[PG 0 (default_pg) Rank {rank}] Exception (either an error or timeout) detected by "
    "watchdog at work: {n}, " + COUNTS,
    "2.6": WORLD + " failure detected by watchdog at work sequence id: {n} PG status: "
    "last enqueued work: {n}, last completed work: {done}",
}
NOTICE = (
    WORLD + "Received a dump signal due to a collective timeout from  rank 0 and we will try our "
    "best to dump the debug info. Last enqueued NCCL work: {done}, "
    "last completed NCCL work: {done}."
)
PREFIX = "[rank{rank}]:[E626 06:24:44.903881913 ProcessGroupNCCL.cpp:616] "


def lines(ranks, *wordings, n=41, prefix=PREFIX):
    return "".join(
        (prefix + wording).format(rank=rank, n=n, done=n - 1) + "\n"
        for rank in ranks
        for wording in wordings
    )


@pytest.fixture
def show(tmp_path):
    def run(text):
        log = tmp_path / "slurm-81234.out"
        log.write_bytes(text.encode())
        verdict = hangdx_json("show", log, expect=3)["verdict"]
        return verdict["culprits"], hangdx("show", log, expect=3).stdout

    return run


@pytest.mark.parametrize("release", FAILURES)
def test_a_silent_rank_is_named_but_not_blamed(show, release):
    culprits, report = show(lines([0, 1, 3], CAUGHT, FAILURES[release]))
    assert culprits == []
    assert "all_reduce" in report and "#41" in report and "0-1,3" in report and "rank 2" in report


@pytest.mark.parametrize(
    "prefix",
    [
        PREFIX,
        "[default0]:" + PREFIX,
        " 7: \x1b[36m(Worker pid=9)\x1b[0m [rank0]: " + PREFIX,
        "x" * 9000 + PREFIX,
    ],
    ids=["plain", "tee", "coloured", "long"],
)
def test_a_rank_that_says_it_never_issued_the_operation_is_blamed(show, prefix):
    text = lines([0, 1, 3], CAUGHT, FAILURES["2.6"], prefix=prefix) + lines(
        [2], NOTICE, prefix=prefix
    )
    culprits, report = show(text.replace("\n", "\r\n"))
    assert culprits == [2] and "has not issued all_reduce #41" in report


def test_a_log_that_was_copied_from_a_page_reads_the_same(show):
    text = lines([0, 1, 3], CAUGHT, FAILURES["2.6"]) + lines([2], NOTICE)
    assert show("\ufeff" + text.replace(" ", "\xa0").rstrip()) == show(text)


def test_operations_of_unnamed_groups_are_not_compared(show):
    assert show(lines([0, 1, 2], CAUGHT) + lines([3], CAUGHT, n=7))[0] == []


def test_ranks_within_unnamed_groups_are_not_taken_for_one_process(show):
    untagged = "[E ProcessGroupNCCL.cpp:828] "
    text = lines([0, 1, 3], CAUGHT, prefix=untagged) + lines(range(4), CAUGHT, n=7, prefix=untagged)
    assert show(text)[0] == []


def test_of_two_attempts_in_one_log_the_last_is_judged(show):
    attempts = lines([0, 1, 3], CAUGHT, FAILURES["2.6"]) + lines(
        [0, 2, 3], CAUGHT, FAILURES["2.6"], n=9
    )
    culprits, report = show(attempts)
    assert culprits == [] and "SUSPECT  rank 1 " in report and "earlier attempts" in report


def test_a_line_that_names_no_operation_still_shows_the_timeout(show):
    culprits, report = show(
        lines([1], "[TC][rank=1][name=0] Operation timed out after 600000 ms").strip()
    )
    assert culprits == [] and "1 rank   1  an operation" in report


STUCK = (
    WORLD + "ProcessGroupNCCL's watchdog got stuck for 480 seconds without making progress in "
    "monitoring enqueued collectives."
)
ENDED = WORLD + "Process group watchdog thread terminated with exception: "
CUDA_ERROR = "CUDA error: an illegal memory access was encountered"


def test_a_stuck_watchdog_is_no_timeout_and_blames_nobody(show):
    culprits, report = show(lines([1, 2], STUCK))
    assert culprits == [] and "watchdog got stuck on ranks 1-2" in report
    assert "timed out" not in report and "GIL" in report


@pytest.mark.parametrize("line", [ENDED, "[TC][rank=0] Timeout watchdog caught exception: "])
def test_a_cuda_error_alone_is_no_hang(tmp_path, line):
    (tmp_path / "log").write_text(lines([2], line + CUDA_ERROR))
    verdict = hangdx_json("show", tmp_path / "log", expect=3)["verdict"]
    assert (verdict["status"], verdict["culprits"]) == ("failed", [2])


def test_a_cuda_error_is_the_cause_of_the_timeouts_that_follow_it(show):
    text = lines([2], ENDED + CUDA_ERROR, NOTICE) + lines([0, 1, 3], CAUGHT, FAILURES["2.6"])
    culprits, report = show(text)
    assert culprits == [2] and "illegal memory access" in report


def test_a_watchdog_that_dies_of_its_own_timeout_changes_nothing(show):
    text = lines([0, 1, 3], CAUGHT, FAILURES["2.6"])
    assert show(text + lines([0], STUCK) + lines([1], ENDED + CAUGHT)) == show(text)


def test_two_ranks_messages_on_one_line_are_both_read(show):
    text = lines([0, 1, 3], CAUGHT, FAILURES["2.6"]) + lines([2], NOTICE)
    assert show(text.replace("\n", "", 3)) == show(text)


def test_a_rank_that_lost_the_line_with_its_group_is_in_that_of_its_peers(show):
    text = lines([0, 1, 2], CAUGHT, FAILURES["2.6"]) + lines([3], CAUGHT)
    culprits, report = show(text)
    assert culprits == [] and "operation_stuck" in report and "unnamed" not in report


def test_a_log_with_no_timeout_is_refused(tmp_path):
    (tmp_path / "log").write_text("step 1: loss 0.25\n")
    assert "no line of it tells of a timeout" in hangdx("show", tmp_path / "log", expect=1).stderr
