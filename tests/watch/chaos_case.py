# SPDX-License-Identifier: MIT
"""One hang of chaos.py, which starts this in namespaces and in a folder of its own.

Usage: chaos_case.py SEED NUMBER LIBRARY FUNCTION CPU_CGROUP FREEZER_CGROUP

It prints what it does, and ends with the reason for a failure. judge() is the whole oracle.
"""

import contextlib
import errno
import http.server
import json
import os
import random
import re
import resource
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from chaos_plan import FOR_GOOD, UNTIL_NOTIFIED, make_plan

HANGDX = os.environ["HANGDX"]
HERE, FOLDER = Path(__file__).resolve().parent, Path.cwd()
STATE, SPOOL, NOTICES = FOLDER / "state", FOLDER / "spool", FOLDER / "notices"
HISTORY = STATE / "history.db"
ADDRESS, WEBHOOK_PORT = "tcp://127.0.0.1:7400", 8080
JOB, RANKS, JOB_UID = "chaos", 2, 45871
PATIENCE = "4s"
RESTART_S = 5  # as in examples/deploy/systemd
LEAD_S = 4  # from the start of the watch to the hang
LIMIT_S = 120  # of each wait
QUIET_S = 30  # in which a second notification would come
LOSS = re.compile(r"no longer watched|nothing is watched")
BEGAN = time.monotonic()


class Failure(Exception):
    pass


def say(text):
    print(f"{time.monotonic() - BEGAN:5.1f} {text}\n", end="", flush=True)


def wait_for(condition, failure, interval_s=0.2):
    deadline = time.monotonic() + LIMIT_S
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise Failure(failure)
        time.sleep(interval_s)
    return result


def in_background(function, *args):
    threading.Thread(target=function, args=args, daemon=True).start()


def hangdx(*args):
    return subprocess.run([HANGDX, *args], capture_output=True, text=True, timeout=LIMIT_S)


class Process(NamedTuple):
    pid: int
    name: str
    state: str
    parent: int
    session: int


