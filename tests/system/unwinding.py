# SPDX-License-Identifier: MIT
"""What the tests and the benchmark of the unwinder share."""

import contextlib
import functools
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import COMMAND_LIMIT_S, HANGDX, Job, hangdx, hangdx_json, wait_until

PROGRAMS = Path(__file__).with_name("unwind")
NOBODY = 65534
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@functools.cache
def why_no_bpf():
    """Judged without hangdx, so that a broken unwinder fails its tests and cannot skip them."""
    if os.geteuid() != 0:
        return "BPF needs root"
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 1):
        return "BPF needs Linux 6.1"
    if not Path("/sys/kernel/btf/vmlinux").exists():
        return "the kernel has no BTF"
    capabilities = int(status_of(os.getpid())["CapEff"], 16)
    return "" if capabilities >> 38 & 3 == 3 else "BPF needs CAP_BPF and CAP_PERFMON"


def why_no_small_bpf():
    """For the programs that any kernel runs: the timeout probes, and the copying of pages."""
    capabilities = int(status_of(os.getpid())["CapEff"], 16)
    is_allowed = os.geteuid() == 0 and (capabilities >> 21 & 1 or capabilities >> 38 & 3 == 3)
    return "" if is_allowed else "BPF needs root, with CAP_SYS_ADMIN or CAP_BPF and CAP_PERFMON"


def status_of(tid):
    lines = Path(f"/proc/{tid}/status").read_text(errors="replace").splitlines()
    return dict(re.split(r":\s*", line, maxsplit=1) for line in lines)


needs_bpf = pytest.mark.skipif(bool(why_no_bpf()), reason=why_no_bpf())
both_backends = pytest.mark.parametrize("backend", [pytest.param("bpf", marks=needs_bpf), "proc"])


def build(source, output, *flags, compiler="gcc"):
    command = [compiler, "-D_GNU_SOURCE", "-O2", "-pthread", PROGRAMS / source, "-o", output]
    subprocess.run([*command, *flags], check=True)
    return output


def tids(pid):
    return [int(name) for name in os.listdir(f"/proc/{pid}/task")]


def wait_asleep(pid, awake=0):
    """Wait until all but `awake` threads have stayed asleep from one look to the next."""
    last = {}

    def settled():
        nonlocal last
        previous, last = last, {}
        for tid in tids(pid):
            with contextlib.suppress(OSError):
                status = status_of(tid)
                last[tid] = status["State"][0] != "R" and status["voluntary_ctxt_switches"]
        moving = [tid for tid, sleeps in last.items() if not sleeps or sleeps != previous.get(tid)]
        return previous and len(moving) <= awake

    wait_until(settled, "the threads to sleep")


@contextlib.contextmanager
def started(*command, awake=0, **options):
    """A program that has said that it is ready, and then gone to sleep."""
    with Job(command, **options) as job:
        job.wait_ready()
        wait_asleep(job.pid, awake)
        yield job


def dump(pid, backend, *flags, **options):
    (process,) = hangdx_json("dump", "--pid", pid, "--backend", backend, *flags, **options)[
        "processes"
    ]
    return process


def threads_by_name(process):
    return {thread["name"]: thread for thread in process["threads"]}


def frames_of(thread, kind):
    """The frames of one kind, without inlined calls."""
    return [f for f in thread["frames"] if f["kind"] == kind and not f.get("inlined")]


def functions(thread, kind="native"):
    return [frame["function"] for frame in frames_of(thread, kind)]


def python_frames(thread):
    return [[f["function"], f["file"], f["line"]] for f in frames_of(thread, "python")]


def eu_stack(pid):
    """Each thread's frames by eu-stack, as (module's name, address in the process)."""
    command = ["eu-stack", "-m", "-n", "0", "-r", "-p", str(pid)]
    run = subprocess.run(command, capture_output=True, text=True, timeout=COMMAND_LIMIT_S)
    stacks = {}
    for line in run.stdout.splitlines():
        if match := re.match(r"TID (\d+):", line):
            frames = stacks[int(match[1])] = []
        elif match := re.match(r"#\d+\s+(0x\w+)(?:.* - (.+))?", line):
            frames.append((Path(match[2] or "").name, int(match[1], 16)))
    assert stacks, run.stderr
    return stacks


def is_beyond_eu_stack(frames):
    """On arm64, elfutils 0.188 goes astray at a signed return address and at a signal frame."""
    return any(address >> 48 or "vdso" in module for module, address in frames)


def assert_same_native_frames(process, expected):
    """Every address must differ from eu-stack's by its module's load bias, and by no more."""
    assert {thread["tid"] for thread in process["threads"]} == set(expected)
    for thread in process["threads"]:
        ours, theirs = frames_of(thread, "native"), expected[thread["tid"]]
        assert thread["complete"], (thread["name"], thread["incomplete"])
        if os.uname().machine == "aarch64" and is_beyond_eu_stack(theirs):
            continue
        assert len(ours) == len(theirs), (thread["name"], functions(thread), theirs)
        biases = {}
        for frame, (module, address) in zip(ours, theirs):
            # eu-stack gives a return address; hangdx, the last byte of the call before it.
            # And on arm64, the stop moves a thread back to the start of its system call.
            bias, rest = divmod(address - int(frame["address"], 16) + 4, 4096)
            assert rest in (4, 5) or (rest == 0 and frame is ours[0]), (thread["name"], frame)
            assert biases.setdefault(frame["module"], bias) == bias, (frame, address)
            assert Path(frame["module"]).name == module or "vdso" in module


@contextlib.contextmanager
def running_agent():
    """Give the flags that send a command to an agent which remembers the samples before it."""
    script = 'exec "$0" coordinator --listen "ipc://$TMPDIR/hub" --state-dir "$TMPDIR/state"'
    with Job(["sh", "-c", script, HANGDX]) as hub:
        flags = ["--coordinator", f"ipc://{hub.folder}/hub"]
        wait_until((hub.folder / "hub").exists, "the coordinator")
        with Job([HANGDX, "agent", *flags]) as agent:
            probe = ["dump", "--pid", hub.pid, "--backend", "proc", *flags]
            wait_until(lambda: hangdx(*probe, expect=None).returncode == 0, "the agent")
            yield flags, agent


def pythons():
    """This Python, those in pyenv, and those that `make test-pythons` has installed."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "hangdx"
    cache = Path(os.environ.get("HANGDX_CACHE", cache)) / "pythons"
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")) / "versions"
    found = {f"own-3.{sys.version_info[1]}": sys.executable}
    for label, folder in (("pyenv", pyenv), ("conda", cache)):
        found |= {
            f"{label}-{p.parents[1].name}": str(p) for p in sorted(folder.glob("3.*/bin/python"))
        }
    return found


def minor_of(label):
    return int(re.search(r"3\.(\d+)", label)[1])
