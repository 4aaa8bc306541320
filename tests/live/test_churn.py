# SPDX-License-Identifier: MIT
"""A run that never ends lets go of what it no longer needs."""
import gzip
import os
import pty
import signal

import pytest

from footprint import helper_files, status_bytes
from harness import ASP, Process, asp, defer, start_asp, wait_until, workload
from waits import time_in


def held_programs(process):
    return helper_files(process).count("/program-")


@pytest.mark.unsanitized
def test_ever_new_stacks_take_no_more_memory(tmp_path):
    """Kept, the last 20,000 would take 18 MB."""
    path, churn = tmp_path / "run.asp", workload("stack_churn", "stacks")
    tracer = start_asp("offcpu", "--exact", "--interval", "100ms", "-p", churn.pid, "-o", path)
    churn.expect("stacks")
    first = int(churn.out.text().split()[-1])  # it has run on while asp started
    churn.expect(f"stacks {first + 15000}")
    before = status_bytes(tracer.pid, "RssAnon")
    churn.expect(f"stacks {first + 35000}")
    assert status_bytes(tracer.pid, "RssAnon") - before < 4 << 20
    tracer.stop()
    assert gzip.open(path).read().count(b'"type":"stack"') > 15000


@pytest.mark.unsanitized
def test_the_screen_takes_no_more_memory_with_each_interval():
    """Kept, 100 intervals of 300 threads would take 10 MB or more."""
    herd = workload("stress_load", "threads", 300, 1)
    herd.expect("ready")
    screen, terminal = pty.openpty()
    defer(lambda: (os.close(screen), os.close(terminal)))
    watcher = Process(ASP, "--only", "use,tsa", "--interval", "10ms", "-p", herd.pid, "--format",
                      "json", "1h", stderr=terminal)
    sizes = []
    for intervals in 140, 100:
        while intervals > 0:
            intervals -= os.read(screen, 4096).count(b"[K")  # each redraws the progress bar
        sizes.append(status_bytes(watcher.pid, "VmData"))
    assert watcher.stop().rows("checks")
    assert sizes[1] - sizes[0] < 4 << 20


@pytest.mark.unsanitized
@pytest.mark.parametrize("command", [["offcpu"], ["profile", "--wall"]], ids=" ".join)
def test_exited_threads_take_no_memory_within_an_interval(command):
    """Kept until the report, the last 10,000 would take 4 MB or more."""
    churn = workload("thread_churn", 10000)
    tracer = start_asp(*command, "-p", churn.pid, "--format", "json")
    sizes = []
    for _ in range(2):
        churn.send()
        slept_ns = int(churn.expect("slept").split()[1])
        sizes.append(status_bytes(tracer.pid, "RssAnon"))
    rows = tracer.stop().rows("stacks")
    assert sizes[1] - sizes[0] < 2 << 20
    waited_ns = sum(row["time_ns"] for row in rows if row["comm"] == "brief")
    assert 0.8 < waited_ns / slept_ns < 1.5


def test_a_long_wait_keeps_its_stack_while_others_are_freed(tmp_path):
    sleeper = Process("sleep", 1000)
    recorder = start_asp("record", "--keep", "500ms", "--interval", "100ms", "--only", "offcpu",
                         "--exact", "--save-on", "deadlock", "-o", tmp_path)
    workload("stack_churn", "stacks").expect("stacks 10000")
    recorder.stop()
    (path,) = tmp_path.iterdir()
    rows = asp("report", path, "--only", "offcpu", "--format", "json").rows("stacks")
    (frames,) = [row["frames"] for row in rows if row["pid"] == sleeper.pid]
    assert "clock_nanosleep" in frames and "descend" not in frames


def test_new_programs_leave_no_descriptor_behind(tmp_path):
    recorder = start_asp("record", "--keep", "1s", "--only", "profile,offcpu", "-o", tmp_path)
    churn = workload("stack_churn", tmp_path, 1000)
    wait_until(lambda: held_programs(recorder), "a program to be held")
    churn.expect("execs 600")
    churn.stop(signal.SIGKILL, status=None)
    wait_until(lambda: not held_programs(recorder), "the programs to be let go", seconds=15)


def test_only_the_default_interval_grows_with_the_threads(tmp_path):
    """A budget of 0.5% pays for 100 threads a second. Each has its stack read, in batches."""
    herd = workload("stress_load", "threads", 300, 1)
    herd.expect("ready")
    paths = [tmp_path / "default.asp", tmp_path / "fixed.asp"]
    recorders = [start_asp("record", "--only", "offcpu", "--budget", 0.5, "-p", herd.pid, "-o",
                           path, *options, 3)
                 for path, options in zip(paths, [[], ["--interval", "1s"]])]
    stretched, fixed = (recorder.wait().stderr for recorder in recorders)
    assert "has 2 intervals" in stretched and "so many threads" in stretched
    assert "has 3 intervals" in fixed and "so many threads" not in fixed
    report = asp("report", paths[0], "--only", "offcpu", "--format", "json").report()
    waited_ns = time_in(report["tables"]["stacks"], "answer_calls")
    assert report["duration_ns"] > 2.7e9
    assert waited_ns == pytest.approx(300 * report["duration_ns"], rel=0.1)


def test_a_judged_span_keeps_three_intervals():
    """The budget would stretch an interval to 3 s, which leaves no trend to judge."""
    herd = workload("stress_load", "threads", 300, 1)
    herd.expect("ready")
    long, short = (start_asp("triage", "-v", "--only", "tsa", "--budget", 0.5, "-p", herd.pid, span)
                   for span in (60, 3))
    assert "so many threads" not in short.wait().stderr
    assert "so many threads" in long.stop().stderr


def test_rivals_for_one_cpu_do_not_give_a_row_to_every_pair(tmp_path):
    rivals = ["sh", "-c",
              "for i in $(seq 150); do awk 'BEGIN { while (i++ < 150000); }' & done; wait"]
    asp("record", "--only", "runqlat", "--interval", "1m", "-o", tmp_path / "run.asp", "--",
        *rivals, cpus=[0])
    report = asp("report", tmp_path / "run.asp", "--only", "runqlat", "--format", "json")
    blame = report.rows("blame")
    # Past 500 rows, each asks 20 us more than the last. How many that is depends on the load.
    times = sorted(row["time_ns"] for row in blame if row["cause"] == "process")
    assert all(time_ns >= (rank - 500) * 20_000 for rank, time_ns in enumerate(times))
    assert "others" in {row["cause"] for row in blame}
    assert sum(row["time_ns"] for row in blame) == pytest.approx(
        sum(row["latency_ns"]["sum"] for row in report.rows("latency")), rel=0.02)
