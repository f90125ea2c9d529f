# SPDX-License-Identifier: MIT
"""`hangdx run` as a command: what it sets, and what it leaves alone."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness import COMMAND_LIMIT_S, HANGDX, Job, hangdx, wait_until

LIBRARY = Path(HANGDX).resolve().parent / "libhangdx.so"
BARE = {"PATH": os.environ["PATH"]}
EVENTS = "--nccl-kernel-events"
ATTACH = "--allow-attach"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for a mount")
needs_kernels = pytest.mark.skipif(
    LIBRARY.exists() and b"InitializeInjection" not in LIBRARY.read_bytes(),
    reason="the library was built without CUDA's headers",
)


def variables(*flags, env=None, program=(HANGDX,)):
    command = [*program, "run", *flags, "env"]
    output = subprocess.check_output(command, env=BARE | (env or {}), text=True)
    return dict(line.split("=", 1) for line in output.splitlines())


def test_command_keeps_its_arguments_input_and_exit_status():
    run = hangdx("run", "sh", "-c", 'cat; echo "$@"; exit 42', "sh", "-k", "--help", "--",
                 input="in\n", expect=42)  # fmt: skip
    assert (run.stdout, run.stderr) == ("in\n-k --help --\n", "")


def test_signal_reaches_the_command_and_its_death_the_caller():
    with Job([HANGDX, "run", "--", "sh", "-c", 'touch "$READY_DIR/up"; exec sleep 600']) as job:
        job.wait_ready().process.send_signal(signal.SIGUSR1)
        assert job.process.wait(COMMAND_LIMIT_S) == -signal.SIGUSR1


def test_failures_name_their_cause(tmp_path):
    assert "expected -- COMMAND" in hangdx("run", expect=2).stderr
    assert "cannot run no-such-command" in hangdx("run", "no-such-command", expect=127).stderr
    assert "Permission denied" in hangdx("run", tmp_path, expect=126).stderr
    fake = tmp_path / "libhangdx.so"
    words = "run", EVENTS, "--library", fake, "true"
    assert "cannot find" in hangdx(*words, expect=1).stderr
    fake.write_text("text")
    assert "is not a library" in hangdx(*words, expect=1).stderr
    shutil.copy("/bin/true", fake)
    run = hangdx("run", "--kernels", "--library", fake, "true", expect=1)
    assert "built without CUDA's headers" in run.stderr


def test_recorder_is_turned_on_unless_the_user_has_chosen():
    sizes = "TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE"
    assert [variables().get(name) for name in sizes] == ["2000", None]
    assert [variables(env={sizes[0]: "0"}).get(name) for name in sizes] == ["0", None]
    assert [variables(env={sizes[1]: "50"}).get(name) for name in sizes] == [None, "50"]


def test_pytorch_records_and_warns_of_no_variable():
    script = "import pickle, torch, torch.distributed as dist\n"
    script += "dist.init_process_group('gloo', store=dist.HashStore(), rank=0, world_size=1)\n"
    script += "dist.all_reduce(torch.ones(1))\n"
    script += "print(len(pickle.loads(torch._C._distributed_c10d._dump_fr_trace())['entries']))"
    run = hangdx("run", sys.executable, "-c", script, env=BARE | {"GLOO_SOCKET_IFNAME": "lo"})
    assert run.stdout == "1\n" and "deprecated" not in run.stderr


def test_users_plugin_is_remembered_even_through_a_second_run():
    theirs = {"NCCL_PROFILER_PLUGIN": "theirs"}
    found = variables(EVENTS, "--", HANGDX, "run", EVENTS, env=theirs)
    assert (found["NCCL_PROFILER_PLUGIN"], found["HANGDX_NEXT_PROFILER"]) == (
        str(LIBRARY),
        "theirs",
    )
    assert variables(env=theirs)["NCCL_PROFILER_PLUGIN"] == "theirs"


@needs_kernels
def test_another_injection_is_left_in_place():
    name = "CUDA_INJECTION64_PATH"
    assert name not in variables() and variables("--kernels")[name] == str(LIBRARY)
    run = hangdx("run", "--kernels", "printenv", name, env=BARE | {name: "/nsight.so"})
    assert run.stdout == "/nsight.so\n" and "names another profiler: /nsight.so" in run.stderr


def test_library_is_found_in_an_installed_prefix(tmp_path):
    for folder in "bin", "lib/hangdx":
        (tmp_path / folder).mkdir(parents=True)
    program = shutil.copy(HANGDX, tmp_path / "bin")
    subprocess.run([program, "run", "true"], check=True)  # only flags need the library
    run = subprocess.run([program, "run", EVENTS, "true"], capture_output=True, text=True)
    assert run.returncode == 1 and "there is no libhangdx.so" in run.stderr
    library = shutil.copy(LIBRARY, tmp_path / "lib/hangdx")
    assert variables(EVENTS, program=[program])["NCCL_PROFILER_PLUGIN"] == library


def under_yama(scope, *prefix, program=HANGDX):
    """A command that runs hangdx where Yama's scope seems to be `scope`."""
    script = "mount -t tmpfs none /proc/sys/kernel && mkdir /proc/sys/kernel/yama && "
    script += f'echo {scope} > /proc/sys/kernel/yama/ptrace_scope && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh", *prefix, program]


