# SPDX-License-Identifier: MIT
"""The figures of `make incidents` are worth only as much as its judge."""
import dataclasses

import pytest
from incidents import INCIDENTS, Grade, play
from incidents.judge import (EXITED, LOCK, SLEEP, Cause, judge_chain, judge_control,
                             judge_fault)
from incidents.site import Latencies

HOLDER, WORKER, DATABASE, FRONT, GONE = 10, 11, 20, 30, 40
ANCESTORS = {HOLDER: HOLDER, WORKER: HOLDER, DATABASE: DATABASE, FRONT: FRONT}
CAUSES = [Cause(HOLDER, LOCK | SLEEP, "export"), Cause(DATABASE)]


def finding(kind, pid, *frames, gravity="waiting", share=None):
    return {"kind": kind, "pid": pid, "subject": "", "frames": list(frames) or None,
            "gravity": gravity, "share": share}


RIGHT = finding("request-sleep", HOLDER, "main", "export (report.py:18)", "nanosleep")


@pytest.mark.parametrize("findings, grade", [
    ([RIGHT], Grade.RIGHT),
    ([finding("lock-contention", WORKER, "Report.export")], Grade.RIGHT),
    ([finding("request-sleep", HOLDER, "export_all")], Grade.PARTLY),
    ([finding("request-sleep", HOLDER)], Grade.PARTLY),
    ([finding("request-disk", HOLDER, "export")], Grade.PARTLY),
    ([finding("request-lock", DATABASE, "export")], Grade.PARTLY),
    ([], Grade.MISSED),
    ([finding("cpu-saturated", None), RIGHT], Grade.MISSED),
    ([finding("request-sleep", None, "export")], Grade.MISSED),
    ([finding("request-unexplained", FRONT)], Grade.MISSED),
    ([finding("request-sleep", FRONT, "export"), RIGHT], Grade.MISLEADING),
    ([finding("request-sleep", GONE, "export")], Grade.MISLEADING),
])
def test_the_first_finding_is_graded(findings, grade):
    assert judge_fault(findings, CAUSES, ANCESTORS).grade == grade


@pytest.mark.parametrize("pid, grade", [(GONE, Grade.RIGHT), (None, Grade.RIGHT),
                                        (FRONT, Grade.MISLEADING)])
def test_a_short_lived_cause(pid, grade):
    findings = [finding("request-sleep", pid)]
    assert judge_fault(findings, [Cause(EXITED, SLEEP)], ANCESTORS).grade == grade


@pytest.mark.parametrize("gravity, grade", [
    ("notable", Grade.RIGHT), ("waiting", Grade.FALSE_ALARM), ("failing", Grade.FALSE_ALARM)])
def test_any_finding_can_fail_a_control(gravity, grade):
    findings = [finding("", FRONT, gravity="notable"), finding("", FRONT, gravity=gravity)]
    assert judge_control(findings).grade == grade


@pytest.mark.parametrize("kind, share, grade", [
    ("sleep", 0.21, Grade.RIGHT), ("request-sleep", 0.19, Grade.RIGHT),
    ("sleep", 0.23, Grade.MISSED), ("sleep", 0.17, Grade.MISSED), ("lock", 0.2, Grade.MISSED)])
def test_each_part_of_a_chain_is_within_a_tenth_of_itself(kind, share, grade):
    causes = [Cause(FRONT, SLEEP, "nap", 80), Cause(DATABASE, SLEEP, "nap", 20)]
    rows = [finding("sleep", FRONT, "nap", share=0.8), finding(kind, DATABASE, "nap", share=share)]
    assert judge_chain(rows, causes, latency_ms=100).grade == grade


def test_a_control_that_was_slow_or_failed_is_an_error():
    control = INCIDENTS["healthy-python"]
    assert not control.flaw(Latencies([1] * 99 + [900]))
    assert "not healthy" in control.flaw(Latencies([1] * 90 + [900] * 10))
    assert "failed" in control.flaw(Latencies([1] * 100, failed=1))


def test_a_fault_that_does_not_bite_is_an_error():
    outcome = play(dataclasses.replace(INCIDENTS["python-backoff"], slow_ms=60_000, seconds=0.5))
    assert outcome.grade == Grade.ERROR and "did not bite: 0%" in outcome.reason, outcome.reason
    assert outcome.load.ms and '"findings"' in outcome.output
