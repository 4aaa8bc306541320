# SPDX-License-Identifier: MIT
"""In a burst of new processes, rows go by name, and every event is still in one."""
import collections

import pytest

from harness import WORKLOADS, Cgroup, asp, run, start_asp, workload

NOTE = "share a row per name"


def burst(count, then=":"):
    return ["sh", "-c", f"i=0; while [ $((i += 1)) -le {count} ]; do /bin/true; done; {then}"]


def record(path, *options, command):
    """A budget of 0.1% pays for 120 new processes in this interval."""
    stderr = asp("record", "--only", "syscalls,tsa,runqlat,offcpu,profile", "--budget", 0.1,
                 "--interval", "1m", *options, "-o", path, "--", *command).stderr
    return stderr, asp("report", path, "--format", "json")


def exits_by_owner(result):
    exits = collections.Counter()
    for row in result.rows("unfinished"):
        if (row["syscall"], row["comm"]) == ("exit_group", "true"):
            exits[row["pid"] or row["crowd"]] += row["count"]
    return exits


@pytest.mark.guest("host", "6.1-amd64", "6.12-arm64")
def test_a_recording_keeps_the_first_apart_and_the_rest_by_name(tmp_path):
    stderr, report = record(tmp_path / "run.asp", command=burst(220))
    exits = exits_by_owner(report)
    # Whichever is alive when the grouping starts afresh gets its own row.
    assert sum(exits.values()) == 220 and 75 <= exits["true"] <= 100
    assert NOTE in stderr

    threads = [row for row in report.rows("threads") if row["comm"] == "true"]
    (shared,) = [row for row in threads if row["pid"] is None]
    assert (shared["crowd"], shared["tid"]) == ("true", None) and shared["executing_ns"] > 0
    assert shared["threads"] + len(threads) - 1 == 220
    assert len({row["pid"] for row in report.rows("latency")}) < 150
    assert len({row["pid"] for row in report.rows("stacks")}) < 150


def test_a_process_that_lives_on_gets_its_own_row(tmp_path):
    _, report = record(tmp_path / "run.asp",
                       command=burst(150, then=f"(sleep 2; exec {WORKLOADS}/syscalls failures 5)"))
    (row,) = [row for row in report.rows("syscalls") if row["syscall"] == "chdir"]
    assert row["pid"] and row["crowd"] is None and exits_by_owner(report)["true"]


def test_a_stretched_interval_allows_as_many_for_each_second(tmp_path):
    """The budget pays for 2 new processes and 20 threads a second, so intervals last 4 s."""
    group = Cgroup()
    workload("many_waiters", "idle", 70, cgroup=group).expect("ready")
    recorder = start_asp("record", "--only", "tsa", "--budget", 0.1, "--cgroup", group.path,
                         "-o", tmp_path / "run.asp")
    recorder.expect("asp-record: to keep to --budget", stderr=True)
    run(*burst(5), cgroup=group)
    assert NOTE not in recorder.stop().stderr


def test_exact_keeps_every_process_apart(tmp_path):
    stderr, report = record(tmp_path / "run.asp", "--exact", command=burst(220))
    assert len(exits_by_owner(report)) == 220 and NOTE not in stderr


def test_syscalls_groups_by_name_unless_rows_by_process_are_asked_for():
    default, asked = (asp("syscalls", "--format", "json", *by, "--", *burst(2200))
                      for by in ([], ["--by", "pid"]))
    exits = exits_by_owner(default)
    assert sum(exits.values()) == 2200 and 175 <= exits["true"] <= 200
    assert NOTE in default.stderr and not default.lost()
    assert len(exits_by_owner(asked)) == 2200 and NOTE not in asked.stderr
