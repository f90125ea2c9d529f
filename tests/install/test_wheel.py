# SPDX-License-Identifier: MIT
"""Install with pip as an ordinary user, outside the checkout, and diagnose that user's job."""

import os
import pwd
import shutil
import tempfile
import zipfile
from pathlib import Path

import pytest
from harness import ROOT, mpirun, wait_until
from tools import BUILD, VERSION, assert_diagnoses, make, run

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
USER = pwd.getpwnam("nobody")


@pytest.fixture(scope="module")
def wheel():
    make("wheel")
    (built,) = BUILD.glob(f"hangdx-{VERSION}-*.whl")
    return built


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory(prefix="hangdx-home-") as folder:
        os.chown(folder, USER.pw_uid, USER.pw_gid)
        yield Path(folder)


def as_user(home):
    ids = [f"--reuid={USER.pw_uid}", f"--regid={USER.pw_gid}", "--clear-groups"]
    return ["prlimit", "--nproc=512", "setpriv", *ids, "env", f"--chdir={home}", f"HOME={home}"]


def install(home, what):
    run(*as_user(home), "/usr/bin/python3", "-m", "venv", "venv")
    run(*as_user(home), "venv/bin/pip", "install", what)
    return home / "venv/bin/hangdx"


def assert_diagnoses_users_job(home, *hangdx):
    run("mpicc", "-g", ROOT / "examples/dead_mount.c", "-o", home / "solver")
    with mpirun(home / "solver", ranks=3, args=[home], prefix=as_user(home)) as job:
        wait_until((home / "shard-2-00020.bin").exists, "the job to hang")
        assert_diagnoses(job, *hangdx)


def assert_is_whole(home, hangdx):
    assert hangdx.read_bytes().startswith(b"\x7fELF")
    assert run(hangdx, "--version") == f"hangdx {VERSION}\n"
    variables = run(*as_user(home), hangdx, "run", "--kernels", "env")
    assert f"={home}/venv/lib/hangdx/libhangdx.so" in variables


def test_the_wheel_is_for_any_python_and_glibc_and_has_the_notices(wheel):
    assert "-py3-none-manylinux_2_17_" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert not [name for name in names if name.endswith(".py")]
    for ending in "/LICENSE", "/THIRD-PARTY-NOTICES", "/common-licenses/LGPL-3":
        assert [name for name in names if name.endswith(ending)]


def test_the_wheel_installs_diagnoses_and_uninstalls(wheel, home):
    hangdx = install(home, shutil.copy(wheel, home))
    assert_is_whole(home, hangdx)
    assert_diagnoses_users_job(home, *as_user(home), hangdx)
    run(*as_user(home), "venv/bin/pip", "uninstall", "--yes", "hangdx")
    assert not list((home / "venv").rglob("*hangdx*"))


def test_the_wheel_diagnoses_in_a_root_that_holds_nothing_else(wheel, home):
    hangdx = install(home, shutil.copy(wheel, home))
    root = home / "root"
    (root / "proc").mkdir(parents=True)
    shutil.copy(hangdx, root)
    chroot = f"chroot --userspec={USER.pw_uid}:{USER.pw_gid}"
    script = f'mount -t proc proc "$0/proc" && exec {chroot} "$0" /hangdx "$@"'
    assert_diagnoses_users_job(home, "unshare", "--mount", "sh", "-c", script, root)


def test_pip_builds_from_a_git_url_and_diagnoses(home):
    # Not shallow: pip's filtered clone of such a repository makes git 2.39 fork without end.
    run("git", "clone", "--bare", f"file://{ROOT}", home / "hangdx.git")
    run("chown", "-R", USER.pw_uid, home / "hangdx.git")
    hangdx = install(home, f"git+file://{home}/hangdx.git")
    assert_is_whole(home, hangdx)
    assert_diagnoses_users_job(home, *as_user(home), hangdx)
