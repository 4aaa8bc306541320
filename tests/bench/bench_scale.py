# SPDX-License-Identifier: MIT
"""What ten times the threads, stacks or duration cost a recording, and the report on it."""
import os
import signal
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

from rig import ASP, WORKLOAD_CPUS, WORKLOADS, Bench, Process, asp
from rig.bench import MB
from rig.process import BenchError

FACTOR = 10
ROUNDS = 3  # one takes most of a minute
ROW = "  {:<26}{:>10}{:>10}{:>10}{:>10}"


class Trial(NamedTuple):
    label: str
    load: str  # a mode of stress_load
    steps: int
    seconds: float
    options: str = ""


# Each pair differs by FACTOR in one thing.
PAIRS = {
    "threads": [Trial(f"{count} threads", "threads", count, 3) for count in (2_000, 20_000)],
    "stacks": [Trial(f"{count} stacks", "stacks", count, 10, "--exact --interval 1m")
               for count in (4_000, 40_000)],
    "duration": [Trial(f"{seconds * 10} intervals", "threads", 500, seconds, "--interval 100ms")
                 for seconds in (1, 10)],
}


class Cost(NamedTuple):
    cpu_seconds: float
    peak_bytes: float

    def texts(self) -> tuple[str, str]:
        return f"{self.cpu_seconds:.2f} s", f"{self.peak_bytes / MB:.0f} MB"


def cost_at_exit(process: Process, map_bytes: int = 0) -> Cost:
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise BenchError(f"{process.name} failed: {process.stderr()}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 + map_bytes)


def record(trial: Trial, path: Path) -> Cost:
    load = Process(WORKLOADS / "stress_load", trial.load, trial.steps, trial.seconds,
                   cpus=WORKLOAD_CPUS, talk=True)
    load.read_line()
    tool = asp("record", "-p", load.pid, "--force", "-o", path, *trial.options.split())
    recorder = Process(*tool.argv)
    recorder.wait_until(lambda: tool.ready(recorder))
    load.ask("")
    map_bytes = recorder.map_bytes()
    os.kill(recorder.pid, signal.SIGINT)
    cost = cost_at_exit(recorder, map_bytes)
    load.close()
    return cost


def measure(trial: Trial) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.asp")
        costs = [record(trial, path), cost_at_exit(Process(ASP, "report", path))]
    return [figure for cost in costs for figure in cost]


def measure_pair(pair: list[Trial]) -> list[list[float]]:
    """Medians. The two take turns, so that a drift in the machine's speed touches both."""
    rounds = [[measure(trial) for trial in pair] for _ in range(ROUNDS)]
    medians = [[statistics.median(column) for column in zip(*figures)] for figures in zip(*rounds)]
    for trial, figures in zip(pair, medians):
        print(ROW.format(trial.label, *Cost(*figures[:2]).texts(), *Cost(*figures[2:]).texts()),
              flush=True)
    return medians


def run(bench: Bench) -> None:
    bench.section(f"scale: CPU time and peak memory from launch to exit, in {ROUNDS} rounds")
    print(ROW.format("", "record", "", "report", "").rstrip())
    for name, pair in PAIRS.items():
        small, large = measure_pair(pair)
        growth = [after / before for before, after in zip(small, large)]
        bench.target(f"{FACTOR} times the {name}, in CPU time", max(growth[::2]), FACTOR, "x")
        bench.target(f"{FACTOR} times the {name}, in memory", max(growth[1::2]), FACTOR, "x")
