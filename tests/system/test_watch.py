# SPDX-License-Identifier: MIT
"""`hangdx watch`, with no services: its triggers, its notifications and its history."""

import contextlib
import functools
import http.server
import importlib.util
import json
import os
import signal
import sqlite3
import subprocess
import threading
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from harness import HANGDX, Job, hangdx, hangdx_json, mpirun, torchrun, wait_until
from truth import CASES
from unwinding import why_no_small_bpf
from watching import (
    OBEDIENT,
    PLACE,
    WATCHDOG_FUNCTIONS,
    Orders,
    build_stand_in,
    descendants,
    descriptors,
    light_job,
    probe_count,
)

LINE = (
    "3: \x1b[31m[rank1]:[E626 06:24:44.903881913 ProcessGroupNCCL.cpp:616] [Rank 1] Watchdog "
    "caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE, NumelIn=16, "
    "NumelOut=16, Timeout(ms)=600000) ran for 600012 milliseconds before timing out.\x1b[0m\n"
)
SECRET = "T000/B000/hush"
FIRST_LOOK_WITHOUT_A_SIGN = timedelta(seconds=17)


def need_probes():
    if why_no_small_bpf():
        pytest.skip(why_no_small_bpf())


class Watch(Job):
    def __init__(self, job, *flags, env=None):
        self.state = job.folder / f"state{len(list(job.folder.glob('state*')))}"
        self.state.mkdir()
        command = [HANGDX, "watch", "--pid", job.pid, "--state-dir", self.state, *flags]
        self.event_log = self.state / "events"
        self.event_log.touch()
        note = f"echo $HANGDX_INCIDENT_EVENT $HANGDX_INCIDENT_CAUSE >> {self.event_log}"
        super().__init__(command, {"HANGDX_ON_HANG": note, "HANGDX_ON_END": note} | (env or {}))
        self.wait_for("watching job")

    def events(self):
        return self.event_log.read_text().splitlines()

    def wait_for(self, text):
        def is_there():
            has_ended = self.process.poll() is not None
            assert text in self.log.read_text() or not has_ended, self.log.read_text()
            return text in self.log.read_text()

        wait_until(is_there, repr(text))

    def incidents(self):
        return hangdx_json("history", "--incidents", "--state-dir", self.state)["entries"]

    def show(self, entry, **options):
        return hangdx("show", entry, "--state-dir", self.state, **options).stdout


@contextlib.contextmanager
def webhook(*statuses):
    """A server that answers with each of the statuses in turn, and keeps what it is sent."""
    posts = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(statuses[len(posts)])
            posts.append((self.path, body))
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{SECRET}", posts
        server.shutdown()


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_stand_in(tmp_path_factory.mktemp("stand-in"))


@pytest.fixture
def light(library):
    with Job(light_job("light$(touch pwned)<!channel>", library)) as job:
        yield job.wait_ready(2)


@pytest.mark.parametrize("function", WATCHDOG_FUNCTIONS, ids=["nccl2", "nccl", "heartbeat"])
def test_the_nccl_probe_fires_and_ranks_that_time_out_together_make_one_incident(light, function):
    need_probes()
    with Watch(light, "--once") as watch:
        wait_until(lambda: probe_count(watch.pid) == 2 * len(WATCHDOG_FUNCTIONS), "the probes")
        (light.folder / "call").write_text(function)
        assert watch.process.wait(60) == 3
        (incident,) = watch.incidents()
        assert (incident["trigger"], incident["ranks_seen"]) == ("probe", 2)
        assert (incident["verdict"]["culprits"], incident["state"]) == ([], "unwatched")
        report = watch.show(incident["id"], expect=4)
        assert "captured after the timeout" in report
        assert ("watchdog got stuck" in report) == ("Heartbeat" in function)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("ProcessGroupNCCL's watchdog got stuck for 480 seconds", "watchdog got stuck"),
        ("Process group watchdog thread terminated with exception: CUDA error: x", "CUDA error"),
    ],
    ids=["stuck", "cuda_error"],
)
def test_the_watchdogs_other_deaths_are_read_from_the_log_beside_the_probes(light, line, words):
    need_probes()
    with Watch(light, "--once") as watch:
        wait_until(lambda: probe_count(watch.pid) == 2 * len(WATCHDOG_FUNCTIONS), "the probes")

        def append_until_seen():
            with light.log.open("a") as log:
                log.write(f"[rank1]:[E ProcessGroupNCCL.cpp:1] {line}\n")
            return watch.process.poll() is not None

        wait_until(append_until_seen, "the end of the watch")
        (incident,) = watch.incidents()
        assert (incident["trigger"], incident["verdict"]["culprits"]) == ("log", [])
        report = watch.show(incident["id"], expect=4)
    assert words in report and "an operation timed out" not in report


