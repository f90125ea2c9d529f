# SPDX-License-Identifier: MIT
"""`hangdx show` on all that a dead job leaves: its forms, its first failure and its attempts."""

import gzip
import json
import os
import tarfile
from pathlib import Path

import pytest
from harness import ROOT, hangdx, hangdx_json
from test_job_log import CAUGHT, FAILURES, NOTICE, lines

LEFT = ROOT / "tests/corpus/left"
COLLECTED = sorted(LEFT.glob("other/*.tar.gz"))
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
GLOO_TIMEOUT = "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting 20000ms"
C10D = "/env/lib/python3.12/site-packages/torch/distributed/distributed_c10d.py"
CANCELLED = "slurmstepd: error: *** JOB 7 ON a CANCELLED AT 2026-06-26T06:20:00 DUE TO TIME LIMIT\n"
HOROVOD = "[1,0]<stderr>:Missing ranks:\n"


def prefixed(prefix, text):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def traceback(rank, error, call=None):
    text = (
        "Traceback (most recent call last):\n"
        '  File "/app/train.py", line 40, in <module>\n    step(batch)\n'
        + (f'  File "{C10D}", line 9, in {call}\n    work.wait()\n' if call else "")
        + f"{error}\n"
    )
    return text if rank is None else prefixed(f"[rank{rank}]: ", text)


def summary(rank, code, time="06:14:44"):
    return (
        f"E0626 {time}.2 51 torch/distributed/elastic/multiprocessing/api.py:874] failed "
        f"(exitcode: {code}) local_rank: 0 (pid: 90) of binary: python\n"
        "Root Cause (first observed failure):\n[0]:\n  host      : gpu-7\n"
        f"  rank      : {rank} (local_rank: 0)\n  exitcode  : {code} (pid: 90)\n"
    )


def timeouts(*ranks):
    return lines(ranks, CAUGHT, FAILURES["2.6"])


HANG = timeouts(0, 1, 3) + lines([2], NOTICE)


def judge(text, expect=3):
    return hangdx_json("show", "-", input=text, expect=expect)["verdict"]


def judge_paths(*paths, expect=3):
    return hangdx_json("show", *paths, expect=expect)["verdict"]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_compressed_files_and_archives_read_as_plain_ones(tmp_path):
    write(tmp_path, {"a/b/c/job.out": HANG})
    (tmp_path / "job.gz").write_bytes(gzip.compress(HANG.encode()))
    with tarfile.open(tmp_path / "logs.tgz", "w:gz") as archive:
        archive.add(tmp_path / "a", "a")
    for name in ["a", "job.gz", "logs.tgz"]:
        assert judge_paths(tmp_path / name)["culprits"] == [2]


def test_a_file_that_is_cut_short_is_named_and_the_rest_is_used(tmp_path):
    write(tmp_path, {"job.out": HANG, "notes.txt": "nothing\n"})
    (tmp_path / "more.gz").write_bytes(gzip.compress(os.urandom(1 << 18).hex().encode())[:-999])
    report = " ".join(hangdx("show", tmp_path, expect=3).stdout.split())
    assert "CULPRIT rank 2" in report and "more.gz: it is damaged or cut short" in report
    assert "ignored" in report


def test_a_small_file_that_unpacks_without_end_is_refused(tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(b"." * (1 << 23) + b"\n") * 100)
    assert "times its size" in hangdx("show", tmp_path / "log.gz", expect=1).stderr


@pytest.mark.parametrize(
    "prefix",
    [
        "{}: ",
        "[default{}]:",
        "[pod/train-{}/main] 2026-06-26T06:24:44.903Z ",
        "[1,{}]<stderr>:",
        "\x1b[36m(RayTrainWorker pid=7{}, ip=10.0.0.3)\x1b[0m ",
        "\r 41%|####  | {}/9000 [4:11<6:02]",
    ],
)
def test_the_first_failure_is_found_under_each_prefix(prefix):
    texts = {2: traceback(2, OUT_OF_MEMORY), **{rank: timeouts(rank) for rank in (0, 1, 3)}}
    verdict = judge("".join(prefixed(prefix.format(rank), text) for rank, text in texts.items()))
    assert (verdict["status"], verdict["culprits"], verdict["cause"]) == ("hung", [2], "exception")


