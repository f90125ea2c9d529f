# SPDX-License-Identifier: MIT
"""Secrets in a hung job's exception, log and source: where they appear, and where they never do."""

import base64
import gzip
import json
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import neutral
import pytest
from harness import HANGDX, IMPATIENT, Job, hangdx, hangdx_json, torchrun, wait_until
from page import Page, services
from receivers import stand_in
from test_webhooks import KEY, TIMEOUT

# No mask can tell these from any other word.
PLAIN = {"exception": "quince", "log": "marmalade", "source": "gooseberry"}
TOKENS = {
    "exception": "hf_" + "QwErTyUiOpAsDfGhJkLzXcVbNmQwErTyUi",
    "log": "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8",
    "source": "sk-" + "proj9Zy8Xw7Vu6Ts5Rq4Po3Nm2Lk1",
    "credentials": "opensesame",
    "query": "abracadabra",
    "named": "swordfish",
}
URL = f"https://me:{TOKENS['credentials']}@data.test/a?sig={TOKENS['query']}"
PROGRAM = f"""
import os, pathlib, threading, traceback
import torch, torch.distributed as dist

def wait(*_):
    pathlib.Path(os.environ["READY_DIR"], os.environ["RANK"]).touch()
    threading.Event().wait()

dist.init_process_group("gloo")
dist.all_reduce(torch.ones(1))
if dist.get_rank() == 0:
    pathlib.Path(os.environ["READY_DIR"], "0").touch()
    dist.all_reduce(torch.ones(1))
message = "{PLAIN["exception"]} {TOKENS["exception"]} {URL}"
try:
    raise ConnectionError(message)
except ConnectionError:
    traceback.print_exc()
    print("{PLAIN["log"]} {TOKENS["log"]} password={TOKENS["named"]}", flush=True)
    wait("{PLAIN["source"]}", "{TOKENS["source"]}")
"""
WEBHOOK_FORMATS = ["json", "events", "slack", "teams", "pagerduty", "alertmanager"]
REPORT_FORMATS = ["text", "json", "markdown", "html", "folded", "svg", "pprof", "chrometrace"]


def assert_has_text(output):
    assert [word for word in PLAIN.values() if word not in output] == [], output
    assert [token for token in TOKENS.values() if token in output] == []


def assert_has_no_text(output):
    assert output and [w for w in [*PLAIN.values(), *TOKENS.values()] if w in output] == []


def unpacked(capture):
    return neutral.unpack(capture).decode("latin-1")


def shown(capture, folder, kind, *flags):
    """A report, with whatever is compressed in it unpacked."""
    hangdx("show", capture, f"--format={kind}", "-o", folder / "report", *flags, expect=3)
    report = (folder / "report").read_bytes()
    if kind == "html":
        report += gzip.decompress(base64.b64decode(re.search(rb'/gzip">([^<]+)', report)[1]))
    return (gzip.decompress(report) if kind == "pprof" else report).decode("latin-1")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    script = tmp_path_factory.mktemp("job") / "train.py"
    script.write_text(PROGRAM)
    with torchrun(script, ranks=2) as job:
        yield job.wait_ready(2)


def snapshot(job, capture, *flags):
    return hangdx("snapshot", "--job", job.name, IMPATIENT, "-o", capture, *flags, expect=3).stdout


@pytest.fixture(scope="module")
def capture(job):
    assert_has_text(snapshot(job, job.folder / "whole.hdx"))
    return job.folder / "whole.hdx"


def test_the_capture_and_local_reports_have_the_text_without_its_tokens(capture, tmp_path):
    assert_has_text(unpacked(capture))
    for kind in "text", "json", "markdown", "html":
        assert_has_text(shown(capture, tmp_path, kind))


@pytest.mark.parametrize("kind", REPORT_FORMATS)
def test_a_report_can_be_made_without_the_text(capture, tmp_path, kind):
    for view in [], ["--tree"], ["--rank=1"]:
        assert_has_no_text(shown(capture, tmp_path, kind, "--no-job-text", *view))


def test_a_capture_can_be_taken_without_the_text_and_still_names_the_exception(job, tmp_path):
    report = snapshot(job, tmp_path / "bare.hdx", "--no-job-text")
    assert_has_no_text(report + unpacked(tmp_path / "bare.hdx"))
    assert "ConnectionError" in report and "train.py:16" in report


def test_a_model_is_sent_the_text_only_if_asked(capture):
    request = ["show", capture, "--summarize", "--dry-run"]
    assert_has_no_text(hangdx(*request).stdout)
    assert_has_text(hangdx(*request, "--send-job-text").stdout)
    assert_has_no_text(hangdx(*request, "--send-job-text", "--no-job-text").stdout)
    assert "needs --summarize" in hangdx("show", capture, "--send-job-text", expect=2).stderr


