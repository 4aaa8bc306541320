# SPDX-License-Identifier: MIT
"""asp-runqlat against the kernel's schedstat, and its blame against planted causes."""
import collections
import os
import re
import sys
import time

import pytest
from footprint import BPFTOOL, map_id
from harness import PLACE, Cgroup, Process, asp, run, start_asp, stopped, wait_until, workload
from pytest import approx
from waits import LAST_CPU, MS, play, ready, renice, schedstat, spinning, threads_of, trace
from withheld import assert_nothing_else_lost


def waits_during(tid, action):
    """The kernel's sum and count of a thread's waits for a CPU while the action runs."""
    before = schedstat(tid)
    action()
    return [new - old for new, old in zip(schedstat(tid), before)][1:]


def totals(rows):
    return [sum(row["latency_ns"][field] for row in rows) for field in ("sum", "count")]


def blame_shares(result):
    shares = collections.Counter()
    for row in result.rows("blame"):
        shares[row["holder_pid"] or row["cause"]] += row["share"]
    return shares


@pytest.mark.matrix
def test_count_and_sum_agree_with_schedstat_across_migrations():
    target = ready("bursts", 200)
    tracer = trace("runqlat", target, "-L")
    with spinning(3):
        expected = waits_during(target.pid, lambda: play(target))
    result = tracer.stop()
    (row,) = result.rows("latency")
    assert (row["pid"], row["tid"], row["comm"]) == (target.pid, target.pid, "waits")
    assert totals([row])[1] == approx(expected[1], rel=0.02)
    # 6.12 takes some of a sleeper's time for waiting, and asp leaves that out.
    assert (0.75 if "6.12" in PLACE else 0.98) < totals([row])[0] / expected[0] < 1.02
    assert_nothing_else_lost(result, events=expected[1])

    hist = row["latency_ns"]
    assert sum(count for _, _, count in hist["buckets"]) == hist["count"]
    assert hist["p50"] <= hist["p95"] <= hist["p99"] <= hist["max"] < hist["buckets"][-1][1]


@pytest.mark.guest("6.12-amd64")
def test_a_migrated_sleeper_is_not_waiting_even_before_the_wakeup_hook():
    target = ready("bursts", 200)
    tracer = trace("runqlat", target, disable="early_wakeups")
    with spinning(3):
        delay_ns, waits = waits_during(target.pid, lambda: play(target))
    result = tracer.stop()
    total_ns, count = totals(result.rows("latency"))
    assert count + result.lost()["unseen"] == approx(waits, rel=0.02)
    assert 0.75 < total_ns / delay_ns < 1.02


def test_a_bucket_that_would_wrap_round_counts_its_events_as_lost():
    """Hours of waits are written into the first interval's histogram, on each CPU."""
    target, buckets, nearly_full = ready("rally", 2000, cpus=LAST_CPU), 320, 0xffff0000 - 5
    tracer = start_asp("runqlat", "--tid", target.pid, "--format", "json")
    run(BPFTOOL, "map", "update", "id", map_id(tracer.pid, "runq_overall"), "key", 1, 0, 0, 0,
        "value", *bytes(16), *nearly_full.to_bytes(4, "little") * buckets)
    _, waits = waits_during(target.pid, lambda: play(target))
    result = tracer.stop()
    counted = totals(result.rows("latency"))[1] % (nearly_full * buckets)
    assert 5 <= counted < waits / 2
    assert counted + result.lost()["map_full"] == approx(waits, rel=0.005)


def test_more_processes_than_a_cpu_has_rows_for():
    targets = [ready("rally", 2000, cpus=LAST_CPU) for _ in range(12)]
    tracer = start_asp("runqlat", "--tid", ",".join(str(target.pid) for target in targets), "-P",
                       "--blame", "--format", "json")
    expected = {target.pid: waits_during(target.pid, lambda: play(target)) for target in targets}
    result = tracer.stop()
    for pid, (delay_ns, waits) in expected.items():
        assert totals([row for row in result.rows("latency") if row["pid"] == pid]) \
            == approx([delay_ns, waits], rel=0.005)
        assert sum(row["time_ns"] for row in result.rows("blame") if row["pid"] == pid) \
            == approx(delay_ns, rel=0.01)


