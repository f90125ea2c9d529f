# SPDX-License-Identifier: MIT
"""hangdx while its own log, disk and processes fail.

The cases mostly wait, so each claim is a function that runs beside the others.
"""

import contextlib
import fcntl
import json
import os
import signal
import sqlite3
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import HANGDX, IMPATIENT, Job, hangdx, hangdx_json, wait_until
from watching import descendants, descriptors

DYING_MOUNT = Path(__file__).parent / "job_text/dying_mount.py"
BLOCK = "import os; os.read(os.pipe()[0], 1)"
TIMEOUT_LINE = (
    "[rank0]:[E626 06:24:44.903881913 ProcessGroupNCCL.cpp:616] [Rank 0] Watchdog caught "
    "collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE, NumelIn=16, NumelOut=16, "
    "Timeout(ms)=600000) ran for 600012 milliseconds before timing out.\n"
)
TELL = {"HANGDX_ON_HANG": 'echo loud; echo $HANGDX_INCIDENT >> "$TMPDIR/told"'}
CLAIMS = []


def claim(function):
    CLAIMS.append(function)
    return function


def needs_root():
    if os.geteuid() or not Path("/dev/fuse").exists():
        pytest.skip("mounts and PID namespaces need root and /dev/fuse")


def rank_variables(name):
    store = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1", "TORCHELASTIC_RUN_ID": name}
    return {"RANK": "0", "WORLD_SIZE": "1"} | store


def stuck_job(program=BLOCK):
    name = f"job{uuid.uuid4().hex[:6]}"
    return Job([sys.executable, "-c", program], rank_variables(name), name)


def watch(job, *flags, prefix=(), **options):
    command = [HANGDX, "watch", "--job", job.name, IMPATIENT, f"--state-dir={job.folder}/state"]
    return Job([*prefix, *command, *flags], TELL, **options)


def told(watcher):
    path = watcher.folder / "told"

    def read():
        has_ended = watcher.process.poll() is not None
        assert path.exists() or not has_ended, watcher.process.returncode
        return path.exists() and path.read_text().split()

    try:
        return wait_until(read, "the hook", 60)
    except AssertionError as error:
        raise AssertionError(f"{error}\n{watcher.log.read_text()}") from None


def logged(watcher, text):
    wait_until(lambda: text in watcher.log.read_text(), repr(text), 60)


def incidents(job):
    return hangdx_json("history", "--incidents", f"--state-dir={job.folder}/state")["entries"]


def called(name, below):
    def find():
        with contextlib.suppress(OSError):
            return [
                p for p in descendants(below) if Path(f"/proc/{p}/comm").read_text() == name + "\n"
            ]

    return wait_until(find, name, 60)


def on_dying_mount(script):
    """Run a shell script, and then "$@" if it ends with exec. $TMPDIR/mount dies with `dead`."""
    needs_root()
    mount = ["unshare", "--mount", sys.executable, DYING_MOUNT, __file__]
    return [*mount, "sh", "-c", script, "sh"]


def exit_code(runner):
    path = runner.folder / "code"
    return int(wait_until(lambda: path.exists() and path.read_text(), "the command's end", 60))


@claim
def a_full_pipe_for_a_log_holds_up_neither_the_hook_nor_the_end():
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    with stuck_job() as job, watch(job, stdout=writer, stderr=writer) as watcher:
        assert told(watcher) == ["1"]
        watcher.process.terminate()
        assert watcher.process.wait(60) == 3
    os.close(reader)
    os.close(writer)


@claim
def a_log_on_a_dead_mount_holds_up_neither_the_hook_nor_the_end():
    script = 'cd $TMPDIR; (exec >>mount/log 2>&1; : >dead; exec "$@" --once); echo $? >code'
    with stuck_job() as job, watch(job, prefix=on_dying_mount(script)) as watcher:
        assert exit_code(watcher) == 3 and told(watcher) == ["1"]


@claim
def a_snapshot_in_a_dead_folder_gives_its_verdict_and_saves_elsewhere():
    prefix = on_dying_mount('cd $TMPDIR/mount; : >$TMPDIR/dead; "$@"; echo $? >$TMPDIR/code')
    with (
        stuck_job() as job,
        Job([*prefix, HANGDX, "snapshot", "--job", job.name, IMPATIENT]) as command,
    ):
        assert exit_code(command) == 3
        text = command.log.read_text()
        assert text.startswith("HUNG") and "its disk does not answer" in text
        (saved,) = command.folder.glob("*.hdx")
        assert str(saved) in text and hangdx("show", saved, expect=3)


