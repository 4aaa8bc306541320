# SPDX-License-Identifier: MIT
import os
import re
import signal
import time
from pathlib import Path

from rig import TOOL_CPUS, WORKLOAD_CPUS, Bench, Process, RunTime, Work, asp, empty_probe, peer

GROUPS, THREADS_PER_GROUP = 5, 40


class Messaging:
    """One process of perf's benchmark, on every CPU, which runs only while it is measured."""

    def __init__(self) -> None:
        self._process = Process("perf", "bench", "sched", "messaging", "--thread",
                                "--group", GROUPS, "--nr_loops", 1 << 26,
                                cpus=TOOL_CPUS | WORKLOAD_CPUS)
        self.pid = self._process.pid
        tasks = f"/proc/{self.pid}/task"
        self._process.wait_until(lambda: len(os.listdir(tasks)) > GROUPS * THREADS_PER_GROUP)
        os.kill(self.pid, signal.SIGSTOP)

    def _messages(self) -> int:
        return int(re.findall(r"syscw: (\d+)", Path(f"/proc/{self.pid}/io").read_text())[0])

    def work(self) -> Work:
        messages, cpu_ns = self._messages(), self._process.cpu_ns()
        os.kill(self.pid, signal.SIGCONT)
        time.sleep(0.5)
        os.kill(self.pid, signal.SIGSTOP)
        return Work(self._messages() - messages, self._process.cpu_ns() - cpu_ns)


def run(bench: Bench) -> None:
    load = Messaging()
    _, runqlat, their_runqlat, offcpu, their_offcpu = bench.compare(
        f"messaging: a message among {GROUPS * THREADS_PER_GROUP} threads",
        RunTime(load.work), empty_probe("sched_switch"),
        asp("runqlat", "-p", load.pid), peer("runqlat", "-p", load.pid),
        asp("offcpu", "-p", load.pid), peer("offcputime", "-p", load.pid), warm_up=0.5)
    bench.target("asp-runqlat over runqlat", runqlat.over(their_runqlat), 0.25)
    bench.target("asp-offcpu over offcputime", offcpu.over(their_offcpu), 0.3)
