# SPDX-License-Identifier: MIT
"""Two ways to measure a cost per operation on a machine whose speed will not hold still."""
import contextlib
import ctypes
import json
import os
from typing import Callable, Iterator, NamedTuple, Protocol

from .process import WORKLOAD_CPUS, WORKLOADS, BenchError, Process

BPF_STATS_RUN_TIME = 0


class Method(Protocol):
    def warm_up(self, seconds: float) -> None:
        """Applies the load, unmeasured."""

    def untraced_ns(self) -> float:
        """What an operation costs by itself."""

    def added_ns(self, tool: Process) -> float:
        """What the running tool adds to it; untraced_ns() was called just before it started."""


class Slices:
    """The slow-down that a workload built on tests/workloads/slices.h sees for itself.

    It includes the kernel's cost of calling a probe, and the tool's own CPU time is added.
    """

    def __init__(self, workload: str, *args: object, seconds: float = 0.2) -> None:
        self._process = Process(WORKLOADS / workload, *args, cpus=WORKLOAD_CPUS, talk=True)
        self._process.read_line()
        self._seconds, self._untraced_ns = seconds, 0.0
        self.pid = self._process.pid
        # One scale turns all ratios into time, so that later swings in speed drop out.
        self._reference_ns = self._ask(0.5)["reference_ns"]

    def _ask(self, seconds: float) -> dict[str, float]:
        answer: dict[str, float] = json.loads(self._process.ask(seconds))
        return answer

    def warm_up(self, seconds: float) -> None:
        self._ask(seconds)

    def untraced_ns(self) -> float:
        self._untraced_ns = self._ask(self._seconds)["ratio"] * self._reference_ns
        return self._untraced_ns

    def added_ns(self, tool: Process) -> float:
        cpu_ns = tool.cpu_ns()
        answer = self._ask(self._seconds)
        own_ns = (tool.cpu_ns() - cpu_ns) / answer["operations"]
        return answer["ratio"] * self._reference_ns - self._untraced_ns + own_ns


class Work(NamedTuple):
    operations: int
    cpu_ns: int  # what the workload spent on them


@contextlib.contextmanager
def bpf_statistics() -> Iterator[None]:
    """Unlike the sysctl, this ends with the descriptor, however the benchmark ends."""
    descriptor: int = ctypes.CDLL("libbpf.so.1").bpf_enable_stats(BPF_STATS_RUN_TIME)
    if descriptor < 0:
        raise BenchError(f"cannot enable BPF statistics: {os.strerror(-descriptor)}")
    try:
        yield
    finally:
        os.close(descriptor)


class RunTime:
    """The run time of a tool's BPF programs, plus its own CPU time, while work() runs.

    For costs too small to show in throughput. The kernel's two clock reads around each
    program are partly counted, and the cost of reaching the program is not.
    """

    def __init__(self, work: Callable[[], Work]) -> None:
        self._work = work

    def warm_up(self, seconds: float) -> None:
        self._work()

    def untraced_ns(self) -> float:
        work = self._work()
        return work.cpu_ns / work.operations

    def added_ns(self, tool: Process) -> float:
        with bpf_statistics():
            before = tool.bpf_run_ns() + tool.cpu_ns()
            operations = self._work().operations
            return (tool.bpf_run_ns() + tool.cpu_ns() - before) / operations
