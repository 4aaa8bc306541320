# SPDX-License-Identifier: MIT
"""Alternates the contenders over rounds, and prints the table."""
import math
import os
import statistics
import time
from typing import NamedTuple, Sequence

from .methods import Method
from .process import Process
from .tool import Tool

ROW = "{:<22}{:>8}{:>8}{:>8}{:>9}{:>9}{:>8}{:>8}"
MB = 1 << 20


class Figures(NamedTuple):
    added_ns: float  # per operation
    slowdown: float  # added_ns as a share of the untraced operation
    own_cpu: float  # of the tool's process, as a share of one CPU
    resident_bytes: float
    map_bytes: float
    start_seconds: float

    def over(self, other: "Figures") -> float:
        """No probe is free: a cost that is not above zero was drowned in noise."""
        measured = self.added_ns > 0 and other.added_ns > 0
        return self.added_ns / other.added_ns if measured else math.nan


def spread(values: Sequence[float]) -> str:
    """Half the distance between the quartiles."""
    low, _, high = statistics.quantiles(values, method="inclusive")
    return f"±{(high - low) / 2:.0f}"


def measure(method: Method, tool: Tool, untraced_ns: float, warm_up: float) -> Figures:
    began = time.monotonic()
    process = Process(*tool.argv)
    process.wait_until(lambda: tool.ready(process))
    start_seconds = time.monotonic() - began
    if warm_up:
        method.warm_up(warm_up)

    began, cpu_ns = time.monotonic(), process.cpu_ns()
    added_ns = method.added_ns(process)
    own_cpu = (process.cpu_ns() - cpu_ns) / 1e9 / (time.monotonic() - began)
    figures = Figures(added_ns, added_ns / untraced_ns, own_cpu, process.peak_resident_bytes(),
                      process.map_bytes(), start_seconds)
    if tool.reports:
        process.stop()
    process.close()
    return figures


class Bench:
    def __init__(self, rounds: int) -> None:
        self.rounds = rounds

    def print_header(self) -> None:
        system = os.uname()
        print(f"Linux {system.release}, {system.machine}, {os.cpu_count()} CPUs; "
              f"medians of {self.rounds} rounds\n")
        print(ROW.format("", "ns each", "spread", "slower", "own CPU", "resident", "maps", "start"))

    def section(self, title: str) -> None:
        print(f"\n{title}", flush=True)

    def compare(self, title: str, method: Method, *tools: Tool,
                warm_up: float = 0, repeat: int = 1) -> list[Figures]:
        """Prints a row for each tool, and returns their medians in the same order.

        A tool that adapts to the load needs warm_up seconds of it before each measurement.
        Costs close to the floor drown in noise unless the rounds are repeated.
        """
        self.section(title)
        untraced: list[float] = []
        samples: list[list[Figures]] = [[] for _ in tools]
        for turn in range(self.rounds * repeat):
            for i in range(len(tools)):
                untraced.append(method.untraced_ns())
                which = (turn + i) % len(tools)
                samples[which].append(measure(method, tools[which], untraced[-1], warm_up))

        print(ROW.format("  untraced", f"{statistics.median(untraced):.0f}", spread(untraced),
                         *[""] * 5).rstrip())
        medians = [Figures(*(statistics.median(column) for column in zip(*rounds)))
                   for rounds in samples]
        for tool, rounds, median in zip(tools, samples, medians):
            print(ROW.format(f"  {tool.label}", f"{median.added_ns:+.0f}",
                             spread([figures.added_ns for figures in rounds]),
                             f"{median.slowdown:.1%}", f"{median.own_cpu:.1%}",
                             f"{median.resident_bytes / MB:.0f} MB",
                             f"{median.map_bytes / MB:.0f} MB", f"{median.start_seconds:.2f} s"))
        return medians

    def target(self, label: str, value: float, at_most: float, unit: str = "") -> None:
        verdict = "TOO NOISY" if math.isnan(value) else "met" if value <= at_most else "MISSED"
        shown = f"{value:.0f}" if value >= 100 else f"{value:.3g}"
        print(f"  {label:<42}{shown:>8} {unit:<3} target {at_most:.3g}: {verdict}", flush=True)

    def ratio(self, label: str, ours: Figures, theirs: Figures) -> None:
        print(f"  {label:<42}{ours.over(theirs):>8.3g}", flush=True)

    def target_ratio(self, ours: Figures, theirs: Figures, at_most: float) -> None:
        self.target("asp's cost over its peer's", ours.over(theirs), at_most)

    def target_footprint(self, ours: Figures) -> None:
        """What every command promises when it traces one ordinary process."""
        self.target("resident memory", ours.resident_bytes / MB, 64, "MB")