def test_a_watchdog_line_in_a_rotated_log_makes_one_incident_and_both_notifications(light):
    log, said = light.folder / "job.log", light.folder / "said"
    log.write_text(LINE)  # of an earlier run
    command = f'cd {light.folder}; cat > said; echo "$HANGDX_INCIDENT_JOB $HANGDX_WEBHOOK." >> said'
    with webhook(503, 200) as (url, posts):
        flags = ["--backend=proc", "--log", log, "--on-hang", command, "--webhook", url, "--once"]
        with Watch(light, *flags, "--on-hang-format=text", "--sample-interval=500ms") as watch:
            assert SECRET.encode() not in Path(f"/proc/{watch.pid}/cmdline").read_bytes()
            wait_until(
                lambda: hangdx_json("history", "--state-dir", watch.state)["entries"], "a sample"
            )
            assert probe_count(watch.pid) == 0 and watch.incidents() == []
            log.rename(light.folder / "job.log.1")
            log.write_text(LINE * 3)
            assert watch.process.wait(60) == 3
            (incident,) = watch.incidents()
            assert "status 503; trying again" in watch.log.read_text()
            assert SECRET not in watch.log.read_text()
    assert incident["trigger"] == "log"
    assert [(path, body["incident"]["id"]) for path, body in posts] == [
        (f"/{SECRET}", incident["id"])
    ] * 2
    assert said.read_text().endswith("light$(touch pwned)<!channel> .\n")
    assert "an operation timed out" in said.read_text()
    assert not (light.folder / "pwned").exists()


def test_without_probes_the_ranks_own_log_is_followed_and_slack_gets_only_text(light, tmp_path):
    with webhook(200) as (url, posts):
        (tmp_path / "url").write_bytes(f"\ufeff{url}\r\n".encode())
        flags = ["--no-probes", "--webhook", tmp_path / "url", "--webhook-format=slack", "--once"]
        with Watch(light, *flags) as watch:

            def append_until_seen():
                with light.log.open("a") as log:
                    log.write(LINE)
                return watch.process.poll() is not None

            wait_until(append_until_seen, "the end of the watch")
            assert len(watch.incidents()) == 1
    ((_, body),) = posts
    assert "&lt;!channel&gt;" in body["text"] and "<" not in body["text"]


@pytest.mark.parametrize(("ending", "encoding"), [("\xa0", "utf-8"), ("", "utf-16")])
def test_an_address_file_that_is_not_ascii_is_refused_and_not_quoted(tmp_path, ending, encoding):
    (tmp_path / "url").write_text(f"http://127.0.0.1/hidden{ending}", encoding)
    said = hangdx("watch", "--webhook", tmp_path / "url", "--pid", "none", expect=2).stderr
    assert "not plain ASCII" in said and "/hidden" not in said


def test_a_watch_that_is_told_to_end_first_retries_its_webhook(light):
    log = light.folder / "job.log"
    log.touch()
    with (
        webhook(503, 503, 200) as (url, posts),
        Watch(light, "--no-probes", "--log", log, "--webhook", url) as watch,
    ):

        def append_until_posted():
            with log.open("a") as file:
                file.write(LINE)
            return posts

        wait_until(append_until_posted, "the first post")
        watch.process.terminate()
        assert watch.process.wait(60) == 3
    assert len(posts) == 3


def test_a_watch_that_is_ended_together_with_its_job_tells_of_the_end(light):
    log = light.folder / "job.log"
    log.touch()
    with Watch(light, "--no-probes", "--log", log) as watch:

        def append_until_notified():
            with log.open("a") as file:
                file.write(LINE)
            return watch.events()

        wait_until(append_until_notified, "the notification")
        watch.process.terminate()
        light.process.kill()
        assert watch.process.wait(60) == 3
        wait_until(lambda: len(watch.events()) > 1, "the end")
        assert [event.split()[0] for event in watch.events()] == ["hang", "ended"]


