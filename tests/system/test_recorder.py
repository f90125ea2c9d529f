# SPDX-License-Identifier: MIT
"""The Flight Recorder as read from memory, against the dumps that PyTorch itself writes.

TORCH_PYTHON names another Python to run the job with: see `make test-releases`.
"""

import os
import pickle
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import Job, free_port, hangdx, hangdx_json, wait_until
from samples import PROGRAMS, sampler, samples_of_dumps

PYTHON = os.environ.get("TORCH_PYTHON", sys.executable)
WAITING_JOB = PROGRAMS / "waiting_job.py"
RANKS = 3
RING_SIZE = 100
RUNNING_SAMPLES = 60
COLLECTIVE, RECV = 0, 2
COUNTS_EXACT = 0


def start(script, ranks, buffer_size, python=PYTHON):
    settings = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    settings |= {"WORLD_SIZE": str(ranks), "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    settings["TORCH_FR_BUFFER_SIZE"] = str(buffer_size)
    ranks = "".join(f'RANK={rank} "$@" || kill $$ & ' for rank in range(ranks))
    return Job(["sh", "-c", ranks + "wait", "sh", python, *script], settings)


@pytest.fixture(scope="module")
def seen():
    """Take the job through its stages, and keep the samples of each."""
    with start([PROGRAMS / "recorded_job.py"], RANKS, RING_SIZE) as job, sampler() as sample:
        stages = ["imported", "nccl", "fresh", "wrapped", "running", "reset", "backends", "hung"]
        live = {}
        for number, stage in enumerate(stages, 1):
            job.wait_ready(number * RANKS)
            pids = [int((job.folder / f"pid{rank}").read_text()) for rank in range(RANKS)]
            if stage == "hung":
                os.kill(pids[0], signal.SIGSTOP)
                stat = Path(f"/proc/{pids[0]}/stat")
                wait_until(lambda stat=stat: ") T " in stat.read_text(), "the rank to stop")
            if stage == "running":
                live[stage] = sample_while_running(sample, pids[0])
            elif stage in ("imported", "nccl", "backends"):
                with sampler() as afresh:  # a stripped library is searched only now and then
                    live[stage] = [afresh(pids[0])]
            else:
                live[stage] = [sample(pid) for pid in pids]
            (job.folder / f"{stage}.over").touch()
        with sampler() as afresh:
            live["hung-afresh"] = [afresh(pid) for pid in pids]
        yield SimpleNamespace(live=live, folder=job.folder)


def sample_while_running(sample, pid):
    samples = [sample(pid)]
    while len(samples) < RUNNING_SAMPLES or (
        samples[-1]["recorder"]["issued"] < samples[0]["recorder"]["issued"] + 3 * RING_SIZE
    ):
        samples.append(sample(pid))
    return samples


def groups(sample, backend="gloo"):
    found = sample["recorder"]["groups"]
    return {group["name"]: group for group in found if group["backend"] == backend}


def without(keys, value):
    if isinstance(value, dict):
        return {key: without(keys, item) for key, item in value.items() if key not in keys}
    return [without(keys, item) for item in value] if isinstance(value, list) else value


def comparable(sample, backend="gloo"):
    """Without what only one source has, or what depends on the other backends."""
    left_out = {"history", "stack", "stack_id", "site", "tid", "arrival_ages_us", "order"}
    return without(left_out, groups(sample, backend))


def own_dump(seen, name, rank):
    return pickle.loads((seen.folder / name / f"trace_{rank}").read_bytes())


def recorder_gaps(sample):
    return [gap for gap in sample["gaps"] if gap["what"].startswith("collectives")]


@pytest.mark.parametrize("stage", ["fresh", "wrapped", "reset"])
def test_memory_gives_what_the_dump_gives(seen, stage):
    dumped = samples_of_dumps(seen.folder / stage)
    assert [without({"tid", "history"}, sample["recorder"]) for sample in seen.live[stage]] == [
        without({"tid", "history"}, sample["recorder"]) for sample in dumped
    ]
    assert not any(map(recorder_gaps, seen.live[stage]))


def test_summary_agrees_with_the_entries_as_python_reads_them(seen):
    for stage in ("fresh", "wrapped"):
        entries = own_dump(seen, stage, 0)["entries"]
        times = [entry["time_created_ns"] for entry in entries]
        recorder = seen.live[stage][0]["recorder"]
        assert recorder["issued"] == entries[-1]["record_id"] + 1
        assert recorder["last_issue_ns"] == times[-1]
        ends = [entry["time_discovered_completed_ns"] or 0 for entry in entries]
        assert recorder["progress_ns"] == max(times + ends)
        assert 0 < recorder["longest_gap_ns"] <= recorder["progress_ns"] - times[0]
        if not any(ends):  # by release
            assert recorder["longest_gap_ns"] == max(b - a for a, b in zip(times, times[1:]))
        # History begins when the ring's oldest entry ended, and a later one can end before that.
        early = sum(0 < end < ends[0] for end in ends)
        assert recorder["gap_count"] == len(entries) - 1 - early
        assert recorder["unfinished"] == 0
    assert len(entries) == RING_SIZE
    world = groups(seen.live["wrapped"][0])["0"]
    assert world["last_issued"] == world["last_finished"] == entries[-1]["collective_seq_id"]
    assert world["arrival_ages_us"] == [(times[-1] - time) // 1000 for time in times[:-9:-1]]
    assert world["latest"]["input"] == "Float[199]"


def test_names_types_and_sizes_are_read(seen):
    world, pair = (groups(seen.live["fresh"][0])[name] for name in "01")
    assert world["description"] == "default_pg"
    assert world["latest"]["name"] == "all_gather"
    assert world["latest"]["input"] == "Float[2,1,3,1,2]"
    stacked, apart = "Float[3,2,1,3,1,2]", ", ".join(3 * ["Float[2,1,3,1,2]"])
    assert world["latest"]["output"] in (stacked, apart)  # by release
    assert pair["description"] == "a pair with a long description"
    assert pair["latest"]["input"] == "BFloat16[4]"


def test_members_are_given_only_where_the_recorder_has_them(seen):
    pair = groups(seen.live["fresh"][0])["1"]
    if "1" not in own_dump(seen, "fresh", 0)["pg_config"]:
        assert pair["members"] is None
        return
    assert pair["members"]["ranks"] == [0, 2]
    unused = groups(seen.live["fresh"][1])["2"]
    assert unused["members"]["ranks"] == [1, 2]
    assert (unused["last_issued"], unused["counts"]) == (0, COUNTS_EXACT)


def test_group_whose_entries_were_overwritten_is_not_said_to_have_issued_nothing(seen):
    pair = groups(seen.live["wrapped"][0]).get("1")
    if "1" in own_dump(seen, "wrapped", 0)["pg_config"]:
        assert pair["last_issued"] == pair["last_finished"] == 1
        assert pair["counts"] != COUNTS_EXACT
    else:
        assert pair is None


def test_running_job_is_read_without_a_torn_sample(seen):
    samples = seen.live["running"]
    assert not any(map(recorder_gaps, samples))
    worlds = [groups(sample)["0"] for sample in samples]
    issued = [world["last_issued"] for world in worlds]
    assert issued == sorted(issued)
    assert len({s["recorder"]["issued"] - count for s, count in zip(samples, issued)}) == 1
    for world in worlds:
        assert {operation["input"] for operation in world["pending"]} <= {"Float[1]"}
        assert all(operation["name"] == "all_reduce" for operation in world["pending"])


def test_each_backend_has_its_own_recorder(seen):
    if not (seen.folder / "fake").exists():
        pytest.skip("this release has no registry of recorders")
    sample, dumped = seen.live["backends"][0], samples_of_dumps(seen.folder / "fake")[0]
    assert comparable(sample, "fake") == comparable(dumped, "fake")
    (faked,) = groups(sample, "fake").values()
    assert faked["latest"]["input"] == "Float[9]"
    assert faked["latest"]["order"] == groups(sample)["0"]["latest"]["order"] + 1


@pytest.mark.parametrize("reading", ["hung", "hung-afresh"])
@pytest.mark.parametrize("form", ["hung", "hung-json"])
def test_stopped_rank_and_ranks_that_keep_the_gil_are_read(seen, reading, form):
    dumped = samples_of_dumps(seen.folder / form)
    assert list(map(comparable, seen.live[reading])) == list(map(comparable, dumped))


def test_unfinished_operations_are_listed_in_order(seen):
    waiting, absent = groups(seen.live["hung"][0]), groups(seen.live["hung"][2])
    (reduce,) = waiting["0"]["pending"]
    assert (reduce["name"], reduce["input"]) == ("all_reduce", "Float[5,7]")
    assert (reduce["kind"], reduce["peer"]) == (COLLECTIVE, -1)
    assert reduce["sequence"] == waiting["0"]["last_issued"] == absent["0"]["last_issued"] + 1
    assert waiting["0"]["last_finished"] == absent["0"]["last_finished"]
    broadcast = waiting["1"]["pending"][0]
    assert (broadcast["name"], broadcast["output"]) == ("broadcast", "Long[2]")
    assert broadcast["order"] == reduce["order"] + 1
    assert not absent["0"]["pending"]


def test_receive_names_its_peer_by_global_rank(seen):
    if not any("<-" in entry["profiling_name"] for entry in own_dump(seen, "hung", 0)["entries"]):
        pytest.skip("this release records no peer for Gloo")
    receive = groups(seen.live["hung"][0])["1"]["pending"][1]
    assert (receive["name"], receive["kind"], receive["peer"]) == ("recv", RECV, 2)


def test_memory_and_dump_give_the_call_of_an_unfinished_operation(seen):
    (reduce,) = groups(samples_of_dumps(seen.folder / "hung")[0])["0"]["pending"]
    assert groups(seen.live["hung"][0])["0"]["pending"][0]["stack"] == reduce["stack"]
    frames = [(frame["function"], Path(frame["file"]).name) for frame in reduce["stack"]["frames"]]
    assert frames[-2:] == [
        ("issue_what_never_ends", "recorded_job.py"),
        ("<module>", "recorded_job.py"),
    ]


@pytest.fixture(scope="module")
def waiting():
    """Rank 0 of a job that has waited once, as a sample and as the reports of a capture."""
    with start([WAITING_JOB], 2, RING_SIZE) as job, sampler() as sample:
        (ready,) = job.wait_ready().ready.iterdir()
        pid, tid = map(int, ready.name.split("."))
        capture = job.folder / "job.hangdx"
        hangdx("snapshot", "--pid", job.pid, "--duration=100ms", "-o", capture, expect=None)
        text = hangdx("show", capture, "--rank", 0, expect=None).stdout
        report = hangdx_json("show", capture, "--rank", 0, expect=None)
        return SimpleNamespace(pid=pid, tid=tid, sample=sample(pid), text=text, report=report)


def line_of(comment):
    lines = WAITING_JOB.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))


