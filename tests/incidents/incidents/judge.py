# SPDX-License-Identifier: MIT
"""Grades what asp said against the cause that was planted."""
import enum
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

Row = dict[str, Any]

# Each cause of slow requests, and the findings about a resource that name the same thing.
SLOW_CODE = {"request-slow-code", "cpu-bound-thread"}
RUN_QUEUE = {"request-run-queue", "cpu-contention", "cpu-saturated"}
CPU_QUOTA = {"request-cpu-quota", "cpu-throttled"}
DISK = {"request-disk", "disk-wait"}
PAGE_FAULT = {"request-page-fault", "memory-pressure"}
MANY_CALLS = {"request-many-calls"}
SLEEP = {"request-sleep"}
GC = {"request-gc"}
REMOTE_PEER = {"request-remote-peer", "request-network"}
DNS = {"request-dns"}
RETRANSMIT = {"request-retransmit", "packet-loss"}
LOCK = {"request-lock", "lock-contention"}
POOL = {"request-pool", "accept-backlog"}
STOPPED = {"request-stopped", "stopped"}
UNEXPLAINED = "request-unexplained"

EXITED = 0  # in place of a PID: short-lived processes, which a finding may give no PID
CHAIN_TOLERANCE = 0.1


class Grade(enum.Enum):
    RIGHT = "right"
    PARTLY = "partly"  # a process that has a part in it, but not the cause
    MISSED = "missed"  # nobody is blamed
    MISLEADING = "MISLEADING"  # an innocent process is blamed
    FALSE_ALARM = "FALSE ALARM"
    UNJUDGED = "not judged"
    ERROR = "ERROR"  # the incident or asp did not run as it should


class Verdict(NamedTuple):
    grade: Grade
    reason: str


@dataclass(frozen=True)
class Cause:
    """A right answer. With no kinds, a process that is not the cause, but not innocent either."""
    pid: int  # stands for its descendants too, such as a server's workers
    kinds: Collection[str] = ()
    function: str | None = None
    ms: float = 0  # in a chain, what it adds to each request

    def has_function(self, row: Row) -> bool:
        return not self.function or any(re.search(rf"\b{self.function}\b", str(frame))
                                        for frame in row["frames"] or [])


def _describe(finding: Row) -> str:
    return f"{finding['kind']}, {finding['subject']}"


def judge_fault(findings: Sequence[Row], causes: Sequence[Cause],
                ancestors: dict[int, int]) -> Verdict:
    """`ancestors` maps each living process to the one that the incident started, or to itself."""
    if not findings:
        return Verdict(Grade.MISSED, "no finding")
    first = findings[0]
    said = _describe(first)
    of_process = [cause for cause in causes if cause.pid == ancestors.get(first["pid"], EXITED)]
    of_kind = [cause for cause in of_process if first["kind"] in cause.kinds]
    if first["kind"] == UNEXPLAINED or first["pid"] is None and not of_kind:
        return Verdict(Grade.MISSED, said)
    if not of_process:
        return Verdict(Grade.MISLEADING, said)
    if not of_kind:
        return Verdict(Grade.PARTLY, f"{said}: not the cause")
    if not any(cause.has_function(first) for cause in of_kind):
        return Verdict(Grade.PARTLY, f"{said}: no {of_kind[0].function}")
    return Verdict(Grade.RIGHT, said)


def judge_control(findings: Sequence[Row]) -> Verdict:
    for finding in findings:
        if finding["gravity"] in ("waiting", "failing"):
            return Verdict(Grade.FALSE_ALARM, _describe(finding))
    return Verdict(Grade.RIGHT, _describe(findings[0]) if findings else "no finding")


def judge_chain(rows: Sequence[Row], causes: Sequence[Cause], latency_ms: float) -> Verdict:
    """A cause's true share is of the latency that the load saw, which includes the real work."""
    def share(cause: Cause) -> float:
        return sum(row["share"] for row in rows
                   if row["pid"] == cause.pid and cause.has_function(row)
                   and "request-" + row["kind"].removeprefix("request-") in cause.kinds) or 0.0

    parts = [(share(cause), cause.ms / latency_ms) for cause in causes]
    close = all(abs(found - true) <= CHAIN_TOLERANCE * true for found, true in parts)
    return Verdict(Grade.RIGHT if close else Grade.MISSED,
                   ", ".join(f"{found:.1%} for {true:.1%}" for found, true in parts))
