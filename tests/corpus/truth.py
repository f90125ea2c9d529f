# SPDX-License-Identifier: MIT
"""The labels of the corpus, and how a verdict is scored against them."""

import csv
import fnmatch
import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

from harness import hangdx

CORPUS = Path(__file__).resolve().parent
CASES = CORPUS / "cases"
CAPTURES = CORPUS / "captures"
FRAMEWORKS = CORPUS.parent / "frameworks"  # a second table of cases, whose captures are here too
REAL_NCCL = CORPUS / "real_nccl.tsv"  # a third, of the cases on NCCL's real host code
USUAL_RANKS = 4
EXIT_CODES = {"healthy": 0, "slow": 0, "hung": 3, "stalled": 4, "unknown": 4}
RIGHT, MISS, WRONG = "right", "miss", "WRONG"
CONFIDENCES = ["low", "medium", "high"]
FIRST_WITH_NCCL2 = (2, 15)

# What a report must and must not say of a stuck operation, if no GPU is known to have begun it.
BOTH_CAUSES = ["kernel", "network|link"]
ISSUED = ["has issued|have issued"]
UNFOUNDED = ["is inside", "are inside"]

# What hangdx misses, by a pattern of the capture's name, with why. WRONG can never be excused.
KNOWN_MISSES = {
    "nccl_ddp_slow_gpu.*-2.1[5-9].*": "the host of a slow GPU issues its operations on time",
    "nccl_graph_endless_kernel.*": "a stuck replay looks like a long queue of healthy ones",
    # The culprit is right, and the cause is not.
    "nccl_ddp_skipped_collective.*-2.14.*": "the next all_reduce replaces it, with another size",
    "nccl_fsdp_skipped_block.*-2.14.*": "the next all_gather replaces it, with another size",
    "store_key_never_set.*": "a wait in the store is compared with a collective as if it were one",
    # The culprit and the cause are right, and the verdict is less sure than it could be.
    "nccl_prefetch_loader_blocked.*": "its posted receive may be what it waits for",
    "new_group_skipped.*": "whom new_group waits for is a guess",
    "wrong_peer.*": "an offered send is the only sign of which end is wrong",
}


@dataclass(frozen=True)
class Case:
    name: str
    statuses: list[str]  # any of these is right
    culprits: str
    causes: list[str]  # each is needed, and `|` separates those of which one is enough
    confidence: str  # the least that is right, or "" for any
    report_names: list[str]
    faulty: int
    ranks: int
    ranks_fixed: bool
    report_avoids: list[str]
    undecided: str
    settings: dict[str, str]
    launcher: str  # "" for torchrun, or for mpirun if the program is in C
    program: str  # "" if the case's name gives it
    folder: Path  # of the program
    release: str = ""  # of PyTorch, in an NCCL case

    @property
    def uses_nccl(self):
        return self.name.startswith("nccl_")

    @property
    def source(self):
        program = "_".join(self.name.split("_")[:2]) if self.uses_nccl else self.name
        (found,) = self.folder.glob(f"{self.program or program}.*")
        return found

    @property
    def hangs(self):
        return "hung" in self.statuses

    @property
    def capture_name(self):
        release = f".torch-{self.release}" if self.release else ""
        return f"{self.name}.{self.faulty}-of-{self.ranks}{release}.hdx"

    @property
    def known_miss(self):
        """Why hangdx is known to miss this case, or None."""
        name = self.capture_name
        return next((why for own, why in KNOWN_MISSES.items() if fnmatch.fnmatch(name, own)), None)

    def varied(self, faulty, ranks):
        """This case with another faulty rank and size. None keeps its own."""
        ranks = self.ranks if self.ranks_fixed or ranks is None else ranks
        return replace(
            self, faulty=(self.faulty if faulty is None else faulty) % ranks, ranks=ranks
        )

    def on_release(self, release):
        """This case with the label that is right for that release of PyTorch, as in "2.14.1"."""
        if not self.uses_nccl:
            return self
        case = replace(self, release=release)
        is_old = tuple(map(int, release.split(".")[:2])) < FIRST_WITH_NCCL2
        if self.undecided != "always" and not (self.undecided == "old" and is_old):
            return case
        if self.culprits == "faulty":
            case = replace(case, culprits="at-most-faulty")
        vaguer = "operation_stuck" if self.hangs else "none"
        case = replace(case, causes=[f"{own}|{vaguer}" for own in self.causes], confidence="")
        if self.hangs:
            names = BOTH_CAUSES + (ISSUED if self.undecided == "old" else [])
            return replace(case, report_names=names, report_avoids=UNFOUNDED)
        return replace(case, statuses=[*self.statuses, "healthy"])

    def culprit_bounds(self, blamed):
        """The ranks that must be blamed, and those that may be."""
        faulty, everyone = {self.faulty}, set(range(self.ranks))
        pair = faulty | {(self.faulty + 1) % self.ranks}
        return {
            "none": (set(), set()),
            "faulty": (faulty, faulty),
            "at-most-faulty": (set(), faulty),
            "at-most-others": (set(), everyone - faulty),
            "at-least-faulty": (faulty, everyone if self.faulty in blamed else faulty),
            "faulty+next": (pair, pair),
            "all": (everyone, everyone),
            "all-or-none": (set(), everyone if blamed == everyone else set()),
        }[self.culprits]

    def cause_error(self, verdict):
        """How the causes of the verdict and of the ranks that it blames differ from the label."""
        given = {verdict["cause"]} | {one["cause"] for one in verdict["findings"] if one["blamed"]}
        wanted = [set(causes.split("|")) for causes in self.causes]
        if given <= set().union(*wanted) and all(given & causes for causes in wanted):
            return None
        return f"the cause is {' and '.join(self.causes)}, not {' and '.join(sorted(given))}"

    def confidence_error(self, verdict):
        enough = CONFIDENCES[CONFIDENCES.index(self.confidence or "low") :]
        if not self.confidence or verdict["confidence"] in enough:
            return None
        return f"the evidence is enough for {self.confidence} confidence"

    def score(self, verdict, exit_code, report):
        """Return RIGHT, MISS or WRONG, and why."""
        status, blamed = verdict["status"], set(verdict["culprits"])
        must, may = self.culprit_bounds(blamed)
        said = f"{status} {sorted(blamed)}, {verdict.get('cause')}, {verdict.get('confidence')}"
        if blamed - may or status == ("healthy" if self.hangs else "hung"):
            return WRONG, said
        if status not in self.statuses or must - blamed:
            return MISS, said
        if exit_code != EXIT_CODES[status]:
            return MISS, f"{said}, but the exit code is {exit_code}"
        if error := self.cause_error(verdict) or self.confidence_error(verdict):
            return MISS, f"{said}, but {error}"
        report = " ".join(report.split())
        if absent := [name for name in self.report_names if not mentions(report, name)]:
            return MISS, f"{said}, but the report does not name {', '.join(absent)}"
        if present := [words for words in self.report_avoids if mentions(report, words)]:
            return MISS, f"{said}, but the report misleads with {', '.join(present)}"
        return RIGHT, said

    def score_run(self, run, report):
        """Score a finished `hangdx snapshot --json` or `show --json`, and the text report."""
        if run.returncode not in EXIT_CODES.values():
            return MISS, f"exit code {run.returncode}: {run.stderr.strip()[-200:]}"
        return self.score(json.loads(run.stdout)["verdict"], run.returncode, report)