@pytest.mark.parametrize("order", [1, -1])
def test_hosts_logs_may_be_joined_in_any_order(order):
    hosts = [traceback(5, OUT_OF_MEMORY) + summary(5, 1), timeouts(0, 1, 2, 3)]
    assert judge("".join(hosts[::order]))["culprits"] == [5]


def test_a_failure_after_the_timeouts_is_their_echo():
    late = traceback(5, "ValueError: nan") + summary(5, 1, "06:25:00")
    assert judge(timeouts(0, 1, 2) + late)["culprits"] == []


def test_a_killed_rank_is_the_culprit_unless_the_scheduler_ended_the_job():
    assert judge(summary(5, -9) + timeouts(0, 1))["culprits"] == [5]
    verdict = judge(CANCELLED + summary(5, -9), expect=4)
    assert verdict["culprits"] == [] and "TIME LIMIT" in verdict["logged"][0]


def test_what_a_watch_wrote_to_the_log_is_quoted():
    watched = hangdx(
        "show", min(ROOT.glob("tests/corpus/captures/nccl_ddp_loader_blocked*")), expect=4
    )
    verdict = judge(watched.stdout + timeouts(0, 1))
    assert verdict["culprits"] == [] and verdict["logged"][0].startswith("CULPRIT  rank ")


def test_an_exception_that_was_caught_blames_nobody():
    caught = prefixed("[default2]:", traceback(None, "OSError: image file is truncated"))
    assert judge(caught + timeouts(0, 1, 3))["culprits"] == []
    assert judge(caught + timeouts(0, 1, 2, 3) + summary(2, -6, "06:25:00"))["culprits"] == []
    hangdx("show", "-", input=caught, expect=1)


def test_a_task_of_srun_is_a_rank_only_where_labels_show_it():
    killed = "srun: error: gpu-7: task 2: Out Of Memory\n"
    assert judge(killed)["culprits"] == [] and judge(killed)["logged"] == [killed.strip()]
    labelled = "".join(prefixed(f"{rank}: ", timeouts(rank)) for rank in (0, 1, 3))
    assert judge(killed + labelled)["culprits"] == [2]


@pytest.mark.parametrize(
    "error",
    [
        "RuntimeError: Detected mismatch between collectives on ranks. Rank 0 is running",
        "torch.distributed.checkpoint.api.CheckpointException: CheckpointException ranks:{}",
        "horovod.common.exceptions.HorovodInternalError: Horovod has been shut down.",
        "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer",
    ],
)
def test_a_rank_that_only_reports_anothers_fault_is_not_blamed(error):
    verdict = judge(traceback(0, error) + traceback(1, error) + summary(0, 1))
    assert (verdict["status"], verdict["culprits"]) == ("failed", [])
    assert error in verdict["logged"][0]


def test_a_checkpoints_error_blames_the_rank_that_it_quotes():
    error = "torch.distributed.checkpoint.api.CheckpointException: CheckpointException ranks:"
    quoted = traceback(None, "OSError: [Errno 28] No space left").replace("):", "): (RANK 2)", 1)
    text = "".join(traceback(rank, f"{error}dict_keys([2])\n{quoted}") for rank in range(4))
    assert judge(text)["culprits"] == [2]


def test_an_exception_that_led_a_rank_to_another_collective_is_its_cause():
    during = "\nDuring handling of the above exception, another exception occurred:\n\n"
    others = "".join(traceback(rank, GLOO_TIMEOUT, "all_reduce") for rank in (0, 1, 3))
    own = traceback(None, "KeyError: 'label'") + during + traceback(None, GLOO_TIMEOUT, "barrier")
    verdict = judge(others + prefixed("[rank2]: ", own))
    assert (verdict["culprits"], verdict["cause"]) == ([2], "exception")


