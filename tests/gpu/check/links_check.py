# SPDX-License-Identifier: MIT
"""Check what hangdx reads of NCCL's links and progress counters, in jobs with an endless kernel.

For the links, each rank has an NCCL_HOSTID of its own, so that NCCL uses sockets. Those checks have
passed on NCCL's real host code, on the simulated device. That of the counters needs NCCL 2.32, and
has never run. All are skipped if the communicators cannot be read from memory.
"""

import json
import shutil
from dataclasses import replace

from harness import hangdx
from truth import read_cases

CASE = "nccl_ddp_endless_kernel"
FIRST_WITH_COUNTERS = (2, 32)
# The ranks are hosts of their own, whatever else joins their GPUs.
OVER_SOCKETS = {"HOST_PER_RANK": "1", "NCCL_NET": "Socket", "NCCL_MNNVL_ENABLE": "0"}
OVER_SOCKETS["NCCL_ALGO"] = "Ring"  # in a tree, the faulty rank may be a leaf that gets no data


class Skip(Exception):
    """The check cannot apply here."""


class Stall:
    """The capture of one hung job."""

    def __init__(self, runner, capture, settings):
        case = read_cases()[CASE]
        self.case, self.capture = replace(case, settings=case.settings | settings), capture
        with runner.start(self.case) as job:
            try:
                runner.settle(self.case, job)
                runner.diagnose(self.case, job, capture)
            finally:
                shutil.copyfile(job.log, capture.with_suffix(".log"))
        self.verdict = self.show()["verdict"]
        self.communicators = [self.busiest_of(rank) for rank in range(case.ranks)]

    def show(self, *flags):
        run = hangdx("show", "--json", *flags, self.capture, expect=None)
        assert run.stdout, run.stderr.strip()
        return json.loads(run.stdout)

    def busiest_of(self, rank):
        found = self.show("--rank", rank)["processes"][0]["gpu"]["communicators"]
        if not found or any(own["source"] != "memory" for own in found):
            raise Skip("this NCCL's communicators are not read from memory")
        return max(found, key=lambda own: sum(own["launched"].values()))

    def ends(self, direction):
        """By sender, receiver and connection."""
        order = ("rank", "peer") if direction == "send" else ("peer", "rank")
        return {
            (*(end[key] for key in order), end["connection"]): end
            for own in self.communicators
            for end in own["link_ends"]
            if end["direction"] == direction
        }


def link_ends_agree(stall):
    senders, receivers = stall.ends("send"), stall.ends("recv")
    assert receivers, "no receiver's end was read"
    for link, receiver in receivers.items():
        assert link in senders, f"no sender for {receiver}"
        sender = senders[link]
        arrived = min(sender["steps_by_gpu"], receiver["steps_offered"])
        assert receiver["steps_completed"] == arrived, f"{sender} differs from {receiver}"
    adapters = sorted({end["adapter"] for end in senders.values()})
    return f"{len(receivers)} links, by {', '.join(adapters)}"


def endless_kernel_is_no_link(stall):
    """By the ends alone, which PyTorch's own record of its GPU cannot make up for."""
    ahead = {rank: 0 for rank in range(stall.case.ranks)}
    for (_, rank, _), end in stall.ends("recv").items():
        ahead[rank] += end["steps_completed"] - end["steps_by_gpu"]
    unread = [rank for rank, steps in ahead.items() if steps]
    assert unread == [stall.case.faulty], f"ranks {unread} have data that their GPUs leave unread"
    assert stall.verdict["cause"] in ("gpu_behind", "kernel_stuck"), stall.verdict["summary"]
    return stall.verdict["summary"]


def progress_counters_are_read(stall):
    finished = [own["finished"] for own in stall.communicators]
    assert all(finished), f"the ranks' GPUs have finished {finished}"
    text = hangdx("show", "--rank", stall.case.faulty, stall.capture, expect=None).stdout
    assert "and is in none" in text, "the GPU with the endless kernel seems to be in an operation"
    for rank in set(range(stall.case.ranks)) - {stall.case.faulty}:
        text = hangdx("show", "--rank", rank, stall.capture, expect=None).stdout
        assert "and is in another" in text, f"the GPU of rank {rank} seems to be in no operation"
    return f"the ranks' GPUs have finished {finished}"


LINK_CHECKS = [link_ends_agree, endless_kernel_is_no_link]
COUNTER_CHECKS = [progress_counters_are_read]


def run_checks(checks, make_stall, report):
    stall = None
    for check in checks:
        try:
            stall = stall or make_stall()
            report("PASS", check.__name__, check(stall))
        except Skip as reason:
            report("SKIP", check.__name__, reason)
        except Exception as error:
            detail = error if isinstance(error, AssertionError) else repr(error)
            report("FAIL", check.__name__, detail)


def run_link_checks(runner, survey, skipped, results, report):
    """`survey` is what survey.py prints."""

    def over_sockets():
        if not survey["has_proxy"]:
            raise Skip("this stand-in for NCCL has no links")
        return Stall(runner, results / "links.hdx", OVER_SOCKETS)

    def with_counters():
        if not survey["has_proxy"]:
            raise Skip("this stand-in for NCCL has no progress counters")
        if tuple(survey["nccl"]) < FIRST_WITH_COUNTERS:
            raise Skip("NCCL {}.{} is older than 2.32".format(*survey["nccl"]))
        return Stall(runner, results / "counters.hdx", {"NCCL_PROGRESS_COUNTERS": "1"})

    for checks, make_stall in (LINK_CHECKS, over_sockets), (COUNTER_CHECKS, with_counters):
        run_checks([one for one in checks if one.__name__ not in skipped], make_stall, report)