@claim
def a_key_on_a_dead_mount_is_an_error_and_no_hang():
    prefix = on_dying_mount('cd $TMPDIR; : >dead; "$@"; echo $? >code')
    flags = ["--coordinator=tcp://127.0.0.1:1", "--key=mount/log", "--timeout=1s"]
    with Job([*prefix, HANGDX, "jobs", *flags]) as command:
        assert exit_code(command) == 1
        assert "reading mount/log does not return" in command.log.read_text()


@claim
def a_timeout_is_notified_while_the_history_is_on_a_dead_mount():
    prefix = on_dying_mount('cd $TMPDIR; : >dead; exec "$@" --state-dir=mount/state')
    busy = "import time\nwhile True: time.sleep(0.05)"
    with stuck_job(busy) as job:
        log = job.folder / "other.log"
        log.touch()
        with watch(job, "--patience=1h", "--log", log, prefix=prefix) as watcher:
            logged(watcher, "watching job")
            wait_until(
                lambda: str(log) in descriptors(descendants(watcher.pid)), "the log's opening"
            )
            with log.open("a") as lines:
                lines.write(TIMEOUT_LINE)
            assert told(watcher) == ["0"]


@claim
def a_locked_history_gets_the_incident_once_it_is_free():
    with stuck_job() as job:
        (job.folder / "state").mkdir()
        lock = sqlite3.connect(job.folder / "state/history.db")
        lock.execute("BEGIN EXCLUSIVE")
        with watch(job) as watcher:
            assert told(watcher) == ["0"]
            lock.close()
            logged(watcher, "the history works again")
            assert wait_until(lambda: incidents(job), "the incident", 60)[0]["raised"]
            assert told(watcher) == ["0"]


@claim
def an_incident_that_no_history_takes_is_saved_as_a_file():
    with stuck_job() as job, watch(job, "--state-dir=/proc/none", "--once") as watcher:
        assert watcher.process.wait(60) == 3
        (saved,) = watcher.folder.glob("*.hdx")
        assert str(saved) in watcher.log.read_text() and hangdx("show", saved, expect=3)


@claim
def a_damaged_history_is_kept_whole_and_an_open_incident_is_stored_again():
    with stuck_job() as job, watch(job, "--sample-interval=1s") as watcher:
        (incident,) = told(watcher)
        damage = os.urandom(8192)
        with open(job.folder / "state/history.db", "r+b") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)
            file.write(damage)
        logged(watcher, "the history is damaged")
        assert next((job.folder / "state").glob("*.damaged-*[0-9]")).read_bytes()[:8192] == damage
        show = ["show", incident, f"--state-dir={job.folder}/state"]
        wait_until(lambda: hangdx(*show, expect=None).returncode == 3, "the capture", 60)


@claim
def a_later_watch_closes_the_incident_of_a_killed_one_but_not_of_a_live_one():
    with stuck_job() as job, stuck_job() as other, watch(job) as first:
        told(first)
        shared = f"--state-dir={job.folder}/state"
        with watch(other, shared, "--patience=1h") as second:
            logged(second, "watching job")
            second.process.terminate()
            second.process.wait(60)
        assert [entry["state"] for entry in incidents(job) if entry["raised"]] == ["open"]
        first.close()
        with watch(other, shared, "--patience=1h"):
            wait_until(lambda: incidents(job)[-1]["state"] == "unwatched", "its closing", 60)


@claim
def a_watch_of_the_same_job_takes_the_incident_up_and_does_not_notify_again():
    with stuck_job() as job:
        with watch(job) as first:
            told(first)
            logged(first, "all stacks")
            wait_until(lambda: is_marked(job), "the mark", 60)
        with watch(job, "--once") as second:
            assert second.process.wait(60) == 3 and "HUNG" in second.log.read_text()
            assert not (second.folder / "told").exists() and len(incidents(job)) == 1


def is_marked(job):
    with contextlib.closing(sqlite3.connect(job.folder / "state/history.db")) as history:
        return history.execute("SELECT 1 FROM entries WHERE is_notified = 1").fetchall()


WAITING_HOOK = "--on-hang=echo >>$TMPDIR/told 1; until [ -e $TMPDIR/go ]; do sleep 0.1; done"


@claim
def a_notification_that_a_locked_history_could_not_note_is_noted_later():
    with stuck_job() as job, watch(job, WAITING_HOOK) as watcher:
        told(watcher)
        wait_until(lambda: any(entry["raised"] for entry in incidents(job)), "the incident", 60)
        with contextlib.closing(sqlite3.connect(job.folder / "state/history.db")) as lock:
            lock.execute("BEGIN EXCLUSIVE")
            (watcher.folder / "go").touch()
            logged(watcher, "database is locked")
        wait_until(lambda: is_marked(job), "the mark", 60)