def test_a_receive_that_timed_out_is_not_the_fault():
    others = "".join(traceback(rank, GLOO_TIMEOUT, "all_reduce") for rank in range(3))
    assert judge(others + traceback(3, GLOO_TIMEOUT, "recv"))["culprits"] == []


def test_lines_with_no_rank_are_quoted_with_their_secrets_masked():
    text = prefixed("(Worker pid=350) ", traceback(None, "OSError: password=Xk29vLq81zPw"))
    (logged,) = judge(text + timeouts(0, 1))["logged"]
    assert "pid=350" in logged and "OSError" in logged and "Xk29" not in logged
    for form in ["text", "json", "markdown"]:
        flags = ["--no-job-text", f"--format={form}"]
        run = hangdx("show", "-", *flags, input=text + timeouts(0, 1), expect=3)
        assert "OSError" not in run.stdout


def test_the_ranks_at_a_store_barrier_name_themselves():
    error = (
        "RuntimeError: Timed out initializing process group in store based barrier on rank: {}, "
        "for key: store_based_barrier_key:1 (world_size=4, worker_count=3, timeout=0:30:00)"
    )
    verdict = judge("".join(traceback(None, error.format(rank)) for rank in range(3)))
    assert verdict["culprits"] == [] and "rank 3" in verdict["next_step"]


def test_horovod_blames_a_few_that_are_missing_and_only_while_the_stall_lasts():
    one = HOROVOD + "[1,0]<stderr>:3: [allreduce.loss]\n"
    assert judge(one, expect=4)["culprits"] == [3]
    most = HOROVOD + "".join(f"[1,0]<stderr>:{rank}: [allreduce.loss]\n" for rank in (1, 2, 3))
    assert judge(most, expect=4)["culprits"] == []
    hangdx("show", "-", input=one + "[1,0]<stdout>:step\n" * 99, expect=1)


def test_only_torchruns_last_attempt_is_judged(tmp_path):
    files = {f"run/attempt_1/{rank}/stderr.log": timeouts(rank) for rank in (0, 2, 3)}
    files["run/attempt_1/1/stderr.log"] = lines([1], NOTICE)
    files["run/attempt_0/2/stderr.log"] = traceback(2, OUT_OF_MEMORY)
    assert judge_paths(write(tmp_path, files))["culprits"] == [1]
    assert "earlier attempts" in hangdx("show", tmp_path, expect=3).stdout


@pytest.mark.parametrize("old, new, age_s", [("slurm-9", "slurm-10", 0), ("a", "b", 3 * 86400)])
def test_another_jobs_crash_in_the_folder_blames_nobody(tmp_path, old, new, age_s):
    write(tmp_path, {old: traceback(2, OUT_OF_MEMORY), new: timeouts(0, 1, 3)})
    os.utime(tmp_path / old, (0, (tmp_path / new).stat().st_mtime - age_s))
    assert judge_paths(tmp_path)["culprits"] == []


def test_a_requeued_job_is_judged_by_its_last_crash():
    first = traceback(3, OUT_OF_MEMORY) + summary(3, 1)
    last = traceback(6, "KeyError: 'label'") + summary(6, 1, "06:30:00")
    assert judge(first + last)["culprits"] == [6]


def test_dumps_of_an_earlier_run_that_day_are_left_out(tmp_path):
    (archive,) = LEFT.glob("nccl_ddp_loader_blocked.*2.16.0.tar.gz")
    with tarfile.open(archive) as files:
        dumps = [file for file in files if "trace" in file.name and file.isfile()]
        for dump in dumps:
            (tmp_path / Path(dump.name).name).write_bytes(files.extractfile(dump).read())
    later = lines([0, 2, 3], CAUGHT, FAILURES["2.6"], n=9000, prefix="[rank{rank}]:[E] ")
    assert judge_paths(write(tmp_path, {"log": later}))["culprits"] == []
    report = hangdx("show", tmp_path, expect=3).stdout
    assert "#9000" in report and "from an earlier run than the logs" in report