def processes():
    """Those that live. The PID namespace holds only what this case has started."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            pid, name, rest = re.match(r"(\d+) \((.*)\) (.*)", stat.read_text()).groups()
            state, parent, _, session = rest.split()[:4]
            found.append(Process(int(pid), name, state, int(parent), int(session)))
    return sorted(process for process in found if process.state != "Z")


def own_processes():
    """Those of hangdx, except on the idle host."""
    every = processes()
    idle = [process.session for process in every if process.name == "unshare"]
    return [p for p in every if p.name.startswith("hangdx") and p.session not in idle]


def for_each(pids, action):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            action(pid)


def send(pids, number):
    for_each(pids, lambda pid: os.kill(pid, number))


def limit_descriptors(pids, count):
    """As each one's own user, since root may lack CAP_SYS_RESOURCE."""
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            ids = re.findall(r"^[UG]id:\t(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)
            command = ["prlimit", f"--pid={pid}", f"--nofile={count}:"]
            code = subprocess.call(command, user=int(ids[0]), group=int(ids[1]))
            assert code == 0 or pid not in [process.pid for process in processes()]


class Log:
    """A pipe for all of hangdx's output, which is copied to the file `log` unless it is blocked."""

    def __init__(self):
        self.path, self.is_read = FOLDER / "log", threading.Event()
        self.reader, self.writer = os.pipe()
        self.path.touch()
        self.is_read.set()
        in_background(self.copy)

    def copy(self):
        with self.path.open("ab", buffering=0) as file:
            while self.is_read.wait():
                for line in os.read(self.reader, 1 << 16).replace(b"\0", b"").splitlines(True):
                    file.write(b"%5.1f %s" % (time.monotonic() - BEGAN, line))

    def text(self):
        return self.path.read_text(errors="replace")

    @contextlib.contextmanager
    def blocked(self):
        self.is_read.clear()
        with open(
            os.open(f"/proc/self/fd/{self.writer}", os.O_WRONLY | os.O_NONBLOCK), "wb", 0
        ) as f:
            for _ in range(2):  # the reader may take one more turn
                while f.write(bytes(4096)):
                    pass
                time.sleep(0.2)
        yield
        self.is_read.set()


class Webhook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with NOTICES.open("a") as notices:
            notices.write(f"{body['incident']['job']['id']} {body['key']}\n")
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


class Case:
    def __init__(self, seed, number, library, function, cpu, freezer):
        self.plan, self.rng = make_plan(seed, number), random.Random(f"{seed} {number} victims")
        self.library, self.function = library, function
        self.cgroups = {"throttle": Path(cpu), "freeze": Path(freezer)}
        self.log, self.services, self.disks = Log(), {}, {}
        self.events = {name: threading.Event() for name in ("start", "hang", "notice")}
        self.env = os.environ | {"HANGDX_PATIENCE": PATIENCE, "HANGDX_SAMPLE_INTERVAL": "10s"}
        NOTICES.touch()
        if self.plan.receiver == "webhook":
            server = http.server.ThreadingHTTPServer(("127.0.0.1", WEBHOOK_PORT), Webhook)
            in_background(server.serve_forever)
            self.env["HANGDX_WEBHOOK"] = f"http://127.0.0.1:{WEBHOOK_PORT}/"
        else:
            self.env["HANGDX_ON_HANG"] = (
                f"echo $HANGDX_INCIDENT_JOB $HANGDX_INCIDENT_KEY >> {NOTICES}"
            )
        for folder in STATE, SPOOL:
            self.mount(folder)
        for role in ("agent", "operator") * (self.plan.mode == "services"):
            hangdx("keygen", "--state-dir", STATE, f"--{role}", "-o", role).check_returncode()

    def mount(self, folder):
        folder.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", folder], check=True)
        if any((f.kind, f.target) == ("stall", folder.name) for f in self.plan.faults):
            command = [sys.executable, HERE / "chaos_disk.py", folder, folder]
            self.disks[folder.name] = subprocess.Popen(command, stdout=subprocess.PIPE)
            assert self.disks[folder.name].stdout.readline(), "cannot mount through FUSE"

    def start(self, *command, **variables):
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": self.log.writer,
            "stderr": self.log.writer,
        }
        return subprocess.Popen(
            command, env=self.env | variables, start_new_session=True, **streams
        )

    def serve(self, name, *flags):
        """As systemd does: when the main process ends, kill the rest, wait, and start it again."""
        while True:
            service = self.services[name] = self.start(HANGDX, name, *flags)
            say(f"the {name} has ended with {service.wait()}")
            send([p.pid for p in processes() if p.session == service.pid], signal.SIGKILL)
            time.sleep(RESTART_S)

    def start_all(self):
        variables = f"WORLD_SIZE={RANKS} LOCAL_WORLD_SIZE={RANKS} TORCHELASTIC_RUN_ID={JOB}"
        rank = f"RANK=$r {variables} MASTER_ADDR=127.0.0.1 MASTER_PORT=1"
        user = f"setpriv --reuid={JOB_UID} --regid={JOB_UID} --clear-groups"
        loop = f'for r in $(seq 0 {RANKS - 1}); do {rank} {user} "$@" & done; wait'
        program = Path(self.library).with_name("chaos_rank.py")
        job = ["sh", "-c", loop, "sh", os.path.realpath(sys.executable), program, self.library]
        if self.plan.mode == "run":
            job = [HANGDX, "run", "--watch", "--", *job]
        self.job = self.start(*job, HANGDX_STATE_DIR=str(STATE))
        if self.plan.mode == "watch":
            selector = self.rng.choice([f"--job={JOB}", f"--pid={self.job.pid}"])
            self.watch = self.start(
                HANGDX, "watch", selector, "--state-dir", STATE, "--timeout=60s"
            )
        if self.plan.mode == "services":
            in_background(self.serve, "coordinator", "--listen", ADDRESS, "--state-dir", STATE)
            flags = "--coordinator", ADDRESS, "--key", "agent"
            in_background(self.serve, "agent", *flags, "--name=busy", "--spool-dir", SPOOL)
            # A host that answers, and does not have the job.
            idle_host = "unshare", "--pid", "--fork", "--mount-proc"
            self.start(*idle_host, HANGDX, "agent", *flags, "--name=idle", "--no-watch")

    def ranks(self):
        return [p for p in processes() if p.parent == self.job.pid and p.name.startswith("python")]

    def find(self, role):
        own = {process.pid: process for process in own_processes()}

        def children(parents):
            return [p.pid for p in own.values() if p.parent in parents]

        def parents(pids):
            return [own[pid].parent for pid in pids if own[pid].parent in own]

        spawner = [p.pid for p in own.values() if p.name == "hangdx-spawner"]
        workers = children(spawner)
        found = {
            "all": list(own),
            "supervisor": parents(parents(parents(spawner))),
            "relays": [p.pid for p in own.values() if p.name == "hangdx-log"],
            "watch": parents(parents(spawner)),
            "agent": parents(spawner),
            "spawner": spawner,
            "workers": workers,
            "worker": self.rng.sample(workers, min(len(workers), 1)),
            "helpers": children(workers),
        }
        found |= {name: [s.pid] * (s.pid in own) for name, s in self.services.items()}
        return found.get(role)

    def victims(self, fault):
        pids = wait_for(lambda: self.find(fault.target), f"there is no {fault.target}")
        say(f"{fault.target}: {pids}")
        return pids

    # Each kind of fault lasts until its `yield` returns.

    def kill(self, fault):
        send(self.victims(fault), signal.SIGKILL)
        yield

    def stop(self, fault):
        pids = self.victims(fault)
        send(pids, signal.SIGSTOP)
        yield
        send(pids, signal.SIGCONT)

    def confine(self, fault, setting, during, after):
        cgroup = self.cgroups[fault.kind] / fault.target
        cgroup.mkdir()
        for_each(self.victims(fault), lambda pid: (cgroup / "cgroup.procs").write_text(str(pid)))
        (cgroup / setting).write_text(during)
        yield
        (cgroup / setting).write_text(after)

    def throttle(self, fault):
        return self.confine(fault, "cpu.cfs_quota_us", "1000", "-1")

    def freeze(self, fault):
        return self.confine(fault, "freezer.state", "FROZEN", "THAWED")

    def descriptors(self, fault):
        """Processes that are started meanwhile inherit the limit, and get theirs back too."""
        limit_descriptors(self.victims(fault), self.rng.randint(3, 24))
        yield
        limit_descriptors(self.find("all"), resource.getrlimit(resource.RLIMIT_NOFILE)[1])

    def fill(self, fault):
        filler = FOLDER / fault.target / "filler"
        with filler.open("wb", buffering=0) as file:
            try:
                while file.write(bytes(4096)):
                    pass
            except OSError as error:
                assert error.errno == errno.ENOSPC
        yield
        filler.unlink()

    def stall(self, fault):
        self.disks[fault.target].send_signal(signal.SIGSTOP)
        yield
        self.disks[fault.target].send_signal(signal.SIGCONT)

    def damage(self, _):
        """It is mended as hangdx advises: by moving the file away."""
        junk = self.rng.randbytes(1 << 15)
        with open(os.open(HISTORY, os.O_WRONLY | os.O_CREAT), "wb") as file:
            file.write(junk)
        yield
        if HISTORY.exists() and HISTORY.read_bytes()[:16] == junk[:16]:
            HISTORY.rename(STATE / "damaged")

    def lock(self, _):
        with contextlib.closing(
            sqlite3.connect(HISTORY, LIMIT_S, isolation_level=None)
        ) as database:
            database.execute("BEGIN EXCLUSIVE")
            yield

    def block(self, _):
        with self.log.blocked():
            yield

    def inflict(self, fault, has_begun):
        self.events[fault.anchor].wait()
        if fault.anchor != "start":
            time.sleep(fault.offset_s + LEAD_S * (fault.anchor == "hang"))
        steps = getattr(self, fault.kind)(fault)
        next(steps)
        say(f"begun: {fault}")
        has_begun.set()
        if fault.span == FOR_GOOD:
            return
        if fault.span == UNTIL_NOTIFIED:
            self.events["notice"].wait()
        else:
            time.sleep(fault.span)
        next(steps, None)
        say(f"ended: {fault}")

    def notices(self):
        return NOTICES.read_text().splitlines()

    def is_loss_reported(self):
        if self.plan.mode == "services":
            run = hangdx("nodes", "--json", "--coordinator", ADDRESS, "--key", "operator")
            if not run.stdout:
                return run.returncode and ADDRESS in run.stderr
            nodes = json.loads(run.stdout)["nodes"]
            return [node["name"] for node in nodes if not node["answers"]] == ["busy"]
        has_failed = self.plan.mode == "watch" and self.watch.poll() not in (None, 0)
        return has_failed or LOSS.search(self.log.text())

    def is_stored(self):
        run = hangdx("history", "--incidents", "--json", "--state-dir", STATE)
        entries = json.loads(run.stdout)["entries"] if run.returncode == 0 else []
        places = [("--state-dir", STATE, str(entry["id"])) for entry in entries if entry["raised"]]
        places += [(path,) for path in re.findall(r"/\S+\.hdx", self.log.text())]
        shown = (hangdx("show", "--json", *place).stdout for place in places)
        return any(json.loads(report)["job"]["id"] == JOB for report in shown if report)

    def run(self):
        pool, faults = ThreadPoolExecutor(len(self.plan.faults)), []
        self.events["start"].set()
        for fault in self.plan.faults:
            has_begun = threading.Event()
            faults.append(pool.submit(self.inflict, fault, has_begun))
            if fault.anchor == "start":
                wait_for(has_begun.is_set, f"cannot {fault}")
        self.start_all()
        wait_for(lambda: len(self.ranks()) == RANKS, "the job has not started")
        if not any(fault.anchor == "start" for fault in self.plan.faults):
            wait_for(lambda: self.find("helpers"), "the job is not read")
        self.events["hang"].set()
        time.sleep(LEAD_S)
        if self.notices():
            raise Failure("a job that works was notified")
        Path("order").write_text(self.function * self.plan.times_out)
        Path("order").rename("hang")
        say("the job hangs")
        self.judge(faults)

    def judge(self, faults):
        def is_lost():
            return self.plan.may_lose_watch() and faults[0].done() and self.is_loss_reported()

        wait_for(lambda: self.notices() or is_lost(), "neither notified nor reported as unwatched")
        say("notified" if self.notices() else "the loss of the watch is reported")
        self.events["notice"].set()
        for fault in faults:
            fault.result()
        time.sleep(QUIET_S)
        if self.plan.may_lose_watch():  # a stopped process may hold the history's lock
            send([p.pid for p in own_processes() if p.state == "T"], signal.SIGKILL)
        if self.notices():
            wait_for(self.is_stored, "notified, but not stored", interval_s=3)
        if [line.split()[0] for line in self.notices()] not in ([], [JOB]):
            raise Failure(f"not notified exactly once: {self.notices()}")
        if [rank.state for rank in self.ranks()] != ["S"] * RANKS:
            raise Failure(f"the job was harmed: {self.ranks()}")


def main():
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    case = Case(*sys.argv[1:])
    try:
        case.run()
    except Failure as failure:
        say(f"left: {[(p.pid, p.name, p.state) for p in own_processes()]}")
        print(failure, flush=True)
        os._exit(1)  # faults may still be waiting
    print("notified once and stored" if case.notices() else "loss reported", flush=True)
    os._exit(0)


if __name__ == "__main__":
    sys.excepthook = lambda *error: (sys.__excepthook__(*error), os._exit(2))
    main()