def show(capture, *flags):
    """Run `hangdx show`, so that its output depends on no variable, time zone or folder of ours."""
    env = {"TZ": "UTC"}
    return hangdx("show", capture.name, *flags, expect=None, cwd=capture.parent, env=env)


def mentions(report, wordings):
    return any(wording in report for wording in wordings.split("|"))


def read_cases(suite=CORPUS):
    """`suite` is a table of cases, or a folder that has one as truth.tsv."""
    path = suite / "truth.tsv" if suite.is_dir() else suite
    with path.open() as table:
        return {
            row["case"]: Case(
                name=row["case"],
                statuses=row["status"].split("|"),
                culprits=row["culprits"],
                causes=row["cause"].split(","),
                confidence=row["confidence"],
                report_names=[name for name in row["report_names"].split(",") if name],
                faulty=int(row["faulty"]),
                ranks=USUAL_RANKS if row["ranks"] == "any" else int(row["ranks"]),
                ranks_fixed=row["ranks"] != "any",
                report_avoids=[words for words in row["report_avoids"].split(",") if words],
                undecided=row.get("undecided", ""),
                settings=dict(pair.split("=") for pair in row["settings"].split()),
                launcher=row["launcher"],
                program=row.get("program", ""),
                folder=path.parent / "cases",
            )
            for row in csv.DictReader(table, delimiter="\t", restval="")
        }


def case_of(capture):
    """The case that a capture was recorded from, with the parameters in its file name."""
    pattern = r"(\w+)\.(\d+)-of-(\d+)(?:\.torch-(.+))?\.hdx"
    name, faulty, ranks, release = re.fullmatch(pattern, capture.name).groups()
    cases = read_cases() | read_cases(FRAMEWORKS) | read_cases(REAL_NCCL)
    return cases[name].varied(int(faulty), int(ranks)).on_release(release)


def matching(patterns, only_nccl=False, suite=CORPUS):
    """The cases whose names match, in the order of the patterns."""
    cases = read_cases(suite)
    known = [name for name, case in cases.items() if case.uses_nccl or not only_nccl]
    chosen = {}
    for pattern in patterns:
        if not (names := fnmatch.filter(known, pattern)):
            raise LookupError(f"no case matches {pattern}; they are: {', '.join(known)}")
        chosen |= {name: cases[name] for name in names}
    return list(chosen.values())
