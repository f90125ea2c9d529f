# SPDX-License-Identifier: MIT
"""Install hangdx each way, outside the checkout, and diagnose a job that hangs."""

import os
import shutil
import tarfile

import pytest
from harness import ROOT, mpirun, wait_until
from tools import BUILD, VERSION, assert_diagnoses, make, run


def files_in(folder):
    return [path for path in folder.rglob("*") if not path.is_dir()]


def assert_finds_its_library(binary, library):
    assert f"={library}" in run(binary, "run", "--nccl-kernel-events", "env")
    assert "GLIBC_" not in run("readelf", "--version-info", library)


@pytest.fixture
def job(tmp_path):
    """examples/dead_mount.c. It starts when the test calls this, since its ranks spin."""
    run("mpicc", "-g", ROOT / "examples/dead_mount.c", "-o", tmp_path / "solver")
    jobs = []

    def start():
        jobs.append(mpirun(tmp_path / "solver", ranks=3, args=[tmp_path]))
        wait_until((tmp_path / "shard-2-00020.bin").exists, "the job to hang")
        return jobs[0]

    yield start
    for started in jobs:
        started.close()


@pytest.fixture(scope="module")
def static(tmp_path_factory):
    make("static")
    folder = tmp_path_factory.mktemp("static")
    with tarfile.open(next(BUILD.glob(f"hangdx-{VERSION}-linux-*.tar.gz"))) as archive:
        archive.extractall(folder)
    return next(folder.iterdir())


def test_uninstall_removes_what_install_staged_and_nothing_else(tmp_path):
    stage = tmp_path / "a stage"
    other = stage / "opt/x/bin/other"
    other.parent.mkdir(parents=True)
    other.touch()
    make("install", f"DESTDIR={stage}", "PREFIX=/opt/x")
    assert (stage / "opt/x/share/man/man1/hangdx.1").stat().st_size > 0
    assert all(path.is_relative_to(stage / "opt/x") for path in files_in(stage))
    make("uninstall", f"DESTDIR={stage}", "PREFIX=/opt/x")
    assert files_in(stage) == [other]


@pytest.mark.parametrize("way", ["archive", "clone"])
def test_source_builds_installs_and_diagnoses(way, tmp_path, job):
    source = tmp_path / f"hangdx-{VERSION}"
    if way == "archive":
        make("dist")
        run("tar", "-xf", BUILD / f"hangdx-{VERSION}.tar.gz", "-C", tmp_path)
    else:
        run("git", "clone", f"file://{ROOT}", source)
    make("install", "BUILD=build", f"PREFIX={tmp_path}/home", folder=source)
    shutil.rmtree(source)
    assert_finds_its_library(
        tmp_path / "home/bin/hangdx", tmp_path / "home/lib/hangdx/libhangdx.so"
    )
    assert_diagnoses(job(), tmp_path / "home/bin/hangdx")


def test_deb_has_no_lintian_errors(deb):
    run("lintian", "--fail-on=error", deb)


def test_deb_installs_diagnoses_and_purges(deb, tmp_path, job):
    root, database = tmp_path / "root", tmp_path / "root/var/lib/dpkg"
    for folder in "info", "updates":
        (database / folder).mkdir(parents=True)
    # What the host has installed has to satisfy the package's Depends.
    shutil.copy("/var/lib/dpkg/status", database)
    shutil.copy("/var/lib/dpkg/info/format", database / "info")
    dpkg = ["dpkg", f"--root={root}", "--force-script-chrootless", "--log=/dev/null"]
    run(*dpkg, "--install", deb)
    assert_finds_its_library(root / "usr/bin/hangdx", root / "usr/lib/hangdx/libhangdx.so")
    assert_diagnoses(job(), root / "usr/bin/hangdx")
    run(*dpkg, "--purge", "hangdx")
    assert files_in(root / "usr") == []


@pytest.mark.skipif(os.geteuid() != 0, reason="chroot needs root")
def test_static_binary_diagnoses_from_an_empty_root(static, tmp_path, job):
    root = tmp_path / "root"
    (root / "proc").mkdir(parents=True)
    shutil.copy(static / "hangdx", root)
    script = 'mount -t proc proc "$0/proc" && exec chroot "$0" /hangdx "$@"'
    assert_diagnoses(job(), "unshare", "--mount", "sh", "-c", script, root)


def test_static_archive_has_the_library_and_the_notices(static):
    assert_finds_its_library(static / "hangdx", static / "libhangdx.so")
    notices = (static / "THIRD-PARTY-NOTICES").read_text()
    for package in "libc6-dev", "libzmq3-dev", "libdw-dev", "libbpf-dev", "libiberty-dev":
        assert f"======== {package}, from " in notices
    assert (static / "common-licenses/LGPL-3").exists()
