# SPDX-License-Identifier: MIT
"""A job's logs and source lines: finding them, the rights they are read with, and dead mounts."""

import contextlib
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from harness import HANGDX, Job, hangdx, mpirun, wait_until
from sandbox import Sandbox
from test_unwind_sick import needs_fuse
from unwinding import AS_NOBODY, NOBODY, dump, needs_root, running_agent, wait_asleep
from watching import light_job

HELPERS = Path(__file__).with_name("job_text")
PYTHON = shutil.which("python3", path=os.defpath)  # which any user can run
GROUP = 45873
WAITING_LINE = "time.sleep(600)  # for the shard"
# One write for each line, since mpirun mixes the two streams.
PROGRAM = f"""\
import os, sys, time
print("step 7, loss <0.5 and falling" + os.linesep, end="", flush=True)
print("no shard" + os.linesep, end="", file=sys.stderr, flush=True)
def wait():
\tos.close(os.open(f"{{os.environ['READY_DIR']}}/{{os.getpid()}}", os.O_CREAT))
\t{WAITING_LINE}
wait()
"""
OUTPUT, ERROR = "step 7, loss <0.5 and falling", "no shard"
# Reads the terminal as an editor or a terminal's window does, and has a log of its own.
TERMINAL = """
import os, pty, sys
if (terminal := pty.fork())[0] == 0:
    os.execv(sys.argv[1], sys.argv[1:])
print("the window's own message", flush=True)
while os.read(terminal[1], 100):
    pass
"""


@pytest.fixture
def folder():
    """One that any user can enter, with the program in it."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        Path(name, "train.py").write_text(PROGRAM)
        Path(name, "train.py").chmod(0o644)
        yield Path(name)


def ready_pid(job):
    pid = int(next(job.wait_ready().ready.iterdir()).name)
    wait_asleep(pid)
    return pid


@contextlib.contextmanager
def running(folder, line="{train}", **options):
    """Give the PID of the program, which the shell's `line` starts."""
    line = line.format(train=f"{PYTHON} train.py")
    with Job(["sh", "-c", line], cwd=folder, **options) as job:
        yield ready_pid(job)


def logs_in(process):
    return {Path(log["path"]).name: log["lines"] for log in process["logs"]}


def logs_of(pid):
    process = dump(pid, "proc")
    assert process["not_seen"] == []
    return logs_in(process)


def report_of(pid, *flags):
    return hangdx("dump", "--pid", pid, *flags).stdout


def wait_written(log):
    wait_until(lambda: log.exists() and ERROR in log.read_text(), "the output")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("{train} >all 2>&1", {"all": [OUTPUT, ERROR]}),
        ("{train} >out 2>err", {"out": [OUTPUT], "err": [ERROR]}),
        ("exec >all 2>&1; rm all; {train}", {"all (deleted)": [OUTPUT, ERROR]}),
        ("{train} >/dev/null 2>&1", {}),
    ],
    ids=["together", "apart", "deleted", "nowhere"],
)
def test_the_log_is_the_file_that_the_output_goes_to(folder, line, expected):
    with running(folder, line) as pid:
        assert logs_of(pid) == expected


@pytest.mark.parametrize("rest", ["tee all >/dev/null", "cat | tee -a all", "tee | cat >all"])
def test_the_log_is_found_at_the_end_of_a_pipeline(folder, rest):
    with running(folder, f"{{train}} 2>&1 | {rest}") as pid:
        wait_written(folder / "all")
        assert logs_of(pid) == {"all": [OUTPUT, ERROR]}


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")
def test_the_log_is_found_through_mpirun(folder):
    with mpirun(PYTHON, ranks=1, args=[folder / "train.py"]) as job:
        pid = ready_pid(job)
        wait_until(lambda: all(line in job.log.read_text() for line in (OUTPUT, ERROR)), "output")
        assert {OUTPUT, ERROR} <= set(logs_of(pid)["log"])


def test_a_terminal_is_no_log_and_neither_is_that_of_its_window(folder):
    with Job([PYTHON, "-c", TERMINAL, PYTHON, folder / "train.py"]) as job:
        wait_until(job.log.read_text, "the window's message")
        assert logs_of(ready_pid(job)) == {}


def test_only_the_end_of_a_huge_log_is_read(folder):
    with running(folder, "truncate -s 1T all; echo >>all; {train} >>all 2>&1") as pid:
        assert logs_of(pid) == {"all": [OUTPUT, ERROR]}


