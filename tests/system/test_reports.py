# SPDX-License-Identifier: MIT
"""Every format, and --summarize, on one real hang. `make test-web` adds the larger readers."""

import contextlib
import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
import threading
import xml.etree.ElementTree as xml
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import hostile
import pytest
from harness import COMMAND_LIMIT_S, HANGDX, ROOT, free_port, hangdx, hangdx_json
from hostile import CULPRIT, LINE, SHOWN, export
from markdown_it import MarkdownIt

COLOUR = re.compile(r"\x1b\[[0-9;]*m")
CAPTURES = ROOT / "tests" / "corpus" / "captures"
KEY = "sk-test-5ecret"


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    with hostile.hung_job() as job:
        kept = tmp_path_factory.mktemp("reports") / "hang.hdx"
        kept.write_bytes(job.capture.read_bytes())
    return kept


def thread_count(capture, ranks=range(4)):
    shown = (hangdx_json("show", capture, "--rank", rank, expect=3) for rank in ranks)
    return sum(len(process["threads"]) for one in shown for process in one["processes"])


@pytest.mark.parametrize("name", ["text", "json", "markdown", "html", "folded", "svg"])
@pytest.mark.parametrize("flags", [[], ["--tree"], ["--rank", CULPRIT]])
def test_no_format_carries_a_control_character(capture, name, flags):
    text = hangdx("show", capture, "-f", name, *flags, expect=3).stdout
    assert "onerror" in text
    assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", text)


@pytest.mark.parametrize("ranks", [range(4), [CULPRIT]])
def test_folded_stacks_count_every_thread(capture, tmp_path, ranks):
    flags = ["--rank", *ranks] if len(ranks) == 1 else []
    lines = export(capture, "folded", tmp_path, *flags).read_text().splitlines()
    stacks = {tuple(line.rsplit(" ", 1)[0].split(";")): int(line.split()[-1]) for line in lines}
    assert sum(stacks.values()) == thread_count(capture, ranks)
    name = SHOWN.replace(";", r"\x3b")
    assert [n for stack, n in stacks.items() if f"{name} ({name}.py:{LINE})" in stack] == [1]


def test_the_svg_is_xml_with_nothing_but_shapes_and_text(capture, tmp_path):
    root = xml.parse(export(capture, "svg", tmp_path)).getroot()
    tags = {element.tag.split("}")[1] for element in root.iter()}
    assert tags == {"svg", "style", "rect", "g", "title", "text"}
    boxes = {box[0].text: box for box in root.iterfind("{*}g")}
    box = boxes[f"{SHOWN} ({SHOWN}.py:{LINE})\nrank {CULPRIT}"]
    assert box.get("class") == "user culprit"
    assert float(box[1].get("width")) > 50


@pytest.mark.parametrize("flags", [[], ["--tree"], ["--rank", CULPRIT]])
def test_markdown_keeps_a_jobs_names_as_text(capture, tmp_path, flags):
    text = export(capture, "markdown", tmp_path, *flags).read_text()
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    root = xml.fromstring(f"<div>{page}</div>")
    ours = "div h2 h3 p strong code pre ul li table thead tbody tr th td"
    assert {element.tag for element in root.iter()} <= set(ours.split())
    name = SHOWN.replace("|", r"\x7c")
    assert f"{name} ({name}.py:{LINE})" in [code.text for code in root.iter("code")]
    assert f"CULPRIT: rank {CULPRIT}" in "".join(root.find("h3").itertext())
    assert sum(int(row[0].text) for row in root.iterfind(".//tbody/tr")) == 3
    assert len(root.findall("pre")) == bool(flags)
    for code in root.iter("code"):
        code.text = ""
    assert not re.search("[#@]", "".join(root.itertext())), "a tracker would make it a link"


def test_the_trace_has_balanced_slices_and_the_unfinished_collectives(capture, tmp_path):
    events = json.loads(export(capture, "chrometrace", tmp_path).read_text())["traceEvents"]
    depths = {}
    for event in events:
        depths[event["tid"]] = depths.get(event["tid"], 0) + {"B": 1, "E": -1}.get(event["ph"], 0)
        assert depths[event["tid"]] >= 0
    assert set(depths.values()) == {0}
    assert [event["name"] for event in events if event["ph"] == "X"] == ["all_reduce #4"] * 3
    assert events[0]["args"]["name"].startswith(f"CULPRIT rank {CULPRIT},")


def test_the_html_file_says_the_verdict_without_scripts(capture, tmp_path):
    page = export(capture, "html", tmp_path).read_text()
    plain = xml.fromstring(re.search('<pre id="plain">.*?</pre>', page, re.S)[0])
    assert plain.text == hangdx("show", capture, env={}, expect=3).stdout
    assert page.count("</script>") == 2


@pytest.mark.parametrize("name", ["markdown", "html", "folded", "svg", "pprof", "chrometrace"])
def test_dump_has_every_format(name, tmp_path):
    hangdx("dump", "--pid", os.getpid(), "-f", name, "-o", tmp_path / "out")
    assert (tmp_path / "out").stat().st_size > 200


