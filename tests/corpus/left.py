# SPDX-License-Identifier: MIT
"""Score `hangdx show` on what the recorded jobs left when they timed out, and compare the outcomes
with left/outcomes.tsv.

Needs only Python's standard library.
"""

import argparse
import collections
import gzip
import json
import os
import re
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from replay import difference
from truth import CORPUS, EXIT_CODES, RIGHT, WRONG, Case, read_cases, show

LEFT = CORPUS / "left"
ARCHIVE = ".tar.gz"
LOG = "log"
SUSPECTED, UNDECIDED, REFUSED = "suspected", "undecided", "refused"
OUTCOMES = [RIGHT, SUSPECTED, UNDECIDED, REFUSED, WRONG]
FORMS = ["folder", "log"]  # all that a job left, and its log alone
NAME = re.compile(r"(\w+)\.(\d+)-of-(\d+)(?:\.torch-(.+))?")


@dataclass(frozen=True)
class Result:
    case: Case
    outcomes: tuple[str, ...]  # one for each of FORMS
    reasons: tuple[str, ...]

    def line(self):
        said = " | ".join(dict.fromkeys(self.reasons))
        outcomes = " ".join(f"{outcome:9}" for outcome in self.outcomes)
        return f"{outcomes} {self.case.name:37} {self.case.release:7} {said}"


def name_of(case):
    """The name of a case's folder, and of its archive without the ending."""
    return Path(case.capture_name).stem


def case_of(name):
    """The case with that folder. Its label is the table's own, whatever the release can show."""
    case, faulty, ranks, release = NAME.fullmatch(name).groups()
    return replace(read_cases()[case].varied(int(faulty), int(ranks)), release=release or "")


def ranks_in(text):
    """The ranks of a list such as "0-1,3"."""
    ranges = re.findall(r"(\d+)(?:-(\d+))?", text)
    return {rank for first, last in ranges for rank in range(int(first), int(last or first) + 1)}


def score_verdict(case, verdict):
    blamed = set(verdict["culprits"])
    must, may = case.culprit_bounds(blamed)
    if blamed - may:
        return WRONG
    if must <= blamed and verdict["status"] != "healthy":
        return RIGHT
    suspects = ranks_in(
        next((one["ranks"] for one in verdict["findings"] if not one["blamed"]), "")
    )
    # A finding that holds every rank points at none of them.
    is_telling = len(suspects) < case.ranks or len(must) == case.ranks
    return SUSPECTED if case.faulty in suspects and is_telling else UNDECIDED


def score_path(case, path):
    """Return the outcome of `hangdx show PATH`, and what it said."""
    run = show(path, "--json")
    if run.returncode not in EXIT_CODES.values():
        return REFUSED, f"exit code {run.returncode}"
    verdict = json.loads(run.stdout)["verdict"]
    said = f"{verdict['status']} {sorted(verdict['culprits'])}, {verdict.get('cause')}"
    return score_verdict(case, verdict), said


def score_folder(folder):
    case = case_of(folder.name)
    return Result(case, *zip(*(score_path(case, path) for path in (folder, folder / LOG))))


def pack(folder, archive):
    """Store a folder with its files' times, and with no trace of who packed it."""

    def without_owner(member):
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return member

    with (
        gzip.GzipFile(archive, "wb", mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w") as tar,
    ):
        tar.add(folder, folder.name, filter=without_owner)


def unpack(archive, into):
    """Return the folder that an archive of pack() holds."""
    with tarfile.open(archive) as tar:
        tar.extractall(into, **({"filter": "data"} if hasattr(tarfile, "data_filter") else {}))
    return Path(into, archive.name.removesuffix(ARCHIVE))


def score_archive(archive):
    with tempfile.TemporaryDirectory(prefix="corpus-") as folder:
        return score_folder(unpack(archive, folder))


def totals(results):
    """A line for each suite and form."""
    counts = collections.defaultdict(collections.Counter)
    for result in results:
        suite = f"NCCL on {result.case.release}" if result.case.uses_nccl else "Gloo"
        for form, outcome in zip(FORMS, result.outcomes):
            counts[suite, form][outcome] += 1
    return [
        f"{suite}, {form}: of {sum(count.values())}, "
        + ", ".join(f"{count[outcome]} {outcome}" for outcome in OUTCOMES)
        for (suite, form), count in sorted(counts.items())
    ]


def table(results):
    rows = [["case", *FORMS], *([name_of(one.case), *one.outcomes] for one in results)]
    return "".join("\t".join(row) + "\n" for row in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rewrite", action="store_true", help="save the outcomes as expected")
    parser.add_argument("--left", type=Path, default=LEFT, metavar="FOLDER")
    args = parser.parse_args()
    archives = sorted(args.left.glob(f"*{ARCHIVE}"))
    if not archives:
        parser.error(f"{args.left} has no archives")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(score_archive, archives))
    expected = args.left / "outcomes.tsv"
    if args.rewrite:
        expected.write_text(table(results), "utf-8")
    changes = difference(expected, table(results))
    wrong = [result.line() for result in results if WRONG in result.outcomes]
    print(changes + "\n".join(wrong + [f"timed out: {line}" for line in totals(results)]))
    if changes:
        print("If the changes are corrections, run `make expected-reports`.")
    return int(bool(wrong or changes))


if __name__ == "__main__":
    sys.exit(main())
