# SPDX-License-Identifier: MIT
"""The loads, and what they and the kernel counted."""
import collections
from pathlib import Path
from typing import NamedTuple

from disks import loop_disk
from harness import Cgroup, stolen_ns, wait_until, workload


class Size(NamedTuple):
    steps: int
    seconds: float


LOADS = {
    "threads": Size(20_000, 21),  # one default interval of a recording, with that many
    "execs": Size(10_000, 10),
    "stacks": Size(50_000, 10),
    "connections": Size(10_000, 10),
}


def tcp_counters():
    counters = collections.Counter()
    for file in "snmp", "netstat":
        lines = [line.split() for line in Path("/proc/net", file).read_text().splitlines()]
        for names, values in zip(lines[::2], lines[1::2]):
            if names[0].startswith("Tcp"):
                counters.update(dict(zip(names[1:], map(int, values[1:]))))
    return counters


class Load:
    """stress_load, idle until it is played, with a cgroup and a disk to itself."""

    def __init__(self, name, scale, seconds=None):
        self.name, self.steps = name, round(LOADS[name].steps * scale)
        self.cgroup, self.disk = Cgroup(None), loop_disk()
        self.process = workload("stress_load", name, self.steps, seconds or LOADS[name].seconds,
                                self.disk.path, cgroup=self.cgroup)
        self.residents = 1 + (self.steps if name == "threads" else 0)
        self._last = self._counters("ready")

    def _counters(self, word):
        # On a busy machine a load takes many times its share of seconds.
        line = wait_until(lambda: self.process.out.next_line(word), f"{word!r}", seconds=240)
        fields = (field.split("=") for field in line.split()[1:])
        tcp = tcp_counters()
        return {**{name: int(value) for name, value in fields},
                "cpu_ns": self.cgroup.stat()["usage_usec"] * 1000,
                "stolen_ns": stolen_ns(),
                "reads": self.disk.stat()["reads"],
                "connections": tcp["PassiveOpens"],
                "retransmits": tcp["RetransSegs"] - tcp["TCPRetransFail"]}

    def start(self):
        self.process.send()

    def finish(self):
        """Returns what has been counted since start()."""
        before, self._last = self._last, self._counters("done")
        children = {"execs": self.steps, "connections": 1}.get(self.name, 0)
        return {**{name: value - before[name] for name, value in self._last.items()},
                "steps": self.steps, "residents": self.residents, "disk": self.disk.name,
                "tasks": self.residents + children}