@needs_root
def test_by_default_nothing_is_loaded_into_the_job_even_under_yama():
    added = variables(program=under_yama(1)).keys() - BARE.keys() - {"PWD", "SHLVL", "_"}
    assert added == {"TORCH_FR_BUFFER_SIZE"}


@needs_kernels
def test_timing_kernels_asks_nccl_for_nothing():
    assert "NCCL_PROFILER_PLUGIN" not in variables("--kernels")


def count_exceptions(*flags, env=None):
    """How many processes of a parent and its child ask Yama to let others in."""
    command = ["strace", "-f", "-e", "prctl", *under_yama(1), "run", *flags, sys.executable, "-c"]
    calls = subprocess.run(
        [*command, "import os; os.fork()"],
        env=BARE | (env or {}),
        capture_output=True,
        text=True,
        check=True,
    )
    return calls.stderr.count("prctl(PR_SET_PTRACER")


@needs_root
def test_only_the_flag_makes_each_process_let_its_user_in():
    assert count_exceptions(ATTACH) == 2
    assert count_exceptions(EVENTS, env={"LD_PRELOAD": str(LIBRARY)}) == 0


@needs_root
def test_library_is_preloaded_once_and_only_where_yama_grants_exceptions():
    for scope in 0, 2:
        assert "LD_PRELOAD" not in variables(ATTACH, program=under_yama(scope))
    theirs = {"LD_PRELOAD": "libm.so.6", "ASAN_OPTIONS": "verbosity=0"}
    found = variables(ATTACH, "--", HANGDX, "run", ATTACH, env=theirs, program=under_yama(1))
    assert found["LD_PRELOAD"] == f"libm.so.6:{LIBRARY}"
    assert found["ASAN_OPTIONS"] == "verify_asan_link_order=0:verbosity=0"


@needs_root
@pytest.mark.parametrize("flags", [[], [ATTACH]], ids=["default", "allow_attach"])
def test_program_with_address_sanitizer_starts_and_still_finds_its_bug(flags, tmp_path):
    source = "#include <stdlib.h>\nint main(void) { char *p = malloc(1); free(p); return *p; }"
    build = ["gcc", "-w", "-fsanitize=address", "-x", "c", "-o", tmp_path / "program", "-"]
    subprocess.run(build, input=source, text=True, check=True)
    command = [*under_yama(1), "run", *flags, tmp_path / "program"]
    run = subprocess.run(command, env=BARE, capture_output=True, text=True)
    assert "heap-use-after-free" in run.stderr, run.stderr


@pytest.fixture
def as_nobody():
    """Runs hangdx as a user with no privileges, under a given scope."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        program = shutil.copy(HANGDX, folder)
        shutil.copy(LIBRARY, folder)

        def run(scope, *words):
            nobody = "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"
            command = [*under_yama(scope, *nobody, program=program), *words]
            return subprocess.run(
                command,
                env=BARE | {"HOME": folder},
                cwd=folder,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=COMMAND_LIMIT_S,
            ).stdout

        yield run


@needs_root
def test_doctor_names_the_flag_only_where_it_helps(as_nobody):
    assert f"hangdx run {ATTACH}" in " ".join(as_nobody(1, "doctor").split())
    stricter = as_nobody(2, "doctor")
    assert "ptrace_scope is 2" in stricter and ATTACH not in stricter


@needs_root
def test_run_says_at_the_start_that_yama_will_keep_hangdx_out(as_nobody):
    assert f"add {ATTACH}" in as_nobody(1, "run", "--watch", "true")
    assert "Yama" not in as_nobody(1, "run", "--watch", ATTACH, "true")
    assert "you will need privileges" in as_nobody(2, "run", ATTACH, "true")
    assert as_nobody(1, "run", "true") == as_nobody(2, "run", "true") == ""


def test_watcher_is_no_child_of_the_command_and_ends_with_it(tmp_path):
    script = "import os, sys\ntry: os.wait()\n"
    script += "except ChildProcessError: os.mkdir(os.environ['READY_DIR'] + '/alone'); input()"
    command = [HANGDX, "run", "--watch", sys.executable, "-c", script]
    with Job(command, stdin=subprocess.PIPE, cwd=tmp_path) as job:
        job.wait_ready()
        wait_until(lambda: len(job.pids()) > 2, "the watcher and its agent")
        job.process.communicate(b"\n")
        assert job.process.returncode == 0
        wait_until(lambda: not job.pids(), "the watcher to end")
