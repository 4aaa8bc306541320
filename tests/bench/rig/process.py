# SPDX-License-Identifier: MIT
"""Processes that a benchmark starts, and what they consume."""
import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable

BUILD = Path(os.environ["ASP_BUILD"])
ASP = BUILD / "bin/asp"
WORKLOADS = BUILD / "tests/workloads"

# The workload has the last CPU to itself.
WORKLOAD_CPUS = {max(os.sched_getaffinity(0))}
TOOL_CPUS = os.sched_getaffinity(0) - WORKLOAD_CPUS or WORKLOAD_CPUS

PATIENCE_SECONDS = 120

_running: list["Process"] = []


class BenchError(Exception):
    pass


def cpu_ns_of(pid: int) -> int:
    """From the clock that clock_getcpuclockid(3) names."""
    return time.clock_gettime_ns(~pid << 3 | 2)


def family_of(pid: int) -> list[int]:
    """A process and its descendants."""
    found = [pid]
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for child in children.read_text().split():
                found += family_of(int(child))
    return found


def asp_processes(pid: int) -> list[int]:
    """Those that run any build of asp, among a process and its descendants."""
    found = []
    for member in family_of(pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if Path(os.readlink(f"/proc/{member}/exe")).name == ASP.name:
                found.append(member)
    return found


class Process:
    """Killed, at the latest, when its benchmark ends. With talk=True it has pipes for ask()."""

    def __init__(self, *argv: object, cpus: set[int] = TOOL_CPUS, talk: bool = False) -> None:
        self.name = Path(str(argv[0])).name
        self._stdout, self._stderr = tempfile.TemporaryFile(), tempfile.TemporaryFile()
        try:
            self._popen = subprocess.Popen(
                [str(word) for word in argv], bufsize=0, start_new_session=True,
                stdin=subprocess.PIPE if talk else subprocess.DEVNULL,
                stdout=subprocess.PIPE if talk else self._stdout, stderr=self._stderr,
                preexec_fn=lambda: os.sched_setaffinity(0, cpus))
        except FileNotFoundError:
            raise BenchError(f"no {argv[0]}; run `scripts/install-packages bench`") from None
        self.pid = self._popen.pid
        _running.append(self)

    def stdout(self) -> str:
        return Path(f"/dev/fd/{self._stdout.fileno()}").read_text(errors="replace")

    def stderr(self) -> str:
        return Path(f"/dev/fd/{self._stderr.fileno()}").read_text(errors="replace")

    def read_line(self) -> str:
        assert self._popen.stdout
        if not (line := self._popen.stdout.readline()):
            raise BenchError(f"{self.name} ended: {self.stderr()}")
        return line.decode()

    def tell(self, line: object) -> None:
        assert self._popen.stdin
        self._popen.stdin.write(f"{line}\n".encode())

    def ask(self, question: object) -> str:
        self.tell(question)
        return self.read_line()

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if self._popen.poll() is not None or time.monotonic() > deadline:
                raise BenchError(f"{self.name} did not get ready: {self.stderr()}")
            time.sleep(0.005)

    def wait(self) -> None:
        if self._popen.wait():
            raise BenchError(f"{self.name} failed: {self.stderr()}")

    def stop(self) -> None:
        self._popen.send_signal(signal.SIGINT)
        self.wait()

    def close(self) -> None:
        if self._popen.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
        self._popen.communicate()
        self._stdout.close()
        self._stderr.close()
        _running.remove(self)

    def cpu_ns(self) -> int:
        """Of all its threads. That of asp includes its helpers'."""
        return sum(map(cpu_ns_of, asp_processes(self.pid) if self.name == ASP.name else [self.pid]))

    def peak_resident_bytes(self) -> int:
        """That of asp includes its helper's."""
        pids = asp_processes(self.pid) if self.name == ASP.name else [self.pid]
        status = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
        return sum(map(int, re.findall(r"VmHWM:\s*(\d+)", status))) * 1024

    def bpf_objects(self, kind: str) -> list[dict[str, str]]:
        """What the kernel says of each "prog", "map" or "link" that the process holds."""
        objects = {}
        for path in Path(f"/proc/{self.pid}/fdinfo").iterdir():
            with contextlib.suppress(FileNotFoundError):
                fields = dict(re.findall(r"(\w+):\s*(.*)", path.read_text()))
                if f"{kind}_type" in fields:
                    objects[fields[f"{kind}_id"]] = fields
        return list(objects.values())

    def bpf_run_ns(self) -> int:
        return sum(int(program["run_time_ns"]) for program in self.bpf_objects("prog"))

    def map_bytes(self) -> int:
        return sum(int(bpf_map["memlock"]) for bpf_map in self.bpf_objects("map"))


def close_all() -> None:
    while _running:
        _running[-1].close()
