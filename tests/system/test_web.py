# SPDX-License-Identifier: MIT
"""The API of `hangdx web` and whom it answers. `make test-web` drives the page in a browser."""

import contextlib
import os
import pwd
import shutil
import signal
import socket
import tempfile
import uuid
from pathlib import Path

import pytest
from harness import COMMAND_LIMIT_S, HANGDX, Job, free_port, hangdx, hangdx_json, wait_until
from page import Page, services

HOST = '<b>"gpu1"\\\''
NOBODY = ["setpriv", "--reuid=45872", "--regid=45872", "--clear-groups"]
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="becoming another user needs root")
ENDPOINTS = ["/metrics"] + [
    f"/api/v1/{name}"
    for name in ["jobs", "nodes", "history", "snapshots", "stacks", "captures/1", "other"]
]
# Its main thread keeps the GIL for ever, in a read that C code makes.
RANK = """
import ctypes, os, subprocess
def keep_the_gil():
    child = subprocess.Popen(["sleep", "600"])
    open(os.environ["READY_DIR"] + "/0", "w").close()
    ctypes.PyDLL(None).read(os.pipe()[0], ctypes.create_string_buffer(1), 1)
keep_the_gil()
"""


@pytest.fixture(scope="module")
def job():
    name = f'a "b"&c+{uuid.uuid4().hex[:6]}'
    env = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "TORCHELASTIC_RUN_ID": name}
    env |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
    with Job([shutil.which("python3", path=os.defpath), "-c", RANK], env, name) as job:
        yield job.wait_ready()


@pytest.fixture(scope="module")
def route(job):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        with services(folder, HOST) as route:
            yield route


@pytest.fixture
def page(route):
    with Page(*route, "--allow-host=hangdx.example") as page:
        yield page


def listed(page, job):
    return [one for one in page.ask("/api/v1/jobs").json["jobs"] if one["id"] == job.name]


def test_it_lists_what_the_commands_do(page, route, job):
    assert listed(page, job) == [
        one for one in hangdx_json("jobs", *route)["jobs"] if one["id"] == job.name
    ]
    assert [one["user"] for one in listed(page, job)] == [pwd.getpwuid(os.geteuid()).pw_name]
    assert [node["name"] for node in page.ask("/api/v1/nodes").json["nodes"]] == [HOST]
    assert page.ask("/api/v1/history", job=job.name, limit=5).json["entries"] == []
    assert page.ask("/healthz").body == b"ok\n"


def test_a_snapshot_is_kept_and_comes_in_every_format(page, job, tmp_path):
    entry = page.ask("/api/v1/snapshots", "POST", job=job.name, duration=".1s", expect=201).json
    assert page.ask("/api/v1/snapshots").json["entries"] == [entry]
    address, saved = f"/api/v1/captures/{entry['id']}", tmp_path / "saved.hdx"
    saved.write_bytes(page.ask(address, format="hdx").body)
    assert page.ask(address).json["verdict"]["summary"] == entry["verdict"]["summary"]
    for name in ["text", "json", "markdown", "html", "folded", "svg", "pprof", "chrometrace"]:
        reply = page.ask(address, format=name, rank=0)
        hangdx("show", saved, "--rank=0", "-f", name, "-o", tmp_path / name, env={}, expect=None)
        assert reply.body == (tmp_path / name).read_bytes()
        assert name == "json" or reply.headers["Content-Disposition"].startswith("attachment")
    assert "no rank 1" in page.ask(address, rank=1, expect=404).json["error"]["message"]
    assert "the formats are" in page.ask(address, format="pdf", expect=400).body.decode()


@pytest.mark.parametrize("has_coordinator", [True, False])
def test_a_rank_that_never_lets_go_of_the_gil_gives_its_stacks(route, job, has_coordinator):
    with Page(*(route if has_coordinator else ["--local"])) as page:
        rank, child = page.ask("/api/v1/stacks", job=job.name, rank=0).json["processes"]
        host = {"host": HOST} if has_coordinator else {}
        by_pid = page.ask("/api/v1/stacks", pid=job.pid, **host).json["processes"]
        page.ask("/api/v1/stacks", job=job.name, rank=1, expect=404)
    [thread] = rank["threads"]
    frames = {(frame["kind"], frame["function"]) for frame in thread["frames"]}
    assert thread["holds_gil"] and {("python", "keep_the_gil"), ("native", "ffi_call")} <= frames
    assert child["name"] == "sleep" and child["threads"][0]["frames"]
    assert [process["pid"] for process in by_pid] == [rank["pid"], child["pid"]]


