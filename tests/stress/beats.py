# SPDX-License-Identifier: MIT
"""The kernel's own count of the samples that it took of a cgroup.

CPU time cannot stand in for that on a load of very short runs: see docs/internals/methods.md.
"""
import re
from pathlib import Path

from harness import Process

WITH_TRACEFS = ["unshare", "--mount", "sh", "-c",
                'mountpoint -q $0 || mount -t tracefs none $0 && exec "$@"', "/sys/kernel/tracing"]


class Beats:
    """How often any profiler's timer interrupts the cgroup, so only one may be running."""

    def __init__(self, cgroup):
        symbols = Path("/proc/kallsyms").read_text()
        (handler,) = re.findall(r"^(\w+) t perf_swevent_hrtimer$", symbols, re.MULTILINE)
        self.perf = Process("perf", "stat", "-x,", "-a", "-e", "timer:hrtimer_expire_entry",
                            "--filter", f"function == 0x{handler}", "-G", cgroup.name,
                            "--", "sh", "-c", "echo counting; cat", under=WITH_TRACEFS)
        self.perf.expect("counting")

    def stop(self):
        return int(self.perf.wait().stderr.split(",")[0])