def notify(job, folder, webhook_format, *flags):
    """Watch until the hang: what was printed, posted to the webhook and given to the command."""
    folder.mkdir()
    command = [HANGDX, "watch", "--job", job.name, IMPATIENT, "--no-probes", "--once", *flags]
    command += ["--state-dir", folder, f"--on-hang=(cat; env) > {folder}/given"]
    command += [f"--webhook-format={webhook_format}"]
    key = {"HANGDX_PAGERDUTY_KEY": KEY} if webhook_format == "pagerduty" else {}
    with stand_in() as (url, bodies), Job([*command, "--webhook", url], key) as watch:
        assert watch.process.wait(120) == 3, watch.log.read_text()
        assert bodies
        return SimpleNamespace(
            printed=watch.log.read_text(),
            posted=json.dumps(bodies),
            given=(folder / "given").read_text(),
            folder=folder,
        )


@pytest.fixture(scope="module")
def notices(job):
    """What each of several watches has said about the hang. They run together, to save time."""
    cases = {name: [name] for name in WEBHOOK_FORMATS}
    cases |= {"sent": ["slack", "--send-job-text"], "bare": ["json", "--no-job-text"]}
    with ThreadPoolExecutor(len(cases)) as pool:
        said = pool.map(lambda name: notify(job, job.folder / name, *cases[name]), cases)
        return dict(zip(cases, said))


@pytest.mark.parametrize("webhook_format", WEBHOOK_FORMATS)
def test_a_notification_has_none_of_the_text_that_its_watch_prints(notices, webhook_format):
    notice = notices[webhook_format]
    assert_has_text(notice.printed)
    assert_has_no_text(notice.posted)
    assert_has_no_text(notice.given)
    assert "ConnectionError" in notice.given and "HANGDX_INCIDENT=" in notice.given


def test_a_notification_has_the_text_if_asked(notices):
    assert_has_text(notices["sent"].posted)
    assert_has_text(notices["sent"].given)


def stored_incident(*place):
    entries = hangdx_json("history", "--incidents", *place)["entries"]
    return entries and hangdx("show", entries[0]["id"], "--json", *place, expect=3).stdout


def test_the_history_lists_no_text_and_keeps_none_if_told_so(notices):
    place = ["--state-dir", notices["sent"].folder]
    assert_has_no_text(hangdx("history", *place).stdout + hangdx("history", "-j", *place).stdout)
    assert_has_text(stored_incident(*place))
    assert_has_no_text(stored_incident("--state-dir", notices["bare"].folder))
    assert_has_no_text(notices["bare"].printed)


def test_metrics_and_the_pages_lists_have_no_text(job):
    with (
        tempfile.TemporaryDirectory() as folder,
        services(folder, "gpu1", job.name, IMPATIENT) as route,
        Page(*route) as page,
    ):
        assert_has_text(wait_until(lambda: stored_incident(*route), "the incident"))
        for path in "/metrics", "/api/v1/jobs", "/api/v1/history":
            body = page.ask(path).body.decode()
            assert job.name in body
            assert_has_no_text(body)


@pytest.mark.parametrize("service", ["coordinator", "agent"])
def test_either_service_can_keep_the_text_out_of_a_timeouts_capture(job, service):
    with tempfile.TemporaryDirectory() as folder:
        log, address = Path(folder, "job.log"), f"ipc://{folder}/socket"
        log.touch()
        route = ["--coordinator", address]
        commands = {
            "coordinator": ["--listen", address, "--state-dir", f"{folder}/state"],
            "agent": [*route, "--watch-job", job.name, "--no-probes", "--log", log],
        }
        commands[service].append("--no-job-text")

        def time_out():
            with log.open("a") as file:
                file.write(TIMEOUT)
            return stored_incident(*route)

        with Job([HANGDX, "coordinator", *commands["coordinator"]]):
            wait_until(Path(folder, "socket").exists, "the coordinator")
            with Job([HANGDX, "agent", *commands["agent"]], {"HANGDX_NO_WATCH": ""}):
                report = wait_until(time_out, "the incident", 60)
    assert "timed out" in report and "ConnectionError" in report
    assert_has_no_text(report)


@pytest.mark.parametrize("omits", [False, True])
def test_the_page_leaves_the_text_out_if_it_is_told_to(job, omits):
    with Page(*(["--no-job-text"] if omits else [])) as page:
        taken = json.loads(page.ask("/api/v1/snapshots", "POST", expect=201, job=job.name).body)
        body = page.ask(f"/api/v1/captures/{taken['id']}", format="json").body.decode()
    (assert_has_no_text if omits else assert_has_text)(body)


def test_a_page_without_the_text_gives_out_no_stored_capture(notices):
    place = ["--state-dir", notices["sent"].folder]
    (entry,) = hangdx_json("history", "--incidents", *place)["entries"]
    with Page("--no-job-text", *place) as page:
        assert_has_no_text(page.ask(f"/api/v1/captures/{entry['id']}", format="json").body.decode())
        page.ask(f"/api/v1/captures/{entry['id']}", format="hdx", expect=403)