def test_a_watch_names_the_hosts_that_it_loses_and_fails_with_the_last(light, tmp_path):
    ssh = tmp_path / "ssh"
    ssh.write_text(
        "#!/bin/sh\ncase $* in *gpu2*) echo 'No route to host' >&2; exit 255;; esac\n"
        f"echo $$ > {tmp_path}/pid; exec {HANGDX} agent --stdio --name gpu1\n"
    )
    ssh.chmod(0o755)
    (name,) = (j["id"] for j in hangdx_json("jobs")["jobs"] if j["id"].startswith("light$"))
    flags = ["--via=ssh", "--hosts=gpu[1-2]", "--job", name, "--state-dir", tmp_path]
    with Job([HANGDX, "watch", *flags], {"PATH": f"{tmp_path}:{os.environ['PATH']}"}) as watch:
        for line in "watching job", "hosts are not watched":
            wait_until(lambda line=line: line in watch.log.read_text(), repr(line))
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
        assert watch.process.wait(60) == 1
        said = watch.log.read_text()
    assert "1 of 2 hosts are not watched; on gpu2, ssh has ended: No route to host" in said
    assert "no host can be watched; on gpu1" in said


def test_a_watch_ends_with_its_job(library):
    with Job(light_job("brief", library)) as job, Watch(job.wait_ready(2)) as watch:
        job.close()
        assert watch.process.wait(60) == 0


def test_a_job_under_run_is_reported_though_it_dies_at_once_of_its_timeout(library, tmp_path):
    need_probes()
    settings = {"HANGDX_STATE_DIR": str(tmp_path), "HANGDX_ON_HANG": f"cat > {tmp_path}/said"}
    with Job([HANGDX, "run", "--watch", "--", *light_job("ran", library)], settings) as job:
        ranks = {job.pid, *descendants(job.wait_ready(2).pid)}

        def probes():
            return sum("bpf_link" in link for link in descriptors(set(job.pids()) - ranks))

        wait_until(lambda: probes() == 2 * len(WATCHDOG_FUNCTIONS), "the probes")
        (job.folder / "call").write_text(WATCHDOG_FUNCTIONS[0] + " abort")
        job.process.wait(60)
        wait_until(lambda: not job.pids(), "the end of the watch")
        assert "an operation timed out" in job.log.read_text()
    assert json.loads((tmp_path / "said").read_text())["job"]["id"] == "ran"
    (incident,) = hangdx_json("history", "--incidents", "--state-dir", tmp_path)["entries"]
    assert (incident["trigger"], incident["state"]) == ("probe", "ended")


def test_a_watch_that_saw_no_rank_says_so(tmp_path):
    with Job(["sleep", "600"]) as job:
        flags = ["--job=no-such-job", "--while", job.pid, "--state-dir", tmp_path]
        with Job([HANGDX, "watch", "--timeout=100ms", *flags]) as watch:
            wait_until((tmp_path / "history.db").exists, "the watch")
            job.close()
            assert watch.process.wait(60) == 0
            assert "nothing was watched" in watch.log.read_text()


def test_the_stall_of_an_mpi_job_is_noticed_though_its_ranks_spin(tmp_path):
    program = tmp_path / "ring"
    subprocess.run(["mpicc", "-g", "-O1", CASES / "mpi_send_ring.c", "-o", program], check=True)
    with mpirun(program, 2) as job, Watch(job, "--patience=5s", "--once") as watch:
        began = datetime.now(timezone.utc)
        assert watch.process.wait(60) == 3
        (incident,) = watch.incidents()
    assert incident["verdict"]["cause"] == "wait_cycle"
    assert datetime.fromisoformat(incident["time"]) - began < FIRST_LOOK_WITHOUT_A_SIGN


def test_a_job_that_never_comes_is_an_error(tmp_path):
    run = hangdx("watch", "--job=no-such-job", "--timeout=300ms", "--state-dir", tmp_path, expect=1)
    assert "no job no-such-job has come into sight" in run.stderr