def test_a_subgroups_desync_report_names_no_rank_of_the_job():
    report = "[rank0]: - [3] finished collective #40, but didn't join collective #41\n"
    subgroup = "".join(f"[rank{2 * n}]:[E] " + CAUGHT.format(rank=n, n=41) + "\n" for n in range(3))
    assert judge(timeouts(0, 1, 2) + report)["culprits"] == [3]
    assert judge(subgroup + report)["culprits"] == []


def test_the_rank_that_signalled_the_timeout_is_no_suspect_for_its_silence():
    notice = lines(
        [1], NOTICE.replace("Last enqueued NCCL work: {done}", "Last enqueued NCCL work: {n}")
    )
    assert "rank 2: " in judge(timeouts(3) + notice)["summary"]


def test_half_the_job_is_not_blamed_for_being_behind():
    assert judge(timeouts(0, 1, 2, 3) + lines(range(4, 8), NOTICE))["culprits"] == []


@pytest.mark.parametrize(
    "error, culprits",
    [
        ("RuntimeError: CUDA error: an illegal memory access was encountered", [3]),
        ("RuntimeError: CUDA error: Invalid access of peer GPU memory over nvlink", []),
        ("RuntimeError: Rank 3 has 9 params, while rank 0 has inconsistent 0 params.", []),
    ],
)
def test_an_error_from_a_collective_may_be_the_ranks_own(error, culprits):
    assert judge(traceback(3, error, "all_reduce") + summary(3, 1))["culprits"] == culprits


def test_only_the_last_report_of_a_stall_counts():
    reports = "".join(HOROVOD + f"[1,0]<stderr>:{rank}: [{rank}]\n" for rank in (1, 3))
    assert judge(reports, expect=4)["culprits"] == [3]


def test_saved_output_of_ras_gives_a_suspect():
    text = (
        "Job summary\n  1  4  1  4  4\nCommunicators\n  0  1  1  4  4  4  RUNNING  MISMATCH\n"
        "#0-0 (27a079b8) MISMATCH\n  Communicator ranks have different AllReduce operation counts\n"
        "  3 ranks have launched up to operation 9\n"
        "  Rank 2 has not launched any operations -- GPU 2 managed by process 4 on node 10.0.0.1\n"
    )
    verdict = judge(text, expect=4)
    assert verdict["culprits"] == [] and "rank 2: " in verdict["summary"]


def spied_text(pid, frames):
    listed = "".join(f"    {name} ({file}:{line})\n" for name, file, line in frames)
    return f'Process {pid}: python\nPython v3.12.3\n\nThread {pid} (idle): "MainThread"\n{listed}'


def spied_json(pid, frames):
    listed = [{"name": name, "filename": file, "line": line} for name, file, line in frames]
    thread = {"pid": pid, "os_thread_id": pid, "thread_name": "MainThread", "frames": listed}
    return json.dumps([thread], indent=2)


def padded_text(pid, frames):
    return spied_text(pid, frames).replace("\n", "   \n")


@pytest.mark.parametrize("form", [spied_text, padded_text, spied_json])
def test_saved_stacks_are_merged_and_judged(tmp_path, form):
    waiting = [("all_reduce", C10D, 9), ("<module>", "train.py", 40)]
    loading = [("load", "train.py", 7), ("<module>", "train.py", 38)]
    files = {f"rank{n}": form(90 - n, loading if n == 1 else waiting) for n in range(4)}
    verdict = judge_paths(write(tmp_path, files), expect=4)
    assert (verdict["status"], verdict["culprits"]) == ("stalled", [1])


@pytest.mark.parametrize("path", COLLECTED, ids=lambda path: path.name)
def test_real_output_of_other_tools_leads_to_the_blocked_rank(path):
    verdict = judge_paths(path, expect=None)
    assert verdict["culprits"] in ([], [2])
    # The last attempt of this one failed for another reason.
    assert "shared-store" in path.name or "rank 2: " in verdict["summary"]
