# SPDX-License-Identifier: MIT
"""Score each recorded capture, and compare its text and JSON reports with those in expected/.

Needs only Python's standard library.
"""

import argparse
import difflib
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from truth import CAPTURES, CORPUS, MISS, RIGHT, case_of, show

EXPECTED = CORPUS / "expected"
# Keys of a finding that say how the analysis reached it, and not what it found.
IGNORED_KEYS = ["rule", "doubts"]
COLUMNS = 160


def json_lines(value, label="", indent=""):
    """An outline of a JSON value, in which whatever is short has one line."""
    line = f"{indent}{label}{json.dumps(value, ensure_ascii=False)}"
    if len(line) <= COLUMNS or not isinstance(value, (dict, list)):
        return [line]
    if isinstance(value, dict):
        parts = [(f"{key}: ", part) for key, part in value.items()]
    else:
        parts = [(f"[{index}] ", part) for index, part in enumerate(value)]
    inner = [line for key, part in parts for line in json_lines(part, key, indent + " ")]
    return [f"{indent}{label}".rstrip(), *inner]


def shorten_frame(members):
    """Write a frame as one string, without its keys."""
    is_frame = "kind" in members and "function" in members
    return " ".join(map(str, members.values())) if is_frame else members


def saved_form(text, json_text):
    """What expected/ holds for a capture: its text report, and an outline of its JSON report."""
    report = json.loads(json_text, object_hook=shorten_frame)
    for finding in report["verdict"]["findings"]:
        for key in IGNORED_KEYS:
            finding.pop(key, None)
    return text + "\n" + "\n".join(json_lines(report, "--json")) + "\n"


def difference(path, now):
    """A unified diff from the file to `now`, which is empty if they are equal."""
    before = path.read_text("utf-8") if path.exists() else ""
    lines = before.splitlines(keepends=True), now.splitlines(keepends=True)
    return "".join(difflib.unified_diff(*lines, f"{path.parent.name}/{path.name}", "now"))


def replay(capture, expected, rewrite):
    """Return the capture's outcome, what is wrong with that outcome, and how its reports differ."""
    case, run, text = case_of(capture), show(capture, "--json"), show(capture).stdout
    outcome, why = case.score_run(run, text)
    if outcome == (MISS if case.known_miss else RIGHT):
        error = ""
    elif outcome == RIGHT:
        error = f"{capture.name} is right: take it out of KNOWN_MISSES in truth.py\n"
    else:
        error = f"{outcome} {capture.name}: {why}\n"

    path = expected / f"{capture.stem}.txt"
    now = saved_form(text, run.stdout) if run.stdout else run.stderr
    if rewrite:
        path.write_text(now, "utf-8")
    return outcome, error, difference(path, now)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rewrite", action="store_true", help="save the reports as expected")
    parser.add_argument("--captures", type=Path, default=CAPTURES, metavar="FOLDER")
    parser.add_argument("--expected", type=Path, default=EXPECTED, metavar="FOLDER")
    args = parser.parse_args()
    captures = sorted(args.captures.glob("*.hdx"))
    if not captures:
        parser.error(f"{args.captures} has no captures")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda one: replay(one, args.expected, args.rewrite), captures)
        outcomes, errors, diffs = map(list, zip(*results))
    names = {capture.stem for capture in captures}
    for path in sorted(args.expected.glob("*.txt")):
        if path.stem not in names and args.rewrite:
            path.unlink()
        elif path.stem not in names:
            diffs.append(f"expected/{path.name} has no capture\n")

    failed, changed = sum(map(bool, errors)), sum(map(bool, diffs))
    print("".join(diffs + errors), end="")
    print(
        f"corpus: {outcomes.count(RIGHT)} of {len(captures)} right, {failed} failed,"
        f" {changed} reports changed"
    )
    if changed:
        print("If the changes are corrections, run `make expected-reports`.")
    return int(bool(failed or changed))


if __name__ == "__main__":
    sys.exit(main())
