# SPDX-License-Identifier: MIT
"""Native frames: against eu-stack where it can follow, and against the source where it cannot."""

import lzma
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import HANGDX, Job, wait_until
from unwinding import (
    AS_NOBODY,
    NOBODY,
    PROGRAMS,
    assert_same_native_frames,
    both_backends,
    build,
    dump,
    eu_stack,
    frames_of,
    functions,
    needs_bpf,
    needs_root,
    running_agent,
    started,
    status_of,
    threads_by_name,
    wait_asleep,
    why_no_bpf,
)

BUILDS = {
    f"{compiler}-{name}": (compiler, *flags)
    for compiler in ("gcc", "clang")
    for name, flags in {
        "no-frame-pointers": ["-fomit-frame-pointer"],
        "frame-pointers": ["-fno-omit-frame-pointer", "-fstack-clash-protection"],
    }.items()
}
if os.uname().machine == "aarch64":
    BUILDS["gcc-signed-returns"] = ("gcc", "-mbranch-protection=pac-ret+leaf")
UPROBES = Path("/sys/bus/event_source/devices/uprobe/type")


@pytest.fixture(scope="module", params=BUILDS.values(), ids=BUILDS)
def shapes(request, tmp_path_factory):
    compiler, *flags = request.param
    program = tmp_path_factory.mktemp("shapes") / "shapes"
    with started(build("native_shapes.c", program, "-g", *flags, compiler=compiler)) as job:
        dumps = {name: dump(job.pid, name) for name in (["proc"] + ["bpf"] * (not why_no_bpf()))}
        return dumps | {"eu-stack": eu_stack(job.pid)}


def own_functions(thread):
    """Those that are not the C library's."""
    frames = frames_of(thread, "native")
    return [f["function"] for f in frames if not re.search(r"/libc[.-]|vdso", f["module"])]


def assert_lines_and_inlines(thread):
    source = (PROGRAMS / "native_shapes.c").read_text().splitlines()
    frames = [frame for frame in thread["frames"] if "inlin" in frame["function"]]
    assert [(frame["function"], frame["inlined"]) for frame in frames] == [
        ("inlined_inner", True),
        ("inlined_outer", True),
        ("inlining", False),
    ]
    for frame in frames:
        assert frame["file"].endswith("native_shapes.c")
        assert f"the line of {frame['function']} " in source[frame["line"] - 1]


@both_backends
def test_frames_are_those_that_eu_stack_finds(shapes, backend):
    assert_same_native_frames(shapes[backend], shapes["eu-stack"])
    threads = threads_by_name(shapes[backend])
    assert own_functions(threads["in_read"]) == ["read_into_litter", "in_read"]
    assert own_functions(threads["last_call"])[-2:] == ["never_returns", "last_call"]
    assert own_functions(threads["signalled"]) == ["park", "handler", "signalled"]
    assert "handler <signal> " in " ".join(functions(threads["signalled"]))
    assert own_functions(threads["deep"]).count("recurse") == 5001


@both_backends
def test_dwarf_gives_lines_and_inlined_calls(shapes, backend):
    assert_lines_and_inlines(threads_by_name(shapes[backend])["inlining"])


@needs_root
@both_backends
def test_kernel_frames_come_first(shapes, backend):
    thread = threads_by_name(shapes[backend])["in_read"]
    kernel = frames_of(thread, "kernel")
    assert thread["frames"][: len(kernel)] == kernel
    assert any("pipe_read" in frame["function"] for frame in kernel)


@pytest.fixture(scope="module")
def with_dwarf(tmp_path_factory):
    return build("native_shapes.c", tmp_path_factory.mktemp("dwarf") / "whole", "-g")


def objcopy(folder, *arguments):
    subprocess.run(["objcopy", *arguments], cwd=folder, check=True)


@pytest.mark.parametrize("place", [".", ".debug"])
def test_a_separate_debug_file_is_used_if_it_is_of_the_same_build(with_dwarf, tmp_path, place):
    (tmp_path / place).mkdir(exist_ok=True)
    debug = f"{place}/program.debug"
    objcopy(tmp_path, "--only-keep-debug", "--compress-debug-sections=zlib", with_dwarf, debug)
    objcopy(tmp_path, "--strip-all", f"--add-gnu-debuglink={debug}", with_dwarf, "program")
    with started(tmp_path / "program") as job:
        assert_lines_and_inlines(threads_by_name(dump(job.pid, "proc"))["inlining"])
        build("native_shapes.c", tmp_path / debug, "-g", "-O1")
        thread = threads_by_name(dump(job.pid, "proc"))["inlining"]
    assert thread["complete"] and own_functions(thread) == ["", ""]


