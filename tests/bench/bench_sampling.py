# SPDX-License-Identifier: MIT
"""How whole and how fair the stacks stay with far more to sample than the budget allows."""
import json
import tempfile
import time
from typing import Any, Callable

from rig import ASP, WORKLOAD_CPUS, WORKLOADS, Bench, Process
from rig.cgroup import cgroup
from rig.process import BenchError, close_all
from rig.tool import says_tracing

SECONDS = 10
BIRTH_RATE = 900
MANY_CPUS, DEFAULT_HERTZ = 384, 99


def weigh(rows: Any, *frames: str) -> float:
    return float(sum(row.get("samples") or row["time_ns"] for row in rows
                     if set(frames) <= set(row["frames"])))


def judge_split(bench: Bench, rows: Any, large: str, small: str, true_share: float) -> None:
    share = weigh(rows, large) / (weigh(rows, large) + weigh(rows, small))
    bench.target("error in a 70/30 split", 100 * abs(share - true_share), 3, "pt")


def record_waiters(args: tuple[object, ...], wait: Callable[[Process], object]) -> Any:
    """The off-CPU tables of a default recording."""
    with cgroup() as group, tempfile.TemporaryDirectory() as folder:
        load = group.start(WORKLOADS / "many_waiters", *args, talk=True)
        load.read_line()
        if args[0] != "processes":
            load.ask("")
        tool = Process(ASP, "record", "--cgroup", group.path, "-o", f"{folder}/run.asp")
        tool.wait_until(lambda: says_tracing(tool))
        began, cpu_ns = time.monotonic(), tool.cpu_ns()
        wait(load)
        seconds = time.monotonic() - began
        print(f"  over {seconds:.1f} s, asp took {(tool.cpu_ns() - cpu_ns) / seconds / 1e9:.1%} "
              "of a CPU")
        tool.stop()
        report = Process(ASP, "report", f"{folder}/run.asp", "--only", "offcpu", "--format", "json")
        report.wait()
    return json.loads(report.stdout().splitlines()[-1])["tables"]


def judge_waits(bench: Bench, tables: Any) -> None:
    (coverage,), (sampling,) = tables["coverage"], tables["sampling"]
    total = sum(coverage.values())
    bench.target("time with no whole stack", 100 - 100 * coverage["whole_ns"] / total, 5, "%")
    print(f"  {'estimated from other threads':<42}{100 * sampling['estimated_ns'] / total:>8.3g} %")
    judge_split(bench, tables["stacks"], "common_path", "rare_path", 0.7)


def measure_processes(bench: Bench) -> None:
    bench.section(f"sampling: a recording of {BIRTH_RATE} processes a second that sleep 20 ms")
    judge_waits(bench, record_waiters(("processes", BIRTH_RATE, SECONDS),
                                      lambda load: load.ask("")))


def measure_threads(bench: Bench) -> None:
    for kind, count in ("busy", 2000), ("idle", 12_000):
        bench.section(f"sampling: a recording of {count:,} {kind} threads")
        judge_waits(bench, record_waiters((kind, count), lambda _: time.sleep(3 * SECONDS)))


def measure_many_cpus(bench: Bench) -> None:
    """One CPU is sampled as often as all of a large machine's, so asp has as much to unwind."""
    hertz = MANY_CPUS * DEFAULT_HERTZ
    for options in (), ("--exact",):
        bench.section(f"sampling: {' '.join(['asp-profile', *options])} at {hertz:,} samples a "
                      f"second, as from {MANY_CPUS} busy CPUs")
        load = Process("/usr/bin/python3", WORKLOADS / "shop.py", "split", "on",
                       cpus=WORKLOAD_CPUS, talk=True)
        load.read_line()
        tool = Process(ASP, "profile", "-p", load.pid, "-F", hertz, "--format", "json", *options)
        tool.wait_until(lambda: says_tracing(tool))
        began, cpu_ns = time.monotonic(), tool.cpu_ns()
        true_share = float(load.ask("").split()[1])
        seconds, cpu_ns = time.monotonic() - began, tool.cpu_ns() - cpu_ns
        tool.stop()
        report = json.loads(tool.stdout())
        (sampling,) = report["tables"]["sampling"]
        print(f"  {sampling['samples'] / seconds:.0f} samples and "
              f"{sampling['stacks_taken'] / seconds:.0f} stacks a second, for "
              f"{cpu_ns / seconds / 1e9:.1%} of a CPU; {report['lost']['ring_full']} found no room")
        print("  asp said that shares are estimates:", "shares are estimates" in tool.stderr())
        judge_split(bench, report["tables"]["stacks"], "Cart.total", "Cart.tax", true_share)
        close_all()


PARTS = {"processes": measure_processes, "threads": measure_threads, "cpus": measure_many_cpus}


def run(bench: Bench, *parts: str) -> None:
    if unknown := set(parts) - set(PARTS):
        raise BenchError(f"no part {', '.join(unknown)}; there are {', '.join(PARTS)}")
    for part in parts or PARTS:
        PARTS[part](bench)
        close_all()
