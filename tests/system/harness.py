"""Run hangdx, and start the real processes that it is tested on."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
HANGDX = os.environ.get("HANGDX", str(ROOT / "build" / "hangdx"))
START_LIMIT_S = 180
COMMAND_LIMIT_S = 60

# An agent that watches puts probes in every job in sight, so a test must ask for that.
os.environ["HANGDX_NO_WATCH"] = "1"


# For tests of something other than the patience: any stall is then a hang.
IMPATIENT = "--patience=1s"


def hangdx(*args, expect=0, **options):
    """Run hangdx, and check its exit code unless `expect` is None."""
    options.setdefault("timeout", COMMAND_LIMIT_S)
    run = subprocess.run([HANGDX, *map(str, args)], capture_output=True, text=True, **options)
    assert expect is None or run.returncode == expect, (run.returncode, run.stdout, run.stderr)
    return run


def hangdx_json(*args, **options):
    return json.loads(hangdx(*args, "--json", **options).stdout)


def wait_until(condition, what, limit_s=START_LIMIT_S):
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + limit_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def unpacked_program(package, name):
    """A program of a package that scripts/install-packages has unpacked, or one in PATH."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hangdx")
    folder = Path(os.environ.get("HANGDX_CACHE") or cache, "packages", package, "usr", "bin")
    return shutil.which(name, path=f"{folder}:{os.environ['PATH']}")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Job:
    """A command and everything below it, all ended on leaving the `with` block.

    The command finds a private folder in READY_DIR, and says that it has reached the state under
    test by creating a file there. That variable also marks the processes that are ours to end. A
    process that sets its title overwrites its variables, so give such a job `start_new_session`.
    """

    def __init__(self, command, env=None, name=None, **options):
        self.name = name
        self._folder = tempfile.TemporaryDirectory(prefix="hangdx-test-")
        self.folder = Path(self._folder.name)
        self.ready = self.folder / "ready"
        self.ready.mkdir()
        self.folder.chmod(0o777)
        self.ready.chmod(0o777)
        self.log = self.folder / "log"
        ours = {"READY_DIR": str(self.ready), "TMPDIR": str(self.folder)}
        with self.log.open("w") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | options
            self.process = subprocess.Popen(
                list(map(str, command)), env=os.environ | ours | (env or {}), **options
            )
        self.pid = self.process.pid
        self._has_session = options.get("start_new_session", False)

    def wait_ready(self, count=1, limit_s=START_LIMIT_S):
        def is_ready():
            if len(list(self.ready.iterdir())) >= count:
                return True
            assert self.process.poll() is None, self.log.read_text()[-3000:]
            return False

        wait_until(is_ready, f"{count} processes to be ready", limit_s)
        return self

    def pids(self):
        """Every live process of the job, orphans included."""
        marker = f"READY_DIR={self.ready}".encode()
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                pid, variables = int(entry.name), (entry / "environ").read_bytes().split(b"\0")
                if marker in variables or (self._has_session and os.getsid(pid) == self.pid):
                    found.append(pid)
        return found

    def close(self):
        self.process.kill()
        self.process.wait()
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(OSError):
            self._folder.cleanup()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def torchrun(
    script,
    ranks=4,
    env=None,
    python=sys.executable,
    args=(),
    name=None,
    prefix=(),
    address="127.0.0.1",
):
    """Start a PyTorch job, by default on loopback. Its `name` is what --job takes."""
    name = name or f"job{uuid.uuid4().hex[:6]}"
    command = [*prefix, python, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += [f"--rdzv-id={name}", f"--master-addr={address}", f"--master-port={free_port()}"]
    settings = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    return Job([*command, script, *args], settings | (env or {}), name)


def mpirun(program, ranks=4, env=None, args=(), prefix=()):
    """Start an Open MPI job on shared memory and loopback."""
    command = [*prefix, "mpirun", "--allow-run-as-root", "--oversubscribe", "-np", ranks]
    command += ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
    return Job([*command, program, *args], env)