def test_mini_debug_info_names_a_stripped_program(with_dwarf, tmp_path):
    objcopy(tmp_path, "--only-keep-debug", with_dwarf, "mini")
    objcopy(tmp_path, "--strip-debug", "mini")
    (tmp_path / "mini.xz").write_bytes(lzma.compress((tmp_path / "mini").read_bytes(), preset=0))
    objcopy(tmp_path, "--strip-all", "--add-section=.gnu_debugdata=mini.xz", with_dwarf, "program")
    with started(tmp_path / "program") as job:
        thread = threads_by_name(dump(job.pid, "proc"))["inlining"]
    assert own_functions(thread) == ["park", "inlining"]


@both_backends
@pytest.mark.parametrize(
    ("state", "expected"),
    [
        (["other_stack"], ["park", "handler", "other_stack", "main", "_start"]),
        (["generated"], ["park", "", "run_generated", "generated", "main", "_start"]),
        (["first_thread_gone", 0, 0], ["park", "recurse", "sleeper"]),
    ],
    ids=lambda value: value[0],
)
def test_odd_frames(states, backend, state, expected):
    with started(states, *state) as job:
        thread = dump(job.pid, backend)["threads"][-1]
    assert thread["complete"] and own_functions(thread) == expected


@both_backends
@pytest.mark.parametrize(
    "state",
    [
        "generated_frameless",
        "frameless_by_pointer",
        "frameless_below_alloca",
        "frameless_below_buffer",
    ],
)
def test_a_frame_pointer_that_is_a_callers_is_not_followed(states, backend, state):
    with started(states, state) as job:
        (thread,) = dump(job.pid, backend)["threads"]
    assert own_functions(thread) == ["park", ""] and "no unwind table" in thread["incomplete"]


@both_backends
def test_a_stack_beyond_the_limit_is_marked(states, backend):
    with started(states, "sleepers", 1, 9000) as job:
        thread = threads_by_name(dump(job.pid, backend))["sleeper"]
    assert len(functions(thread)) == 8192 and "too deep" in thread["incomplete"]


@needs_root
@pytest.mark.skipif(not UPROBES.exists(), reason="the kernel has no uprobes")
@both_backends
def test_a_return_probe_hides_no_frame_unmarked(states, backend):
    with started(states, "return_probe", UPROBES.read_text()) as job:
        (thread,) = dump(job.pid, backend)["threads"]
    if backend == "bpf":
        assert own_functions(thread) == ["park", *["recurse"] * 3, "return_probe", "main", "_start"]
    else:
        assert own_functions(thread) == ["park", "recurse"] and "probe" in thread["incomplete"]


@pytest.fixture(scope="module")
def agent():
    with running_agent() as (flags, _):
        yield flags


def plugin(path, inner, room):
    return build("plugin.c", path, "-shared", "-fPIC", f"-DINNER={inner}", f"-DROOM={room}")


def advance(job, turn):
    job.process.stdin.write(b"\n")
    job.process.stdin.flush()
    job.wait_ready(turn + 1)
    wait_asleep(job.pid)


@both_backends
def test_a_library_that_takes_anothers_place_gets_its_own_rules(states, agent, tmp_path, backend):
    libraries = [plugin(tmp_path / "a.so", "first", 8), plugin(tmp_path / "b.so", "second", 72)]
    with started(states, "plugins", *libraries, stdin=subprocess.PIPE) as job:
        for turn, inner in enumerate([[], ["first", "plugin_call"], ["second", "plugin_call"]]):
            if turn:
                advance(job, turn)
            for _ in range(2):
                (thread,) = dump(job.pid, backend, *agent)["threads"]
                assert own_functions(thread) == [
                    "wait_for_line",
                    *inner,
                    "plugins",
                    "main",
                    "_start",
                ]


@needs_bpf
def test_1024_frames_are_unwound_wholly_in_bpf(states, agent):
    with started(states, "sleepers", 1, 4000) as job:
        first, second = (threads_by_name(dump(job.pid, "bpf", *agent))["sleeper"] for _ in "12")
    assert (first["unwound"], second["unwound"]) == ("bpf+host", "bpf")
    assert first["frames"] == second["frames"] and functions(second).count("recurse") == 4001


@pytest.fixture
def public(states):
    """A folder that every user can read, with hangdx and the program of states in it."""
    with Job(["true"]) as holder:
        shutil.copy(HANGDX, holder.folder / "hangdx")
        shutil.copy(states, holder.folder / "states")
        yield holder.folder