@contextlib.contextmanager
def cgroup(name):
    roots = [Path("/sys/fs/cgroup"), Path("/sys/fs/cgroup/unified")]
    roots = [r for r in roots if (r / "cgroup.controllers").exists() and os.access(r, os.W_OK)]
    if not roots:
        pytest.skip("no cgroup may be made here")
    (group := roots[0] / name).mkdir()
    try:
        yield group
    finally:
        remove = ["rmdir", group]
        wait_until(lambda: subprocess.call(remove, stderr=subprocess.DEVNULL) == 0, "it to end")


@needs_root
@pytest.mark.parametrize("kind", ["cri", "docker"])
def test_a_containers_log_is_read_without_its_wrapping(folder, kind):
    name = secrets.token_hex(32)
    log = {
        "cri": "/var/log/pods/team_trainer-0_7f3a/pytorch/0.log",
        "docker": f"/var/lib/docker/containers/{name}/{name}-json.log",
    }[kind]
    script = "mount -t tmpfs none /var/log; mount -t tmpfs none /var/lib"
    script += f"; mkdir -p /var/log/containers {Path(log).parent}"
    if kind == "cri":
        script += f"; ln -s {log} /var/log/containers/trainer-0_team_pytorch-{name}.log"
    with cgroup(f"hangdx-test-{name}.scope") as group, Sandbox() as sandbox:
        host = sandbox.login
        host.run("sh", "-ec", script, root=True)
        runtime = [PYTHON, HELPERS / "runtime.py", kind, log, group]
        host.start(*runtime, PYTHON, folder / "train.py", root=True)
        sandbox.wait_ready(1)
        sandbox.wait(lambda: ERROR in host.run("cat", log, root=True).stdout, "the output")
        pid = next(sandbox.ready.iterdir()).name
        (process,) = host.hangdx_json("dump", "--pid", pid, root=True)["processes"]
    assert [(one["path"], one["lines"]) for one in process["logs"]] == [(log, [OUTPUT, ERROR])]


@contextlib.contextmanager
def restricted(folder, groups):
    """A job of an ordinary user, whose log and source only root and GROUP may now read."""
    with (
        (folder / "all").open("w") as log,
        running(folder, stdout=log, stderr=log, **AS_NOBODY | {"extra_groups": groups}) as pid,
    ):
        for name in "all", "train.py":
            os.chown(folder / name, 0, GROUP)
            (folder / name).chmod(0o640)
        yield pid


@needs_root
def test_root_shows_nothing_that_the_jobs_user_may_not_read(folder):
    with restricted(folder, []) as pid:
        report = report_of(pid)
    assert "train.py:6" in report and "may not read it" in report
    assert ERROR not in report and WAITING_LINE not in report


@needs_root
def test_what_one_of_the_jobs_groups_may_read_is_shown(folder):
    with restricted(folder, [GROUP - 1, GROUP]) as pid:
        report = report_of(pid)
    assert ERROR in report and WAITING_LINE in report


@needs_root
@pytest.mark.parametrize(("mode", "is_shown"), [(0o700, False), (0o755, True)])
def test_another_users_launcher_opens_no_folder_to_the_job(folder, mode, is_shown):
    (folder / "logs").mkdir()
    (folder / "logs").chmod(mode)
    as_nobody = f"setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups"
    with running(folder, f"umask 22; {as_nobody} {{train}} 2>&1 | cat >logs/all") as pid:
        wait_written(folder / "logs/all")
        report = report_of(pid)
    assert (ERROR in report, "may not read it" in report) == (is_shown, not is_shown)


@needs_root
def test_a_reader_that_cannot_become_the_jobs_user_reads_nothing_and_says_so(folder):
    rights = "+sys_ptrace,+dac_read_search"
    command = ["setpriv", f"--reuid={GROUP}", f"--inh-caps={rights}", f"--ambient-caps={rights}"]
    with running(folder, **AS_NOBODY) as pid:
        command += [HANGDX, "dump", f"--pid={pid}"]
        report = subprocess.check_output(command, text=True, timeout=60)
    assert "train.py:6" in report and "another user's" in report
    assert ERROR not in report and WAITING_LINE not in report


ONE_LINE = (
    "import os; open(f\"{os.getenv('READY_DIR')}/{os.getpid()}\", 'w'); os.read(os.pipe()[0], 1)"
)
LAST_LINE = PROGRAM.replace(f"\t{WAITING_LINE}\nwait()\n", f"wait()\n{WAITING_LINE}")
ACCENTED = PROGRAM.replace("the shard", "the café")
SAVED_FILES = {
    "bom": (ONE_LINE.encode("utf-8-sig"), ONE_LINE[:40]),
    "crlf": (PROGRAM.replace("\n", "\r\n").encode(), WAITING_LINE),
    "cr": (PROGRAM.replace("\n", "\r").encode(), WAITING_LINE),
    "tabs": (PROGRAM.replace("  # for", "\t\t# for").encode(), WAITING_LINE),
    "form feed": (f"\f\n# \u2028\v\n{PROGRAM}".encode(), WAITING_LINE),
    "no final newline": (LAST_LINE.encode(), WAITING_LINE),
    "utf-8": (ACCENTED.encode(), "time.sleep(600)  # for the café"),
    "latin-1": (
        f"# coding: latin-1\n{ACCENTED}".encode("latin-1"),
        r"time.sleep(600)  # for the caf\xe9",
    ),
}


