# SPDX-License-Identifier: MIT
"""Finding jobs from the command line, and what is said when that fails."""

import sys

import pytest
from harness import Job, hangdx, mpirun
from sandbox import PROGRAMS, UID, Sandbox, rank_pids, reported_pids


@pytest.fixture(scope="module")
def host():
    """A host where an ordinary user runs the job "mine", and root the job "theirs"."""
    with Sandbox() as sandbox:
        for name, size in (("mine", 2), ("theirs", 1)):
            for rank in range(size):
                env = {"RANK": str(rank), "WORLD_SIZE": str(size), "MASTER_ADDR": "login"}
                env |= {"TORCHELASTIC_RUN_ID": name, "FILE": f"{name}{rank}", "TOKEN": "hunter2"}
                command = [sandbox.python, "-S", sandbox.programs / "idle.py", "FILE", "hunter2"]
                sandbox.login.start(*command, env=env, root=name == "theirs")
        sandbox.wait_ready(3)
        yield sandbox.login


def test_jobs_lists_a_users_own_jobs_and_root_sees_all(host):
    (mine,) = host.hangdx_json("jobs")["jobs"]
    assert (mine["id"], mine["ranks"], mine["world_size"], mine["uid"]) == ("mine", "0-1", 2, UID)
    text = host.hangdx("jobs", root=True).stdout
    assert all(word in text for word in ("mine", "theirs", mine["name"], "idle.py")), text


def test_an_unknown_job_lists_the_jobs_that_exist(host):
    error = host.hangdx("snapshot", "--job=mien", root=True, expect=1).stderr
    assert all(word in error for word in ("no job mien", "mine", "theirs")), error


def test_the_only_job_is_taken_and_several_are_refused(host):
    report = host.hangdx_json("snapshot", "--duration=100ms", expect=None)
    assert report["job"]["id"] == "mine"
    error = host.hangdx("snapshot", root=True, expect=1).stderr
    assert all(word in error for word in ("mine", "theirs", "--job")), error


def test_a_host_with_no_job_says_so(host):
    empty = host.sandbox.add_host("empty")
    assert empty.hangdx_json("jobs")["jobs"] == []
    assert "no job" in empty.hangdx("snapshot", expect=1).stderr


def test_no_argument_or_other_variable_is_kept(host):
    host.hangdx("snapshot", "--duration=100ms", "-o", "kept.hdx", expect=None)
    shown = host.hangdx("show", "kept.hdx", "--rank=0", "--json", expect=None).stdout
    assert "idle.py" in shown and "hunter2" not in shown + host.hangdx("jobs", "--json").stdout


def test_another_users_process_gets_the_remedy(host):
    theirs = reported_pids(host.sandbox.ready)[-1]
    run = host.hangdx("dump", "--pid", theirs, expect=None)
    said = run.stdout + run.stderr
    assert "another user" in said and ("sudo" in said or "as root" in said), said


def checks_of(host):
    (node,) = host.hangdx_json("doctor", expect=None)["nodes"]
    return {check["name"]: check for check in node["checks"]}


def test_doctor_tells_an_ordinary_user_what_is_missing_and_the_fix(host):
    checks = checks_of(host)
    assert {"BTF", "Yama", "Lockdown", "Perf events"} <= checks.keys()
    for name, fix in (("Capabilities", "sudo"), ("Other users", "sudo"), ("Container", "hostPID")):
        assert checks[name]["status"] == "limited" and fix in checks[name]["remedy"]
    assert all(check["remedy"] for check in checks.values() if check["status"] != "ok")


def test_doctor_notices_hidepid(host):
    hidden = host.sandbox.add_host("hidden")
    assert checks_of(hidden)["/proc"]["status"] == "ok"
    hidden.run("mount", "-o", "remount,hidepid=2", "/proc", root=True)
    assert "hidepid hides" in checks_of(hidden)["/proc"]["detail"]


def test_the_ranks_of_mpirun_are_found_below_it_through_a_wrapper():
    rank = f"{sys.executable} -S {PROGRAMS}/idle.py OMPI_COMM_WORLD_RANK | cat"
    with mpirun("sh", ranks=3, args=["-c", rank]) as job:
        job.wait_ready(3)
        assert rank_pids(hangdx, job.folder, ["--pid", job.pid], 3) == reported_pids(job.ready)


def test_a_rank_map_names_the_ranks_of_an_unknown_launcher(tmp_path):
    with Job(["sleep", "600"]) as first, Job(["sleep", "600"]) as second:
        path = tmp_path / "ranks.csv"
        path.write_text(f"pid,rank\r\n{first.pid},1\r\n{second.pid},0\r\n")
        assert rank_pids(hangdx, tmp_path, ["--rank-map", path], 2) == [second.pid, first.pid]
        path.write_text(f"0 {first.pid}\n0 {second.pid}\n")
        assert "line 2" in hangdx("snapshot", "--rank-map", path, expect=1).stderr


def test_flags_of_via_that_lack_their_partner_are_wrong_usage():
    assert "needs --hosts" in hangdx("snapshot", "--via=ssh", expect=2).stderr
    assert "need --via" in hangdx("snapshot", "--hosts=gpu1", expect=2).stderr
    assert "expected slurm" in hangdx("snapshot", "--via=telnet", expect=2).stderr