def dump_as_nobody(public, pid, *flags):
    return dump(pid, "auto", *flags, executable=public / "hangdx", cwd=public, **AS_NOBODY)


def nobody_may_read():
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    return os.geteuid() == 0 and (not yama.exists() or yama.read_text().strip() == "0")


as_ordinary_user = pytest.mark.skipif(not nobody_may_read(), reason="needs root, and Yama off")


@needs_root
@pytest.mark.parametrize("change", ["deleted", "replaced"])
def test_a_library_that_changed_on_disk_is_never_confused(public, change):
    library = plugin(public / "a.so", "first", 8)
    command = [public / "states", "plugins", library]
    with started(*command, stdin=subprocess.PIPE, **AS_NOBODY) as job:
        advance(job, 1)
        library.unlink()
        if change == "replaced":
            plugin(library, "second", 72)
        (thread,) = dump(job.pid, "auto")["threads"]
        assert thread["complete"] and own_functions(thread)[1:3] == ["first", "plugin_call"]
        if nobody_may_read():
            (thread,) = dump_as_nobody(public, job.pid)["threads"]
            assert own_functions(thread) == ["wait_for_line", ""]
            assert "a.so: it has been deleted or replaced" in thread["incomplete"]


@needs_root
@both_backends
def test_a_process_in_a_container_is_read_from_its_own_files(tmp_path, backend):
    """It has its own thread IDs, and a library at a path where the host has another."""
    inside, outside = (
        plugin(tmp_path / "in.so", "first", 8),
        plugin(tmp_path / "a.so", "second", 72),
    )
    script = (
        "import ctypes as c, os, sys, threading, time\n"
        "def park(): os.mkdir(os.environ['READY_DIR'] + '/r'); time.sleep(1000)\n"
        "call, back = c.CDLL(sys.argv[1]).plugin_call, c.CFUNCTYPE(None)(park)\n"
        "threading.Thread(target=call, args=[back], name='inside').start()"
    )
    shell = 'mount --bind "$1" "$2" && exec "$3" -c "$4" "$2"'
    command = ["unshare", "--pid", "--mount", "--kill-child", "sh", "-c", shell, "sh"]
    with Job([*command, inside, outside, sys.executable, script]) as job:
        job.wait_ready()
        (pid,) = set(job.pids()) - {job.pid}
        wait_asleep(pid)
        thread = threads_by_name(dump(pid, backend))["inside"]
    names = [frame["function"] for frame in thread["frames"]]
    assert thread["complete"]
    assert names.index("park") < names.index("first") < names.index("run")


@as_ordinary_user
def test_an_ordinary_user_gets_the_same_frames_and_hears_why_not_from_bpf(public):
    program = build("native_shapes.c", public / "shapes", "-fno-omit-frame-pointer")
    with started(program, **AS_NOBODY) as job:
        process = dump_as_nobody(public, job.pid)
        assert_same_native_frames(process, eu_stack(job.pid))
    assert {thread["backend"] for thread in process["threads"]} == {"proc"}
    assert "BPF is not allowed" in str(process["not_seen"])


@needs_root
def test_another_users_files_are_parsed_as_that_user(public):
    with (
        running_agent() as (flags, agent),
        started(public / "states", "sleepers", 0, 0, **AS_NOBODY) as job,
    ):
        (thread,) = dump(job.pid, "auto", *flags)["threads"]
        assert own_functions(thread) == ["park", "sleepers", "main", "_start"]
        holders = [p for p in agent.pids() if str(public) in Path(f"/proc/{p}/maps").read_text()]
        (status,) = map(status_of, holders)
        assert status["Uid"].split() == [str(NOBODY)] * 4 and int(status["CapPrm"], 16) == 0
        assert os.listdir(f"/proc/{holders[0]}/fd") == ["3"]

        # A parser that has crashed is replaced.
        os.kill(holders[0], 9)
        with started(build("native_shapes.c", public / "shapes"), **AS_NOBODY) as other:
            wait_until(
                lambda: all(t["complete"] for t in dump(other.pid, "auto", *flags)["threads"]),
                "a new parser",
                10,
            )


@both_backends
def test_a_fiber_is_given_no_caller(tmp_path, backend):
    program = build("native_fiber.c", tmp_path / "fiber", "-fno-omit-frame-pointer")
    with started(program) as job:
        _, thread = dump(job.pid, backend)["threads"]
    assert "fiber" in functions(thread)
    assert len(functions(thread)) <= 3  # pause(), fiber() and what makecontext() planted