@pytest.mark.parametrize("by", [[], ["--by", "cpu"]], ids=["overall", "grouped"])
def test_the_shortest_intervals_add_up(by):
    target = ready("rally", 100_000, cpus=LAST_CPU)
    tracer = start_asp("runqlat", "--tid", target.pid, "--format", "json", "10ms", *by)
    expected = waits_during(target.pid, lambda: play(target))
    result = tracer.stop()
    assert len(result.reports()) > 5
    assert totals(result.rows("latency")) == approx(expected, rel=0.001)
    assert expected[1] >= 90_000
    assert {row.get("cpu") for row in result.rows("latency")} == {LAST_CPU[0] if by else None}


def test_grouping_by_process_merges_its_threads():
    target = ready("rally", 1000, cpus=LAST_CPU)
    tracer = trace("runqlat", target, "-P", "--pidnss")
    before = [schedstat(tid)[2] for tid in threads_of(target.pid)]
    play(target)
    (row,) = tracer.stop().rows("latency")
    count = sum(schedstat(tid)[2] for tid in threads_of(target.pid)) - sum(before)
    assert row["latency_ns"]["count"] == approx(count, rel=0.01)
    assert set(row) == {"pid", "comm", "pidns", "latency_ns"}
    assert (row["comm"], row["pidns"]) == ("waits", os.stat("/proc/self/ns/pid").st_ino)


def test_no_waits_is_a_count_of_zero_and_null_percentiles():
    target = ready("deadlock")
    (row,) = asp("runqlat", "-p", target.pid, "--format", "json", 0.05, 1).rows("latency")
    assert row["latency_ns"] == {"count": 0, "sum": 0, "mean": None, "max": None, "p50": None,
                                 "p95": None, "p99": None, "buckets": []}


def test_text_is_bccs_histogram():
    ready("spin", cpus=LAST_CPU)
    target = ready("spin", cpus=LAST_CPU)
    text = asp("runqlat", "-p", target.pid, "-mT", 0.5, 2).stdout
    assert len(re.findall(r"^\d\d:\d\d:\d\d$", text, re.M)) == 2
    assert text.count("     msecs               : count     distribution\n         0 -> 1 ") == 2
    rows = re.findall(r"^ +\d+ -> \d+ +: (\d+) +\|[* ]{40}\|$", text, re.M)
    counts = re.findall(r"^count (\d+)  mean .* p50 .* p95 .* p99 .* max .*s$", text, re.M)
    assert sum(map(int, rows)) == sum(map(int, counts)) > 0
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.undisturbed(stolen_ms=30)  # schedstat leaves out what is stolen from a neighbour
def test_blame_names_the_neighbours_by_their_share():
    heavy, light, target = (ready("spin", cpus=LAST_CPU) for _ in range(3))
    renice(light, 5)
    tracer = trace("runqlat", target, "--blame")
    before = [schedstat(process.pid)[0] for process in (heavy, light)]
    time.sleep(1)
    heavy_ns, light_ns = (schedstat(process.pid)[0] - old
                          for process, old in zip((heavy, light), before))
    result = tracer.stop()
    shares = blame_shares(result)
    assert shares[heavy.pid] / shares[light.pid] == approx(heavy_ns / light_ns, rel=0.25)
    assert sum(row["time_ns"] for row in result.rows("blame")) \
        == approx(totals(result.rows("latency"))[0], rel=0.02)
    assert shares["throttled"] == 0


@pytest.mark.matrix
def test_a_quota_is_blamed_on_no_neighbour():
    limited = Cgroup("cpu")
    target = ready("spin", cgroup=limited.child(), cpus=LAST_CPU)
    limited.set_quota(20)
    with spinning(1, cpus=LAST_CPU) as (bystander,):
        renice(bystander, 19)
        # The target is held still at both ends, so that asp and the kernel cover the same time.
        with stopped(target), stopped(bystander):
            tracer = trace("runqlat", target, "--blame", "--slower", "1ms")
            before = limited.throttled_ns()
        wait_until(lambda: limited.throttled_ns() - before > 1600 * MS, "throttling")
    with stopped(target):
        throttled_ns = limited.throttled_ns() - before
        result = tracer.stop()
    shares = blame_shares(result)
    assert shares[bystander.pid] < 0.2
    (row,) = (row for row in result.rows("blame") if row["cause"] == "throttled")
    assert row["time_ns"] == approx(throttled_ns, rel=0.25)
    assert sum(event["throttled_ns"] for event in result.rows("events")) > 0.7 * row["time_ns"]


