# SPDX-License-Identifier: MIT
"""A cgroup that holds a service, however many processes that starts."""
import contextlib
import os
import time
from pathlib import Path
from typing import Iterator

from .process import WORKLOAD_CPUS, BenchError, Process


class Cgroup:
    def __init__(self, path: Path) -> None:
        self.path = path

    def start(self, *argv: object, cpus: set[int] = WORKLOAD_CPUS, talk: bool = False) -> Process:
        return Process("sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', self.path, *argv,
                       cpus=cpus, talk=talk)

    def cpu_ns(self) -> int:
        return int((self.path / "cpu.stat").read_text().split()[1]) * 1000


@contextlib.contextmanager
def cgroup() -> Iterator[Cgroup]:
    """Its processes end with it."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [mount[1] for mount in mounts if mount[2] == "cgroup2"]
    if not roots:
        raise BenchError("cgroup v2 is not mounted")
    path = Path(roots[0], f"asp-bench-{os.getpid()}")
    path.mkdir()
    try:
        yield Cgroup(path)
    finally:
        (path / "cgroup.kill").write_text("1")
        while "populated 1" in (path / "cgroup.events").read_text():
            time.sleep(0.01)
        path.rmdir()
