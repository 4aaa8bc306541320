# SPDX-License-Identifier: MIT
"""How long each command keeps its user waiting: for the first event, and for the report."""
import os
import signal
import statistics
import time
from typing import NamedTuple

from rig import TOOL_CPUS, WORKLOAD_CPUS, Bench, Process, Redis, Tool, asp

START_SECONDS = 0.2
REPORT_SECONDS = 0.5
TRACE_SECONDS = 0.5
ROW = "  {:<20}{:>9}{:>9}{:>11}{:>9}{:>7}  {}"


class Waits(NamedTuple):
    start: float  # from the launch until every probe is live
    start_cpu: float
    busy_start: float  # the same while the load wants every CPU
    report: float  # from SIGINT until it has ended
    map_bytes: float


def commands(pid: int) -> list[Tool]:
    plain = "use runqlat offcpu tsa profile biolat syscalls tcpretrans accept red triage".split()
    return [*(asp(name, "-p", pid) for name in plain),
            asp("pmu", "-p", pid, "-e", "page-faults"),
            asp("profile", "-p", pid, "--wall", label="asp-profile --wall"),
            asp("record", "-p", pid, "-o", os.devnull)]


def launch(tool: Tool) -> tuple[Process, float]:
    """It may use every CPU, as it would for a user: loading runs on several."""
    began = time.monotonic()
    process = Process(*tool.argv, cpus=TOOL_CPUS | WORKLOAD_CPUS)
    process.wait_until(lambda: tool.ready(process))
    return process, time.monotonic() - began


def measure(tool: Tool, client: Process) -> Waits:
    os.kill(client.pid, signal.SIGSTOP)
    process, start = launch(tool)
    start_cpu = process.cpu_ns() / 1e9
    process.close()

    os.kill(client.pid, signal.SIGCONT)
    process, busy_start = launch(tool)
    time.sleep(TRACE_SECONDS)
    map_bytes = process.map_bytes()
    began = time.monotonic()
    process.stop()
    waits = Waits(start, start_cpu, busy_start, time.monotonic() - began, map_bytes)
    process.close()
    return waits


def run(bench: Bench) -> None:
    bench.section("start: the waits for the first event and after Ctrl-C, on a redis-server")
    redis = Redis()
    client = Process("redis-benchmark", "-h", "127.0.0.1", "-q", "-l", "-P", 16, "-t", "set,get")
    print(ROW.format("", "start", "its CPU", "CPUs busy", "report", "maps", "").rstrip())
    medians = []
    for tool in commands(redis.pid):
        rounds = [measure(tool, client) for _ in range(bench.rounds)]
        waits = Waits(*(statistics.median(column) for column in zip(*rounds)))
        met = waits.start <= START_SECONDS and waits.report <= REPORT_SECONDS
        print(ROW.format(tool.label, *(f"{seconds:.3f} s" for seconds in waits[:4]),
                         f"{waits.map_bytes / (1 << 20):.0f} MB", "met" if met else "MISSED"),
              flush=True)
        medians.append(waits)
    bench.target("the slowest start", max(waits.start for waits in medians), START_SECONDS, "s")
    bench.target("the slowest report", max(waits.report for waits in medians), REPORT_SECONDS, "s")
