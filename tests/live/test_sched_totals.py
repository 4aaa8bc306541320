# SPDX-License-Identifier: MIT
"""The scheduler's tables keep their totals when they are full, and when a thread changes TID."""
import time
from pathlib import Path

import pytest
from footprint import status_bytes
from harness import WORKLOADS, start_asp, wait_until, workload
from pytest import approx
from tsa_support import total, wait_until_asleep
from waits import LAST_CPU, schedstat


def start_many(what, count, **options):
    process = workload("many", what, count, **options)
    process.expect("ready")
    return process


def finish(process):
    process.send()
    process.expect("done")


def test_blame_adds_up_to_the_waits_with_more_pairs_than_room():
    """Each wait has 64 holders. There is room for 1,024 such waits, and then for 4,096 names."""
    herd = start_many("processes", 5500, cpus=LAST_CPU)
    tracer = start_asp("runqlat", "--by", "comm", "--blame", "--format", "json")
    finish(herd)
    result = tracer.stop()

    blame, waits = result.rows("blame"), result.rows("latency")
    assert sum(row["time_ns"] for row in blame) == approx(
        sum(row["latency_ns"]["sum"] for row in waits), rel=0.01)
    merged = {row["comm"] for row in blame if row["cause"] == "others"}
    assert len(merged) > 1000 and "[others]" in merged
    assert "map_full" not in result.lost()


def test_groups_without_room_share_a_row():
    renamer = start_many("names", 6000)
    tracer = start_asp("runqlat", "--by", "comm", "-p", renamer.pid, "--format", "json")
    wait_until_asleep(renamer.pid)
    before = schedstat(renamer.pid)[2]
    finish(renamer)
    wait_until_asleep(renamer.pid)
    waits = schedstat(renamer.pid)[2] - before
    result = tracer.stop()

    counts = {row["comm"]: row["latency_ns"]["count"] for row in result.rows("latency")}
    assert sum(counts.values()) == approx(waits, rel=0.01)
    assert counts["[others]"] > 1000


def test_lock_waits_without_room_share_a_row():
    process = start_many("futexes", 80000)
    tracer = start_asp("tsa", "--locks", "-p", process.pid, "--format", "json")
    finish(process)
    report = tracer.stop().report()

    locks, threads = report["tables"]["locks"], report["tables"]["threads"]
    assert sum(row["wait_ns"] for row in locks) == sum(row["lock_ns"] for row in threads)
    assert [row["pid"] for row in locks if row["lock"] == "[others]"] == [None]
    assert not report["lost"]["map_full"]


@pytest.mark.unsanitized
def test_tsa_sums_brief_threads_and_does_not_grow():
    """Kept apart, the last 10,000 would take 4 MB."""
    churn = workload("thread_churn", 10000)
    tracer = start_asp("tsa", "-p", churn.pid, "--format", "json")
    sizes = []
    for _ in range(2):
        churn.send()
        slept_ns = int(churn.expect("slept").split()[1])
        sizes.append(status_bytes(tracer.pid, "RssAnon"))
    rows = tracer.stop().rows("threads")

    assert sizes[1] - sizes[0] < 1 << 20
    brief = [row for row in rows if row["tid"] != churn.pid]
    assert sum(row["threads"] for row in brief) == 20000
    assert {row["pid"] for row in brief} == {churn.pid}
    assert sum(row["idle_ns"] for row in brief) <= slept_ns <= sum(map(total, brief))


def test_tsa_counts_every_process_when_even_their_names_are_too_many():
    tracer = start_asp("tsa", "-P", "--format", "json", "--", WORKLOADS / "many", "children", 6000)
    tracer.send()
    tracer.send()
    rows = tracer.wait().rows("threads")

    assert sum(row["threads"] for row in rows) == 6001
    assert any(row["comm"] == "[others]" for row in rows)
    # The parent exits last, but was not brief.
    assert [row["threads"] for row in rows if row["comm"] == "many"] == [1]


@pytest.mark.matrix
def test_an_exec_from_a_second_thread_gives_no_tid_more_than_the_window():
    process = workload("late_exec")
    second = int(process.expect("ready").split()[1])
    tracers = [start_asp(*command, "-p", process.pid, "--format", "json") for command in
               (["tsa"], ["offcpu", "--by", "tid", "-K"], ["runqlat", "-L"])]
    time.sleep(0.3)  # the time that must not be counted twice under one TID
    process.send()
    wait_until(lambda: Path(f"/proc/{process.pid}/comm").read_text() == "cat\n", "the exec")
    wait_until_asleep(process.pid)
    tsa, offcpu, runqlat = (tracer.stop() for tracer in tracers)

    for result, table, time_of in [(tsa, "threads", total),
                                   (offcpu, "stacks", lambda row: row["time_ns"])]:
        times = {tid: sum(time_of(row) for row in result.rows(table) if row["tid"] == tid)
                 for tid in (process.pid, second)}
        assert 0.3e9 <= times[second] < result.report()["duration_ns"]
        assert 0.3e9 <= times[process.pid] <= result.report()["duration_ns"]
    assert {row["tid"]: row["comm"] for row in tsa.rows("threads")} == {
        process.pid: "cat", second: "second"}
    assert {row["tid"] for row in runqlat.rows("latency")} == {process.pid, second}