@claim
def a_hook_that_outlasts_its_watch_counts_as_run():
    with stuck_job() as job, watch(job, WAITING_HOOK) as watcher:
        told(watcher)
        watcher.process.terminate()
        watcher.process.wait(60)
        assert is_marked(job)


@claim
def a_closed_standard_input_loses_no_log():
    with stuck_job() as job, watch(job, prefix=["sh", "-c", 'exec "$@" <&-', "sh"]) as watcher:
        logged(watcher, "HUNG")


def hurt(name, how):
    def check():
        with stuck_job() as job, watch(job, "--patience=8s") as watcher:
            logged(watcher, "watching job")
            for pid in called(name, watcher.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, how)
            assert len(told(watcher)) == 1

    check.__name__ = f"a_hang_is_notified_after_{how.name}_to_{name}"
    return check


for process in ("hangdx", "hangdx-spawner", "hangdx-worker", "hangdx-log"):
    CLAIMS += [hurt(process, signal.SIGKILL), hurt(process, signal.SIGSTOP)]


@claim
def the_watch_of_run_outlives_signals_to_the_jobs_group_and_its_own_death():
    handlers = "import signal; [signal.signal(s, lambda *_: 0) for s in (1, 10, 12, 15)]; " + BLOCK
    with stuck_job() as folder:
        settings = {"HANGDX_STATE_DIR": str(folder.folder), "HANGDX_PATIENCE": "8s"}
        command = [HANGDX, "run", "--watch", "--", sys.executable, "-c", handlers]
        variables = rank_variables(folder.name + "ran") | TELL | settings
        with Job(command, variables, start_new_session=True) as job:
            logged(job, "watching job")
            for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM):
                os.killpg(job.pid, number)
            others = [pid for pid in job.pids() if pid != job.pid]
            for pid in others:
                os.kill(pid, signal.SIGUSR1)
            keeper = max(others, key=lambda pid: len(descendants(pid)))
            os.kill(descendants(keeper)[0], signal.SIGKILL)
            logged(job, "started again")
            assert len(told(job)) == 1


@claim
def as_a_containers_first_process_run_passes_signals_and_the_exit_code_on():
    needs_root()
    program = """
import os, signal, sys
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
try:
    os.wait()
except ChildProcessError:
    print("no child", flush=True)
    signal.pause()
"""
    command = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", HANGDX, "run"]
    with stuck_job() as folder:
        state = {"HANGDX_STATE_DIR": str(folder.folder)}
        with Job([*command, "--watch", "--", sys.executable, "-c", program], state) as job:
            logged(job, "no child")
            os.kill(descendants(job.pid)[0], signal.SIGTERM)
            assert job.process.wait(60) == 7


@claim
def a_containers_job_gets_a_signal_to_its_group_once_and_its_terminals_hang_up():
    needs_root()
    program = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGRTMIN, signal.SIGHUP})
input()
os.killpg(0, signal.SIGRTMIN)
print("ready", flush=True)
signal.sigwait({signal.SIGHUP})
os._exit(10 + len(list(iter(lambda: signal.sigtimedwait({signal.SIGRTMIN}, 1), None))))
"""
    command = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "setsid", "--ctty"]
    command += [HANGDX, "run", "--watch", "--", sys.executable, "-c", program]
    outside, inside = os.openpty()
    with stuck_job() as folder:
        state = {"HANGDX_STATE_DIR": str(folder.folder)}
        with Job(command, state, stdin=inside) as job:
            os.close(inside)
            os.write(outside, b"\n")
            logged(job, "ready")
            os.close(outside)
            assert job.process.wait(60) == 11


@claim
def a_host_that_never_starts_leaves_the_others_a_share_of_the_timeout():
    with stuck_job() as job:
        ssh = job.folder / "ssh"
        ssh.write_text(
            '#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done\n'
            '[ "$2" = dead ] && exec sleep 600\nshift 2; exec sh -c "$*"\n'
        )
        ssh.chmod(0o755)
        env = os.environ | {"PATH": f"{job.folder}:{os.environ['PATH']}"}
        flags = ["--via=ssh", "--hosts=live,dead", "--job", job.name, IMPATIENT, "--json"]
        run = hangdx("snapshot", *flags, expect=3, env=env, cwd=job.folder)
        assert json.loads(run.stdout)["capture"]["ranks_seen"] == 1


@pytest.fixture(scope="module")
def outcomes(request):
    """Of the claims that were selected."""
    items = [item for item in request.session.items if item.module is request.module]
    chosen = [item.callspec.params["function"] for item in items]
    with ThreadPoolExecutor(len(chosen)) as pool:
        yield {function: pool.submit(function) for function in chosen}


@pytest.mark.parametrize("function", CLAIMS, ids=lambda function: function.__name__)
def test_that(outcomes, function):
    outcomes[function].result()