def test_reports_name_the_line_and_the_thread_that_issued_an_operation(waiting):
    expected = [
        ("save", line_of("the line that waited"), waiting.pid),
        ("evaluate", line_of("another line"), waiting.pid),
        ("report", line_of("the line of the second thread"), waiting.tid),
    ]
    for operation, (_, line, tid) in zip(groups(waiting.sample)["0"]["pending"][1:], expected):
        frames = operation["stack"]["frames"]
        own = next(frame for frame in frames if frame["file"] == str(WAITING_JOB))
        assert (own["line"], operation["tid"]) == (line, tid)

    (group,) = waiting.report["processes"][0]["recorder"]["groups"]
    found = [
        (operation["frame"]["function"], operation["frame"]["line"], operation["tid"])
        for operation in [group["latest"], *group["pending"][1:]]
    ]
    assert found == [expected[0], *expected]
    assert group["latest"]["frame"]["file"] == str(WAITING_JOB)
    for function, line, tid in expected:
        assert f"issued in {function} (waiting_job.py:{line}) by thread {tid}\n" in waiting.text


def test_earlier_wait_counts_only_on_its_own_line(waiting):
    pauses = {pause["site"]: pause["duration_ns"] for pause in waiting.sample["recorder"]["pauses"]}
    before, same, other, threaded = groups(waiting.sample)["0"]["pending"]
    assert pauses[same["site"]] > 2e9
    for operation in (before, other, threaded):
        assert operation["site"]
        assert operation["site"] not in pauses


def test_process_with_no_group_says_so(seen):
    (sample,) = seen.live["imported"]
    (gap,) = recorder_gaps(sample)
    assert sample["recorder"] is None
    assert "TORCH_FR_BUFFER_SIZE" in gap["remedy"]


def test_recorder_of_the_cuda_library_is_found(seen):
    if not (seen.folder / "nccl").exists():
        pytest.skip("this build has no NCCL")
    (sample,) = seen.live["nccl"]
    assert sample["recorder"] == samples_of_dumps(seen.folder / "nccl")[0]["recorder"]


def test_recorder_that_is_off_is_a_gap_that_names_the_variable():
    with start([PROGRAMS / "lone_rank.py"], 1, 0) as job, sampler() as sample:
        (ready,) = job.wait_ready().ready.iterdir()
        found = sample(int(ready.name))
    (gap,) = recorder_gaps(found)
    assert found["recorder"] is None
    assert " off" in gap["what"]
    assert "TORCH_FR_BUFFER_SIZE" in gap["remedy"]
