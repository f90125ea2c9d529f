// SPDX-License-Identifier: MIT
/*
 * Every reason to be less than sure of a finding: its constant after DOUBT_, its name in JSON and
 * in docs/reference/verdicts.md, and the most confidence that it leaves.
 */
DOUBT(GUESSED_WAIT, "guessed_wait", CONFIDENCE_MEDIUM)
DOUBT(INFERRED, "inferred", CONFIDENCE_MEDIUM)
DOUBT(SMALL_MAJORITY, "small_majority", CONFIDENCE_MEDIUM)
DOUBT(OPEN_CYCLE, "open_cycle", CONFIDENCE_MEDIUM)
DOUBT(NOT_SEEN, "not_seen", CONFIDENCE_MEDIUM)
DOUBT(AFTER_TIMEOUT, "after_timeout", CONFIDENCE_MEDIUM)
DOUBT(OTHER_CANDIDATES, "other_candidates", CONFIDENCE_LOW)
DOUBT(MAY_BE_WAITING, "may_be_waiting", CONFIDENCE_LOW)
DOUBT(NOT_AWAITED, "not_awaited", CONFIDENCE_LOW)
DOUBT(UNKNOWN_MEMBERS, "unknown_members", CONFIDENCE_LOW)
DOUBT(NO_ARRIVAL_TIMES, "no_arrival_times", CONFIDENCE_LOW)
DOUBT(UNDECIDED, "undecided", CONFIDENCE_LOW)
