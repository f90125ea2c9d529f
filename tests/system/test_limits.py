# SPDX-License-Identifier: MIT
"""Input past a limit is refused with its cause, under a cap on memory and on CPU time."""

import resource

import pytest
from harness import hangdx

MEMORY_BYTES = 1 << 30
CPU_S = 5
# If a list were accepted, this option would keep ssh from reaching any of its hosts.
VIA = ["snapshot", "--via=ssh", "--via-option=-oProxyCommand=false"]


def capped(memory_bytes=MEMORY_BYTES):
    resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))


def refusal(*args):
    run = hangdx(*args, expect=None, preexec_fn=capped)
    assert run.returncode in (1, 2), (run.returncode, run.stderr)
    return run.stderr


@pytest.mark.parametrize(
    "args, cause",
    [
        ([*VIA, "--hosts=gpu[0-999999999]"], "too many hosts"),
        ([*VIA, "--hosts=a[0-999]b[0-999]c[0-999]"], "too many hosts"),
        ([*VIA, "--hosts=gpu[1-2049]"], "at most 2048"),
        ([*VIA, "--hostfile=/dev/zero"], "larger than 32 MiB"),
        (["snapshot", "--rank-map=/dev/zero"], "larger than 32 MiB"),
        (["jobs", "--coordinator=tcp://127.0.0.1:1", "--key=/dev/zero"], "larger than 4 KiB"),
        (["show", "/dev/zero"], "is a device"),
        (["snapshot", "--duration=169h"], "over a week"),
    ],
)
def test_an_endless_argument_is_refused(args, cause):
    assert cause in refusal(*args)


@pytest.mark.parametrize(
    "flag, line, count, cause",
    [
        ("--hostfile", "gpu{}", 65_537, "more than 65536 hosts"),
        ("--rank-map", "{0} gpu{0} 1", 262_145, "more than 262144 ranks"),
    ],
    ids=["hosts", "ranks"],
)
def test_a_list_that_is_too_long_is_refused(flag, line, count, cause, tmp_path):
    (tmp_path / "list").write_text("\n".join(map(line.format, range(count))))
    assert cause in refusal(*(VIA if flag == "--hostfile" else VIA[:1]), flag, tmp_path / "list")


def test_a_log_larger_than_the_memory_is_read(tmp_path):
    with (tmp_path / "log").open("wb") as file:
        file.seek(64 << 20)
        file.write(b"\n[rank3]:[E] [Rank 3] Watchdog caught collective operation timeout: ")
        file.write(b"WorkNCCL(SeqNum=48, OpType=ALLREDUCE, Timeout(ms)=600000)\n")
    run = hangdx("show", tmp_path / "log", expect=None, preexec_fn=lambda: capped(32 << 20))
    assert "all_reduce" in run.stdout, run.stderr


@pytest.mark.parametrize(
    "start, size, cause",
    [
        (b"\x89HDX\r\n\x1a\n\x01\0\0\0", 3 << 30, "larger than 2 GiB"),
        (b"\x80\x02}(\x8c\x07entries", 300 << 20, "larger than 256 MiB"),
        (b"\x80\x02}(\x8c\x07entries" + b"](" * 100_000, 0, "trace_0"),
        (b'{"entries":' + b"[" * 1_000_000, 0, "trace_0"),
    ],
    ids=["huge capture", "huge dump", "deep pickle", "deep JSON"],
)
def test_a_huge_or_deep_file_is_refused(start, size, cause, tmp_path):
    with (tmp_path / "trace_0").open("wb") as file:
        file.write(start)
        file.truncate(max(size, len(start)))
    assert cause in refusal("show", tmp_path / "trace_0")