def test_metrics_quote_a_jobs_name(page, job):
    lines = page.ask("/metrics").body.decode().splitlines()
    quoted = job.name.replace('"', r"\"")
    [ranks] = [line for line in lines if line.startswith(f'hangdx_job_ranks{{job_id="{quoted}",')]
    assert ranks.endswith("} 1") and 'hangdx_nodes{state="answering"} 1' in lines


def test_without_the_token_there_are_only_the_pages_own_files(page):
    token = page.token
    for wrong in None, "Bearer", f"Bearer {token[:-1]}", f"Bearer {token}0", f"Basic {token}":
        for path in ENDPOINTS:
            page.ask(path, headers={"Authorization": wrong}, token=token, expect=401)
    page.ask("/api/v1/snapshots", "POST", {"Authorization": None}, job="x", expect=401)
    for path in "/", "/page.js", "/page.css", "/healthz", "/healthz":
        reply = page.ask(path, headers={"Authorization": None})
        assert token.encode() not in reply.body
        assert "default-src 'none'; script-src 'self';" in reply.headers["Content-Security-Policy"]


def test_it_answers_only_under_its_own_names_and_to_its_own_page(page):
    for host in "localhost:1", "[::1]:80", "192.0.2.1", "HangDX.example:443", os.uname().nodename:
        page.ask("/", headers={"Host": host})
    for host in "other.example", "127.0.0.1.other.example", "localhost:1@other.example", "[::1", "":
        page.ask("/api/v1/jobs", headers={"Host": host}, expect=403)
    for origin in page.url[:-1], "https://hangdx.example":
        page.ask("/api/v1/snapshots", headers={"Origin": origin})
    for origin in "null", "http://other.example", "http://127.0.0.1:1":
        page.ask("/api/v1/snapshots", "POST", {"Origin": origin}, job="x", expect=403)


@needs_root
def test_a_users_page_is_refused_the_jobs_that_the_user_is(route, job):
    folder = Path(route[1].removeprefix("ipc://")).parent
    with Page(*route, prefix=NOBODY, program=shutil.copy(HANGDX, folder)) as page:
        assert page.ask("/api/v1/jobs").json["jobs"] == []
        assert b"job_id" not in page.ask("/metrics").body
        page.ask("/api/v1/snapshots", "POST", job=job.name, expect=404)
        page.ask("/api/v1/stacks", job=job.name, rank=0, expect=404)
        refused = page.ask("/api/v1/stacks", host=HOST, pid=job.pid, expect=None)
        assert refused.status in (403, 404) and b"keep_the_gil" not in refused.body


def test_a_page_with_a_users_key_has_nothing_of_anothers_history(job, tmp_path):
    address = f"tcp://127.0.0.1:{free_port()}"
    with services(tmp_path, HOST, job.name, "--listen", address) as route:
        entry = wait_until(lambda: hangdx_json("history", *route)["entries"], "a sample")[0]
        for user, may_see in (os.geteuid(), True), (45872, False):
            key = tmp_path / f"{user}.key"
            hangdx("keygen", "--state-dir", tmp_path / "state", "--user", user, "-o", key)
            with Page("--coordinator", address, "--key", key) as page:
                assert bool(page.ask("/api/v1/history").json["entries"]) == may_see
                assert bool(listed(page, job)) == may_see
                page.ask(f"/api/v1/captures/{entry['id']}", expect=200 if may_see else 404)


@pytest.mark.parametrize(
    "request_line, status, message",
    [
        ("GET /api/v1/jobs?job=1", 400, 'no parameter "job"'),
        ("GET /api/v1/history?limit=0", 400, "limit: expected a number from 1"),
        ("GET /api/v1/history?job=%ff", 400, "UTF-8"),
        ("GET /api/v1/history?job=a%00b", 400, "name=value"),
        ("GET /api/v1/history?incidents", 400, "name=value"),
        ("GET /api/v1/stacks?job=1", 400, "give job and rank"),
        ("POST /api/v1/snapshots", 400, "give the parameter job"),
        ("POST /api/v1/snapshots?job=1&duration=2h", 400, "at most 60s"),
        ("POST /api/v1/jobs", 405, "only GET"),
        ("GET /api/v1/captures/s1", 404, "no such capture"),
        ("GET /api/v1/captures/7", 404, "7"),
        ("GET /api/v1/captures/../../etc/passwd", 404, "no such capture"),
    ],
)
def test_a_bad_request_is_told_what_is_wrong(page, request_line, status, message):
    method, path = request_line.split()
    assert message in page.ask(path, method, expect=status).json["error"]["message"]