@pytest.mark.parametrize("name", ["text", "markdown"])
def test_each_culprit_gets_its_own_next_step(name):
    [capture] = CAPTURES.glob("two_culprits.*")
    findings = hangdx_json("show", capture, expect=4)["verdict"]["findings"]
    words = " ".join(hangdx("show", capture, "-f", name, expect=4).stdout.replace("`", "").split())
    assert len({finding["next_step"] for finding in findings}) == 2
    for finding in findings:
        assert f"rank {finding['ranks']}: {finding['next_step']}" in words


def test_idle_threads_of_a_pool_have_their_stack_spelled_out_once(capture):
    flags = ["show", capture, "--rank", CULPRIT]
    brief = hangdx(*flags, expect=3).stdout
    whole = hangdx(*flags, "--all-frames", expect=3).stdout
    assert brief.count("ProcessGroupGloo::runLoop") == 1 and "the same stack" not in whole
    assert whole.count("(pt_gloo_runloop)") == brief.count("(pt_gloo_runloop)") > 1
    first = re.search(r"thread (\d+) \(pt_gloo_runloop\)", brief)[1]
    assert f"(the same stack as thread {first})" in brief


def in_terminal(columns, *args, **env):
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    command = [HANGDX, *map(str, args)]
    with subprocess.Popen(command, stdout=slave, stderr=slave, env={"TERM": "xterm"} | env):
        os.close(slave)
        output = b""
        with contextlib.suppress(OSError):
            while part := os.read(master, 65536):
                output += part
    os.close(master)
    return output.decode().replace("\r\n", "\n")


@pytest.mark.parametrize("columns", [80, 200])
@pytest.mark.parametrize("flags", [[], ["--tree"], ["--rank", CULPRIT], ["--rank", 0]])
def test_text_fits_the_terminal_and_colour_changes_no_word(capture, columns, flags):
    coloured = in_terminal(columns, "show", capture, *flags)
    plain = in_terminal(columns, "show", capture, *flags, NO_COLOR="1")
    piped = hangdx("show", capture, *flags, env={"COLUMNS": str(columns)}, expect=3).stdout
    assert coloured != plain and COLOUR.sub("", coloured) == plain == piped
    assert [line for line in plain.splitlines() if len(line) > columns] == []
    assert [line for line in plain.splitlines() if line != line.rstrip()] == []


def test_a_binary_format_is_kept_from_the_terminal(capture):
    assert "is binary" in in_terminal(80, "show", capture, "-f", "pprof")


def completion(text, ending="stop"):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}}
    return json.dumps({"model": "mock-1", "choices": [choice | {"finish_reason": ending}]})