@pytest.mark.guest("6.1-amd64")
def test_a_new_threads_first_wait_can_be_the_quotas():
    limited = Cgroup("cpu")
    limited.set_quota(10)
    shell = Process("sh", "-c", "while echo; do for i in 1 2 3 4 5 6 7 8; do : & done; wait; done",
                    cgroup=limited, cpus=LAST_CPU)
    wait_until(limited.throttled_ns, "the quota to bite")
    tracer = start_asp("runqlat", "--cgroup", limited.path, "--blame", "--format", "json")
    rounds, periods = len(shell.out.text()), limited.stat()["nr_throttled"]
    wait_until(lambda: len(shell.out.text()) >= rounds + 2 and
               limited.stat()["nr_throttled"] >= periods + 15, "a whole round of new threads")
    shares = blame_shares(tracer.stop())
    assert shares["idle"] < 0.1 and shares["throttled"] > 0.5


def test_slower_shows_the_quotas_part_in_text():
    limited = Cgroup("cpu")
    target = ready("spin", cgroup=limited, cpus=LAST_CPU)
    limited.set_quota(5)
    tracer = start_asp("runqlat", "-p", target.pid, "--slower", "20ms")
    throttled = rf"{target.pid} +waits +\d+ +[\d.]+ m?s +[\d.]+ ms "
    wait_until(lambda: re.search(throttled, tracer.out.text()), "a throttled wait")
    lines = tracer.stop().stdout.splitlines()
    assert "TIME TID COMM CPU WAITED QUOTA AFTER".split() in map(str.split, lines)


def test_slower_lists_just_the_slow_waits_as_they_come():
    hog = workload("serve", cpus=LAST_CPU, under=["chrt", "--fifo", 2])
    hog.expect("ready")
    brief_turns = "import time\nprint(flush=True)\nwhile True: time.sleep(0.003)"
    Process(sys.executable, "-c", brief_turns, cpus=LAST_CPU, under=["chrt", "--fifo", 3]).expect()
    target = ready("spin", cpus=LAST_CPU)
    threshold = 1 << 20  # the edge of a bucket
    tracer = trace("runqlat", target, "--slower", f"{threshold}ns")
    # Among equals, a third process could have its turn between the two every time.
    os.sched_setscheduler(target.pid, os.SCHED_FIFO, os.sched_param(1))
    wait_until(lambda: tracer.out.text().count('"latency_ns"') > 20, "events before the end")
    os.sched_setscheduler(target.pid, os.SCHED_OTHER, os.sched_param(0))
    result = tracer.stop()
    events = result.rows("events")
    (row,) = result.rows("latency")
    assert len(events) == sum(n for low, _, n in row["latency_ns"]["buckets"] if low >= threshold)
    assert row["latency_ns"]["count"] > len(events) + 5
    assert max(event["latency_ns"] for event in events) == row["latency_ns"]["max"]
    assert {(event["tid"], event["cpu"]) for event in events} == {(target.pid, LAST_CPU[0])}
    assert (hog.pid, "serve") in {(event["prev_pid"], event["prev_comm"]) for event in events}


def test_a_thread_that_never_runs_shows_and_is_clipped_to_the_window():
    limited = Cgroup("cpu")
    target = ready("spin", cgroup=limited, cpus=LAST_CPU)
    # Its overrun by a tick puts it in debt for several periods.
    limited.set_quota(0.1, period_us=1_000_000)
    wait_until(lambda: limited.stat()["nr_periods"])
    result = asp("runqlat", "-p", target.pid, "--format", "json", "--duration", "400ms")
    (row,) = result.rows("latency")
    assert 150 * MS < row["latency_ns"]["max"] <= result.report()["duration_ns"]
    limited.set_quota(100)
