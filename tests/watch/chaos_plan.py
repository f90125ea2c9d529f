# SPDX-License-Identifier: MIT
"""What happens to hangdx around one hang. The seed and the hang's number decide all of it."""

import random
from dataclasses import dataclass

FOR_GOOD, UNTIL_NOTIFIED = "for good", "until notified"
CHILDREN = ["spawner", "worker", "workers", "helpers", "relays"]
PROCESSES = {
    "services": ["coordinator", "coordinator", "agent", "agent", *CHILDREN],
    "watch": ["watch", "agent", "agent", *CHILDREN],
    "run": ["supervisor", "watch", "watch", "agent", *CHILDREN],
}
KINDS = 3 * ["kill", "stop"] + ["throttle", "freeze", "descriptors"]
DISK_KINDS = ["fill", "stall", "damage", "lock"]


@dataclass(frozen=True)
class Fault:
    kind: str
    target: str
    anchor: str  # "start", "hang" or "notice"
    offset_s: float
    span: float | str  # in seconds, or FOR_GOOD or UNTIL_NOTIFIED

    def __str__(self):
        span = self.span if isinstance(self.span, str) else f"for {self.span} s"
        when = "from the start" if self.anchor == "start" else f"at {self.anchor}{self.offset_s:+}"
        return f"{self.kind} {self.target} {when}" + f" {span}" * (self.kind != "kill")


@dataclass(frozen=True)
class Plan:
    mode: str  # a key of PROCESSES
    receiver: str  # "command" or "webhook"
    times_out: bool
    faults: tuple

    def __str__(self):
        hang = "timeout" if self.times_out else "hang"
        return f"{self.mode}, {hang}, {self.receiver}: {'; '.join(map(str, self.faults))}"

    def is_final(self, fault):
        """It takes away a process that nothing is there to replace."""
        if self.mode == "services":
            is_service = fault.target in ("coordinator", "agent")
            return is_service and (fault.kind, fault.span) == ("stop", FOR_GOOD)
        return (self.mode, fault.target, fault.span) == ("watch", "watch", FOR_GOOD)

    def may_lose_watch(self):
        return any(map(self.is_final, self.faults))


def process_fault(rng, mode):
    kind = rng.choice(KINDS)
    lasts = kind == "kill" or (kind == "stop" and rng.random() < 0.5)
    target = rng.choice(PROCESSES[mode] + 3 * ["all"] * (not lasts))
    anchor, offset_s = rng.choice(3 * [("hang", rng.uniform(-3, 9))] + [("notice", 2)])
    return Fault(
        kind, target, anchor, round(offset_s, 1), FOR_GOOD if lasts else rng.randint(2, 25)
    )


def output_fault(rng, mode):
    kind = rng.choice([*DISK_KINDS, "block", "block"])
    has_spool = mode == "services" and kind in ("fill", "stall")
    target = "log" if kind == "block" else rng.choice(["state"] + ["spool"] * has_spool)
    # Damage after the hang could destroy what was rightly stored.
    offset_s = rng.uniform(-3, 0 if kind == "damage" else 6)
    anchor = rng.choice(["start", "hang", "hang"])
    span = rng.choice([UNTIL_NOTIFIED, UNTIL_NOTIFIED, rng.randint(5, 25)])
    if (mode, kind, target, anchor) == ("services", "stall", "state", "start"):
        span = rng.randint(5, 25)  # a coordinator cannot start without its key
    return Fault(kind, target, anchor, round(offset_s, 1), span)


def is_possible(plan):
    """Whether any program could pass."""
    targets = [fault.target for fault in plan.faults]
    if len(set(targets)) < len(targets):
        return False
    # Something has to be left that can report the loss.
    if plan.may_lose_watch():
        return len(plan.faults) == 1
    lasting = {fault.target: fault for fault in plan.faults if fault.span == FOR_GOOD}
    if lasting.keys() >= {"supervisor", "watch"}:
        return False
    crash = lasting.get("coordinator") or lasting.get("watch")
    disk = next((fault for fault in plan.faults if fault.target == "state"), None)
    if not crash or crash.kind != "kill" or not disk:
        return True
    # With neither its memory nor its disk, a process cannot know what it has notified. And a
    # coordinator cannot start without its key.
    return crash.offset_s < 0 and (plan.mode, disk.kind) != ("services", "stall")


def make_plan(seed, number):
    rng = random.Random(f"{seed} {number}")
    mode = rng.choice(["services", "services", "watch", "run"])
    loses_watch = mode != "run" and rng.random() < 0.1
    while True:
        makers = rng.choices([process_fault, output_fault], [3, 2], k=rng.randint(1, 3))
        faults = tuple(make(rng, mode) for make in makers)
        plan = Plan(mode, rng.choice(["command", "webhook"]), rng.random() < 0.3, faults)
        if is_possible(plan) and plan.may_lose_watch() == loses_watch:
            return plan
