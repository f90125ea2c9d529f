# SPDX-License-Identifier: MIT
"""The commands on one host, through their private agent, with bad input and bad luck."""

import contextlib
import os
import pty
import signal
import stat
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from harness import COMMAND_LIMIT_S, HANGDX, Job, free_port, hangdx, hangdx_json, wait_until
from sandbox import Sandbox

LAUNCHER = """
for rank in 0 1; do
    RANK=$rank LOCAL_RANK=$rank WORLD_SIZE=2 TORCHELASTIC_RUN_ID=$0 sh -c "$1" &
done
exec sleep 600
"""
SLEEPER = 'echo $$ > "$READY_DIR/$RANK"; exec sleep 600'
FORKER = """
import os, pathlib, signal, time
signal.signal(signal.SIGTERM, lambda *_: os.fork())
pathlib.Path(os.environ["READY_DIR"], os.environ["RANK"]).write_text(str(os.getpid()))
time.sleep(600)
"""


def two_ranks(script=SLEEPER):
    name = f"job{uuid.uuid4().hex[:6]}"
    return Job(["sh", "-c", LAUNCHER, name, script], name=name).wait_ready(2)


def pid_of(job, rank):
    return int(wait_until((job.ready / str(rank)).read_text, "a rank's PID"))


def descendants(pid):
    with contextlib.suppress(OSError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield int(child)
            yield from descendants(child)


@contextlib.contextmanager
def snapshot_under_way(*args):
    """Enter when the progress line of a snapshot on a terminal shows that a round is done."""
    ours, theirs = pty.openpty()
    command = [HANGDX, "snapshot", *map(str, args)]
    streams = {"stdout": subprocess.PIPE, "stderr": theirs, "text": True}
    with subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **streams) as process:
        os.close(theirs)
        shown = b""
        while b"1 of 1 hosts, 2 of 2 ranks" not in shown:
            shown += os.read(ours, 4096)
        yield process
        process.report = process.communicate(timeout=COMMAND_LIMIT_S)[0]
    os.close(ours)


@pytest.fixture(scope="module")
def job():
    with two_ranks() as started:
        yield started


def test_a_job_is_listed(job):
    (listed,) = (entry for entry in hangdx_json("jobs")["jobs"] if entry["id"] == job.name)
    assert (listed["ranks"], listed["world_size"], listed["uid"]) == ("0-1", 2, os.getuid())
    assert any(
        line.startswith(job.name) and "0-1 of 2" in line
        for line in hangdx("jobs").stdout.splitlines()
    )


def test_an_unknown_job_or_process_is_an_error(job):
    assert "no job nonesuch; the jobs" in hangdx("snapshot", "--job=nonesuch", expect=1).stderr
    assert "2147483647" in hangdx("dump", "--pid=2147483647", expect=1).stderr


def test_dump_takes_the_children_only_when_asked(job):
    def pids(*flags):
        return {each["pid"] for each in hangdx_json("dump", "-p", job.pid, *flags)["processes"]}

    assert pids() == {job.pid}
    assert pids("-s") == {job.pid, pid_of(job, 0), pid_of(job, 1)}


def test_a_capture_is_saved_only_for_a_hang_or_on_request(job, tmp_path):
    hangdx("snapshot", "--job", job.name, "-d.1", expect=4, cwd=tmp_path)
    assert not list(tmp_path.iterdir())
    live = hangdx("snapshot", "--job", job.name, "-d.1", "-o", "a.hdx", expect=4, cwd=tmp_path)
    assert live.stdout.startswith(hangdx("show", "a.hdx", expect=4, cwd=tmp_path).stdout)


