# SPDX-License-Identifier: MIT
"""The labels of the corpus, and how a verdict is scored against them."""

import csv
import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

from harness import hangdx

CORPUS = Path(__file__).resolve().parent
CASES = CORPUS / "cases"
CAPTURES = CORPUS / "captures"
USUAL_RANKS = 4
EXIT_CODES = {"healthy": 0, "slow": 0, "hung": 3, "unknown": 4}
RIGHT, MISS, WRONG = "right", "miss", "WRONG BLAME"


@dataclass(frozen=True)
class Case:
    name: str
    statuses: list[str]  # any of these is right
    culprits: str
    report_names: list[str]
    faulty: int
    ranks: int
    ranks_fixed: bool

    @property
    def source(self):
        (found,) = CASES.glob(f"{self.name}.*")
        return found

    @property
    def hangs(self):
        return self.statuses == ["hung"]

    @property
    def capture_name(self):
        return f"{self.name}.{self.faulty}-of-{self.ranks}.hdx"

    def varied(self, faulty, ranks):
        """This case with another faulty rank and size. None keeps its own."""
        ranks = self.ranks if self.ranks_fixed or ranks is None else ranks
        return replace(
            self, faulty=(self.faulty if faulty is None else faulty) % ranks, ranks=ranks
        )

    def culprit_bounds(self, blamed):
        """The ranks that must be blamed, and those that may be."""
        faulty, everyone = {self.faulty}, set(range(self.ranks))
        pair = faulty | {(self.faulty + 1) % self.ranks}
        return {
            "none": (set(), set()),
            "faulty": (faulty, faulty),
            "at-most-faulty": (set(), faulty),
            "at-least-faulty": (faulty, everyone if self.faulty in blamed else faulty),
            "faulty+next": (pair, pair),
            "all": (everyone, everyone),
            "all-or-none": (set(), everyone if blamed == everyone else set()),
        }[self.culprits]

    def score(self, verdict, exit_code, report):
        """Return RIGHT, MISS or WRONG, and why."""
        status, blamed = verdict["status"], set(verdict["culprits"])
        must, may = self.culprit_bounds(blamed)
        said = f"{status} {sorted(blamed)}, {verdict.get('cause')}, {verdict.get('confidence')}"
        if blamed - may or (status == "hung" and not self.hangs):
            return WRONG, said
        if status not in self.statuses or must - blamed:
            return MISS, said
        if exit_code != EXIT_CODES[status]:
            return MISS, f"{said}, but the exit code is {exit_code}"
        if absent := [name for name in self.report_names if name not in report]:
            return MISS, f"{said}, but the report does not name {', '.join(absent)}"
        return RIGHT, said

    def score_run(self, run, capture):
        """Score a finished `hangdx snapshot --json` or `show --json`, and its capture's report."""
        if run.returncode not in EXIT_CODES.values():
            return MISS, f"exit code {run.returncode}: {run.stderr.strip()[-200:]}"
        report = hangdx("show", capture, expect=None).stdout
        return self.score(json.loads(run.stdout)["verdict"], run.returncode, report)

    def replay(self, capture):
        return self.score_run(hangdx("show", capture, "--json", expect=None), capture)


def read_cases():
    with (CORPUS / "truth.tsv").open() as table:
        return {
            row["case"]: Case(
                name=row["case"],
                statuses=row["status"].split("|"),
                culprits=row["culprits"],
                report_names=[name for name in row["report_names"].split(",") if name],
                faulty=int(row["faulty"]),
                ranks=USUAL_RANKS if row["ranks"] == "any" else int(row["ranks"]),
                ranks_fixed=row["ranks"] != "any",
            )
            for row in csv.DictReader(table, delimiter="\t")
        }


def case_of(capture):
    """The case that a capture was recorded from, with the parameters in its file name."""
    name, faulty, ranks = re.fullmatch(r"(\w+)\.(\d+)-of-(\d+)\.hdx", capture.name).groups()
    return read_cases()[name].varied(int(faulty), int(ranks))