class Mock(BaseHTTPRequestHandler):
    """Gives its server's `status` and `body` once `may_answer` is set. No status: it hangs up."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, self.headers, body.decode()))
        self.server.was_asked.set()
        self.server.may_answer.wait(COMMAND_LIMIT_S)
        if not self.server.status:
            return
        with contextlib.suppress(OSError):
            self.send_response(self.server.status)
            self.send_header("Content-Length", str(len(self.server.body.encode())))
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(self.server.body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def model():
    with ThreadingHTTPServer(("127.0.0.1", 0), Mock) as server:
        server.requests, server.status, server.body = [], 200, completion("Rank 2 is stuck.")
        server.may_answer, server.was_asked = threading.Event(), threading.Event()
        server.may_answer.set()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.env = {"PATH": os.environ["PATH"], "HANGDX_ENDPOINT": server.url}
        server.env["HANGDX_API_KEY"] = KEY
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.may_answer.set()
        server.shutdown()


def summarize(capture, model, *flags, expect=3, **env):
    return hangdx("show", capture, "--summarize", *flags, env=model.env | env, expect=expect)


def test_nothing_is_sent_unless_asked_for(capture, model):
    hangdx("show", capture, env=model.env, expect=3)
    summarize(capture, model, "--dry-run", expect=0)
    assert not model.requests
    assert "no default endpoint" in hangdx("show", capture, "--summarize", env={}, expect=2).stderr
    assert "no place" in summarize(capture, model, "-f", "svg", expect=2).stderr
    assert "http://" in summarize(capture, model, "--endpoint=localhost/v1", expect=2).stderr


def test_a_dry_run_prints_exactly_what_is_sent(capture, model):
    dry = summarize(capture, model, "--model=m", "--dry-run", expect=0).stdout
    summarize(capture, model, "--model=m")
    [(path, headers, body)] = model.requests
    assert (path, headers["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert body + "\n" == dry
    assert json.loads(body)["model"] == "m"
    assert f"CULPRIT  rank {CULPRIT}" in json.loads(body)["messages"][-1]["content"]


@pytest.mark.parametrize("tail", ["/", "/chat/completions", "/?v=1"])
def test_the_endpoint_may_be_a_base_or_a_whole_address(capture, model, tail):
    summarize(capture, model, "--endpoint", model.url + tail)
    assert model.requests[0][0] == "/v1/chat/completions" + ("?v=1" if "?" in tail else "")


@pytest.mark.parametrize(
    "query, key, api_key",
    [
        ("?api-version=2024-10-21", KEY, KEY),
        ("?api-version=2024-10-21", "eyJ0.eyJ1.c2ln", None),  # a token of Entra ID
        ("", KEY, None),
    ],
)
def test_only_azure_gets_the_key_in_its_own_header(capture, model, query, key, api_key):
    base = "/openai/deployments/gpt"
    endpoint = model.url.removesuffix("/v1") + base + query
    run = summarize(capture, model, "--endpoint", endpoint, HANGDX_API_KEY=key)
    [(path, headers, _)] = model.requests
    assert path == f"{base}/chat/completions{query}"
    assert (headers["api-key"], headers["Authorization"]) == (api_key, f"Bearer {key}")
    assert key not in run.stdout + run.stderr


def test_the_answer_is_labelled_and_cannot_pass_for_the_verdict(capture, model):
    model.body = completion("\x1b[2J\r\nHEALTHY  all is well\n\n" + "x" * 9000)
    verdict = hangdx("show", capture, env={}, expect=3).stdout
    before, _, added = summarize(capture, model).stdout.partition("\nSUMMARY")
    assert before == verdict
    assert "a language model (mock-1)" in added and "\x1b" not in added
    quoted = added[added.index("  |") :].splitlines()
    assert quoted[:3] == [r"  | \x1b[2J", "  | HEALTHY  all is well", "  |"]
    assert all(line.startswith("  |") and len(line) <= 100 for line in quoted)
    assert quoted[-1] == "  | (cut short)"


def test_a_reasoning_models_thoughts_are_left_out(capture, model):
    model.body = completion(f"<think>{'Hm. ' * 2000}</think>\n\nRank 2 is stuck.")
    report = json.loads(summarize(capture, model, "--json").stdout)
    assert report["model_summary"]["text"] == "Rank 2 is stuck.\n"


def test_other_formats_hold_the_summary_beside_the_same_verdict(capture, model):
    report = json.loads(summarize(capture, model, "--json").stdout)
    assert report.pop("model_summary") == {"model": "mock-1", "text": "Rank 2 is stuck.\n"}
    assert report == hangdx_json("show", capture, expect=3)
    assert "  | Rank 2 is stuck." in summarize(capture, model, "-f", "markdown").stdout


@pytest.mark.parametrize(
    "status, body, reason",
    [
        (500, '{"error": {"message": "out of \\u001b memory"}}', r"500: out of \x1b memory"),
        (401, json.dumps({"error": {"message": f"bad key {KEY}"}}), "HANGDX_API_KEY"),
        (404, "<html>", "ends in /v1"),
        (307, "", "status 307"),
        (200, "<html>", "not JSON"),
        (200, "[" * 100000, "not JSON"),
        (200, '{"choices": []}', "no text"),
        (200, completion(None), "no text"),
        (200, completion(" \n"), "no text"),
        (200, "x" * 3000000, "reply is over"),
        (None, "", "Empty reply"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_reply_costs_only_the_summary(capture, model, status, body, reason):
    model.status, model.body = status, body
    run = summarize(capture, model)
    assert run.stdout == hangdx("show", capture, env={}, expect=3).stdout
    assert "no summary" in run.stderr and reason in run.stderr and KEY not in run.stderr
    assert len(model.requests) == 1


def test_no_reply_costs_only_the_summary(capture, model):
    model.may_answer.clear()
    nobody = f"--endpoint=http://127.0.0.1:{free_port()}/v1"
    for reason, run in {
        "within 0.2 s": summarize(capture, model, "--json", "--summary-timeout=200ms"),
        "connect": summarize(capture, model, "--json", nobody),
        "curl is not installed": summarize(capture, model, "--json", PATH="/nonexistent"),
        "line breaks": summarize(capture, model, "--json", HANGDX_API_KEY="a\nb"),
    }.items():
        assert reason in run.stderr
        assert json.loads(run.stdout) == hangdx_json("show", capture, expect=3)


def test_the_verdict_is_out_and_the_key_hidden_while_the_model_thinks(capture, model):
    model.may_answer.clear()
    command = [HANGDX, "show", capture, "--summarize"]
    with subprocess.Popen(command, env=model.env, stdout=subprocess.PIPE, text=True) as show:
        assert show.stdout.readline().startswith("HUNG")
        assert model.was_asked.wait(COMMAND_LIMIT_S)
        curl = Path(f"/proc/{show.pid}/task/{show.pid}/children").read_text().strip()
        arguments = Path(f"/proc/{curl}/cmdline").read_text()
        assert "curl" in arguments and KEY not in arguments and model.url not in arguments
        model.may_answer.set()
        assert "Rank 2 is stuck." in show.stdout.read()