@pytest.mark.parametrize(("content", "line"), SAVED_FILES.values(), ids=SAVED_FILES)
def test_the_source_line_is_right_however_the_file_was_saved(folder, content, line):
    (folder / "train.py").write_bytes(content)
    with running(folder) as pid:
        assert any(shown.strip().startswith(line) for shown in report_of(pid).splitlines())


def test_a_very_long_line_is_cut_and_the_next_is_still_right(folder):
    (folder / "train.py").write_text(
        PROGRAM.replace("the shard", "the shard" + " and so on" * 10**5)
    )
    with running(folder) as pid:
        lines = [line.strip() for line in report_of(pid).splitlines()]
    assert any(line.startswith(f"{WAITING_LINE} and so on") for line in lines)
    assert "wait()" in lines and max(map(len, lines)) < 500


def test_a_file_that_was_edited_after_the_start_is_left_out_even_for_a_later_fork(folder):
    forks = "import os, sys\nif sys.stdin.readline() and not os.fork():\n\twait()\nos.wait()\n"
    source = folder / "train.py"
    source.write_text(PROGRAM.removesuffix("wait()\n") + forks)
    with Job([PYTHON, source], stdin=subprocess.PIPE) as job, job.process.stdin as orders:
        wait_written(job.log)
        began = time.time()

        def edit():
            source.write_text("print('edited')\n" * 20)
            return source.stat().st_mtime > began + 2.1  # the clocks may differ by two seconds

        wait_until(edit, "a later time")
        os.write(orders.fileno(), b"\n")
        for pid in ready_pid(job), job.pid:
            report = " ".join(report_of(pid).split())
            assert "'edited'" not in report
            assert re.search(r"NOT SEEN .*train.py: it has changed since", report), report


@contextlib.contextmanager
def on_dying_mount(folder, ranks):
    """Ranks whose source and log are on a mount that has stopped answering."""
    line = light_job(folder.name, "", ranks, "train.py", PYTHON)
    line = ["sh", "-c", 'cd "$TMPDIR/mount" && exec "$@" >>log 2>&1', "sh", *line]
    server = ["unshare", "--mount", sys.executable, HELPERS / "dying_mount.py", folder / "train.py"]
    with Job([*server, *line]) as job:
        pids = [int(file.name) for file in job.wait_ready(ranks).ready.iterdir()]
        for pid in pids:
            wait_asleep(pid)
        report = report_of(pids[0])
        assert ERROR in report and WAITING_LINE in report
        (job.folder / "dead").touch()
        yield job, pids


@needs_root
@needs_fuse
def test_a_dead_mount_costs_a_snapshot_only_the_text_and_leaves_nothing_behind(folder):
    command = [HANGDX, "snapshot", "--job", folder.name, "--duration=3s", "--timeout=10s"]
    capture = folder / "capture.hdx"
    with on_dying_mount(folder, 4) as (mount, _), Job([*command, "-o", capture]) as snapshot:
        assert snapshot.process.wait(13) in (0, 3, 4)
        report = " ".join(snapshot.log.read_text().split())
        assert "4 of 4 ranks seen" in report and "look for a dead mount" in report, report
        mount.process.kill()
        wait_until(lambda: not snapshot.pids(), "the readers to end", 30)
    # A round without its whole stack would end a rank's slices, or begin them late.
    trace = json.loads(hangdx("show", capture, "--format=chrometrace", expect=None).stdout)
    slices = [event for event in trace["traceEvents"] if event["ph"] in "BE"]
    for rank in {event["pid"] for event in slices}:
        (begin, end) = sorted({event["ts"] for event in slices if event["pid"] == rank})
        assert end - begin > 2_000_000
    assert sum(event.get("name", "").startswith("wait ") for event in slices) == 4


@needs_root
@needs_fuse
def test_one_jobs_dead_mount_does_not_hide_the_text_of_another(folder):
    with (
        running_agent() as (flags, _),
        running(folder) as healthy,
        on_dying_mount(folder, 1) as (_, (stuck,)),
    ):
        assert "dead mount" in report_of(stuck, *flags)
        report = report_of(healthy, *flags)
    assert ERROR in report and WAITING_LINE in report and "dead mount" not in report