def test_a_foreign_or_newer_history_is_refused_and_left_as_it_is(tmp_path):
    flags = ["watch", "--job=no-such-job", "--timeout=100ms", "--state-dir", tmp_path]
    hangdx(*flags, expect=1)
    for pragma, complaint in (
        ("user_version", "has schema 99"),
        ("application_id", "is not a history"),
    ):
        with contextlib.closing(sqlite3.connect(tmp_path / "history.db")) as database:
            database.execute(f"PRAGMA {pragma} = 99")
        before = (tmp_path / "history.db").read_bytes()
        assert complaint in hangdx(*flags, expect=1).stderr
        assert complaint in hangdx("history", "--state-dir", tmp_path, expect=1).stderr
        assert (tmp_path / "history.db").read_bytes() == before


@pytest.fixture(scope="module")
def real():
    """One job for the tests below, which run in order. The last one ends it."""
    with torchrun(OBEDIENT, 2, {"FAULTY_RANK": "1"}) as job:
        job.orders = Orders(job.folder)
        yield job.wait_ready(2)


@functools.cache
def address_of(library, symbol):
    names = subprocess.run(["nm", "-D", library], capture_output=True, text=True, check=True).stdout
    (address,) = (int(line.split()[0], 16) for line in names.splitlines() if line.endswith(symbol))
    return address


def is_probed(pid, library, symbol):
    """True if the function's first instruction in the process is not the one in the file."""
    address = address_of(library, symbol)
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    base = min(int(line.split("-")[0], 16) for line in maps if line.endswith(library.name))
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory, library.open("rb") as file:
        return os.pread(memory.fileno(), 4, base + address) != os.pread(file.fileno(), 4, address)


def test_the_nccl_probe_resolves_in_the_real_library_and_goes_with_a_killed_watch(real):
    need_probes()
    library = Path(importlib.util.find_spec("torch").origin).with_name("lib") / "libtorch_cuda.so"
    if not library.exists():
        pytest.skip("this build of PyTorch has no CUDA library")
    pid = int((real.ready / "0").read_text())
    assert not is_probed(pid, library, WATCHDOG_FUNCTIONS[0])
    with Watch(real) as watch:
        wait_until(lambda: is_probed(pid, library, WATCHDOG_FUNCTIONS[0]), "the probe")
        watch.process.kill()
        wait_until(lambda: not is_probed(pid, library, WATCHDOG_FUNCTIONS[0]), "its removal")


def test_a_stall_is_notified_at_its_patience_again_for_another_cause_and_at_its_end(real):
    culprit = int((real.ready / "1").read_text())
    with Watch(real, "--patience=10s") as watch:
        real.orders.give("stall")
        wait_until(watch.events, "the notification")
        (incident,) = watch.incidents()
        assert watch.show(incident["id"], expect=3).startswith("HUNG")
        os.kill(culprit, signal.SIGSTOP)
        try:
            wait_until(lambda: len(watch.events()) > 1, "the second notification")
        finally:
            os.kill(culprit, signal.SIGCONT)
            real.orders.release()
        wait_until(lambda: len(watch.events()) > 2, "the end")
        assert watch.events() == ["hang blocked_io", "hang rank_stopped", "recovered rank_stopped"]
        assert [entry["state"] for entry in watch.incidents()] == ["recovered"]


def test_a_stall_that_ends_is_stored_with_its_culprit_and_never_notified(real):
    with Watch(real) as watch:
        real.orders.give("spin")
        (incident,) = wait_until(watch.incidents, "the incident")
        assert (incident["verdict"]["status"], incident["verdict"]["culprits"]) == ("stalled", [1])
        real.orders.give("")
        watch.wait_for("moves again")
        watch.process.terminate()
        assert watch.process.wait(60) == 0 and watch.events() == []
        assert [entry["state"] for entry in watch.incidents()] == ["recovered"]


def test_a_job_that_dies_of_a_timeout_leaves_one_incident_with_its_culprit(real):
    with Watch(real, "--sample-interval=500ms") as watch:
        wait_until(
            lambda: len(hangdx_json("history", "--state-dir", watch.state)["entries"]) > 3,
            "samples",
        )
        real.orders.give("timeout 4")
        assert watch.process.wait(120) == 3
        (incident,) = watch.incidents()
        assert (incident["verdict"]["culprits"], incident["state"]) == ([1], "ended")
        assert [event.split()[0] for event in watch.events()] == ["hang", "ended"]
        assert incident["timed_out"] and PLACE in watch.show(incident["id"], expect=3)
    assert "timed out" in hangdx("show", real.log, expect=3).stdout