def test_a_large_request_is_refused(page):
    page.ask("/", headers={"Padding": "x" * 9000}, expect=400)
    page.ask("/api/v1/snapshots", "POST", body="x" * 2000, expect=413)
    page.ask("/healthz")


def test_a_client_that_keeps_sending_and_takes_no_reply_is_dropped(page):
    requests = b"GET /page.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 20000
    client = socket.create_connection(("127.0.0.1", page.port), COMMAND_LIMIT_S)
    with client, pytest.raises(ConnectionError):
        for _ in range(100):
            client.sendall(requests)
    page.ask("/healthz")


def test_a_flood_without_the_token_is_slowed_and_those_with_it_are_not(page):
    def is_slowed():
        replies = (page.ask("/x", headers={"Authorization": None}, expect=None) for _ in range(200))
        return any(reply.status == 429 for reply in replies)

    wait_until(is_slowed, "the limit")
    page.ask("/healthz")
    for path in ["/", "/page.js", "/healthz"] * 50:
        page.ask(path, headers={"Authorization": None})


def test_connections_without_the_token_make_room_and_one_with_it_stays(route):
    with Page(*route, prefix=["prlimit", "--nofile=128"]) as page, contextlib.ExitStack() as stack:
        kept = stack.enter_context(contextlib.closing(page.send("/page.js")))
        kept.getresponse().read()
        slow = []
        for number in range(400):
            client = socket.create_connection(("127.0.0.1", page.port), COMMAND_LIMIT_S)
            slow.append(stack.enter_context(client))
            client.sendall(b"GET / HTTP/1.1\r\nX: ")
            if number % 100 == 99:
                page.ask("/metrics")
                page.ask("/page.js", headers={"Authorization": None})
        with contextlib.suppress(ConnectionResetError):
            assert slow[0].recv(1) == b""
        kept.request("GET", "/metrics", headers={"Authorization": f"Bearer {page.token}"})
        assert kept.getresponse().status == 200
        assert "cannot accept" not in page.log.read_text()


def test_clients_that_leave_or_pile_up_do_no_harm(page, job):
    def children():
        return Path(f"/proc/{page.pid}/task/{page.pid}/children").read_text().split()

    waiting = [page.send("/api/v1/snapshots", "POST", job=job.name, duration=60) for _ in range(8)]
    wait_until(lambda: len(children()) == 8, "eight snapshots")
    assert page.ask("/healthz", expect=429).headers["Retry-After"]
    for connection in waiting[1:]:
        connection.close()
    for child in children():
        os.kill(int(child), signal.SIGKILL)
    assert waiting[0].getresponse().status == 503
    wait_until(lambda: not children(), "the children to be reaped")
    page.ask("/healthz")
    page.process.terminate()
    assert page.process.wait() == 0


def test_health_fails_without_the_coordinator(tmp_path):
    with Page("--coordinator", f"ipc://{tmp_path}/nobody") as page:
        assert "cannot connect" in page.ask("/healthz", expect=503).json["error"]["message"]
        reply = page.ask("/healthz", headers={"Authorization": None}, expect=503)
        assert str(tmp_path).encode() not in reply.body


def test_a_token_file_is_made_once_and_kept_out_of_the_log(tmp_path):
    path = tmp_path / "token"
    with Page("--local", "--token-file", path) as page:
        page.token = token = path.read_text().strip()
        page.ask("/api/v1/snapshots")
        assert token not in page.log.read_text() and path.stat().st_mode & 0o777 == 0o600
        assert "in use" in hangdx("web", "--listen", page.port, expect=1).stderr
    path.write_bytes(f"\ufeff{token}\r\n".encode())
    with Page("--local", "--token-file", path) as page:
        page.token = token
        page.ask("/api/v1/snapshots")
    for text in "", "short", f"{token} {token}":
        path.write_text(text)
        assert "one token" in hangdx("web", "--token-file", path, expect=1).stderr
    for saved in f"{token}\xa0".encode(), token.encode("utf-16"):
        path.write_bytes(saved)
        assert "not plain ASCII" in hangdx("web", "--token-file", path, expect=1).stderr
    path.write_text(token)
    path.chmod(0o644)
    assert "chmod" in hangdx("web", "--token-file", path, expect=1).stderr


@needs_root
def test_a_token_that_another_user_has_put_there_is_refused(tmp_path):
    path = tmp_path / "token"
    path.touch(0o600)
    path.write_text("known-to-another-user")
    os.chown(path, 45872, 45872)
    assert "belongs to another user" in hangdx("web", "--token-file", path, expect=1).stderr