def test_a_failure_to_save_loses_neither_the_report_nor_the_capture(job, tmp_path):
    flags = ["--job", job.name, "-d.1", "-o", tmp_path / "absent" / "a.hdx"]
    run = hangdx("snapshot", *flags, expect=1, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert "2 of 2 ranks" in run.stdout and "absent/a.hdx" in run.stderr
    (saved,) = tmp_path.iterdir()
    assert str(saved) in run.stdout
    hangdx("show", saved, expect=4)


def test_an_exit_and_a_new_child_in_the_window_are_both_seen(tmp_path):
    (tmp_path / "forker.py").write_text(FORKER)
    with two_ranks(f"exec {sys.executable} {tmp_path}/forker.py") as job:
        with snapshot_under_way("--job", job.name, "-d3", "-o", tmp_path / "a.hdx") as command:
            os.kill(pid_of(job, 0), signal.SIGTERM)
            os.kill(pid_of(job, 1), signal.SIGKILL)
        children = set(descendants(pid_of(job, 0)))

    shown = hangdx_json("show", tmp_path / "a.hdx", "--rank=0", expect=None)["processes"]
    assert len(children) == 1 and children < {each["pid"] for each in shown}
    assert "rank 1: exited during the capture" in command.report


def test_a_worker_that_dies_is_replaced(job):
    with snapshot_under_way("--job", job.name, "-d2") as command:
        _agent, _spawner, worker, *_ = descendants(command.pid)
        os.kill(worker, signal.SIGKILL)
    assert command.returncode == 4 and "2 of 2 ranks" in command.report


def has_ended(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return True


def test_nothing_outlives_a_command_that_is_killed(job):
    with snapshot_under_way("--job", job.name, "-d60") as command:
        helpers = list(descendants(command.pid))
        command.kill()
    assert len(helpers) >= 3
    wait_until(lambda: all(map(has_ended, helpers)), "the agent and its workers to end", 30)


def test_an_agent_that_stops_does_not_hang_the_command(job):
    with snapshot_under_way("--job", job.name, "-d2", "--timeout=2") as command:
        os.kill(next(descendants(command.pid)), signal.SIGSTOP)
    assert command.returncode == 4 and "agent" in command.report, command.report


def test_a_rank_that_may_not_be_read_is_reported_with_the_others():
    script = "import ctypes, os, time; rank = os.environ['RANK']\n"
    script += "ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(-1))  # PR_SET_PTRACER\n"
    script += "ctypes.CDLL(None).prctl(4, int(rank == '0'))  # PR_SET_DUMPABLE\n"
    script += "print(rank, os.getpid(), file=open(os.environ['READY_DIR'] + '/' + rank, 'w'))\n"
    with Sandbox() as sandbox:
        for rank in "01":
            sandbox.login.start(
                sandbox.python, "-c", script + "time.sleep(600)", env={"RANK": rank}
            )
        sandbox.wait_ready(2)
        lines = [wait_until(file.read_text, "a PID") for file in sorted(sandbox.ready.iterdir())]
        (sandbox.home / "ranks").write_text("".join(lines))
        report = sandbox.login.hangdx("snapshot", "--rank-map=ranks", "-d.1", expect=4).stdout
        assert "may not be read" in report and "root" in report, report
        assert "<module>" in report, report
        sandbox.login.hangdx("dump", "--pid", lines[1].split()[1], expect=1)


def test_doctor_gives_a_remedy_for_whatever_is_not_right():
    run = hangdx("doctor", expect=None)
    (node,) = hangdx_json("doctor", expect=run.returncode)["nodes"]
    assert {"Capabilities", "BTF", "Yama", "Lockdown"} <= {each["name"] for each in node["checks"]}
    for check in node["checks"]:
        assert check["name"] in run.stdout and (check["status"] == "ok" or check["remedy"])
    assert run.returncode == any(check["status"] == "failed" for check in node["checks"])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("snapshot --job a --pid 1", "only one of"),
        ("snapshot --job a -d 0", "above 0"),
        ("snapshot --format nonsense", "nonsense"),
        ("snapshot --host gpu1", "--host needs"),
        ("snapshot --local --coordinator ipc:///a", "only one of"),
        ("dump", "--pid"),
        ("jobs --coordinator head:7400", "tcp://HOST:PORT"),
        ("jobs --coordinator tcp://head", "tcp://HOST:PORT"),
        ("agent", "--coordinator"),
        ("coordinator", "--listen"),
        ("keygen --state-dir a -o b", "one of --agent"),
        ("keygen --state-dir a -o b --user no-such-user", "no-such-user"),
    ],
)
def test_wrong_usage_is_explained(arguments, complaint, tmp_path):
    assert complaint in hangdx(*arguments.split(), expect=2, cwd=tmp_path).stderr


def test_an_absent_coordinator_is_an_error_unless_a_flag_overrides_the_variable(tmp_path):
    env = os.environ | {"HANGDX_COORDINATOR": f"ipc://{tmp_path}/absent"}
    assert "cannot connect to ipc://" in hangdx("nodes", env=env, expect=1).stderr
    assert "1 of 1 hosts answer" in hangdx("nodes", "--local", env=env).stdout


def test_keygen_keeps_keys_private_and_replaces_none(tmp_path):
    flags = ["--state-dir", tmp_path / "state", "--operator", "-o", tmp_path / "key"]
    hangdx("keygen", *flags)
    files = [tmp_path / "key", *(tmp_path / "state").iterdir()]
    before = [file.read_text() for file in files]
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    assert "exists" in hangdx("keygen", *flags, expect=1).stderr
    assert [file.read_text() for file in files] == before

    (tmp_path / "key").chmod(0o644)
    route = ["--coordinator", f"tcp://127.0.0.1:{free_port()}", "--key", tmp_path / "key"]
    assert "chmod 600" in hangdx("jobs", *route, expect=1).stderr


def test_the_coordinator_does_not_replace_a_file_with_its_socket(tmp_path):
    (tmp_path / "file").write_text("precious")
    hangdx("coordinator", "--listen", f"ipc://{tmp_path}/file", expect=1)
    assert (tmp_path / "file").read_text() == "precious"


def test_an_agent_on_standard_streams_ends_with_its_input():
    run = hangdx("agent", "--stdio", input="a login banner\n")
    assert run.stdout.startswith("hdx<")
    assert "pipes" in hangdx("agent", "--stdio", stdin=subprocess.DEVNULL, expect=1).stderr
