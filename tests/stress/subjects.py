# SPDX-License-Identifier: MIT
"""The commands under test, and what they consume."""
import contextlib
import json
import os
import signal
import time

import totals
from footprint import (MEMORY_BASE, MEMORY_PER_CPU, commands, cpu_seconds, map_bytes,
                       resident_in_maps, status_bytes)
from harness import ASP, Process, asp, temporary_directory, wait_until

MB = 1 << 20
MEMORY_LIMIT = MEMORY_BASE + os.cpu_count() * MEMORY_PER_CPU
CPU_BUDGET = 0.05

# Every other command traces. One that is new fails, until totals.py knows what to expect of it.
TRACERS = [name for name in commands() if name not in ("doctor", "report", "wss")]

# The finest rows that each offers. A name with a + is a further way to run the command.
OPTIONS = {
    "biolat": "--by pid",
    "export": "--all --leave-file",
    "offcpu": "--by tid",
    "offcpu+exact": "--exact",
    "profile+exact": "--exact -F 9973 -e cpu-clock",
    "record+all": "--all",
    "record+exact": "--exact",
    "runqlat": "--by tid",
    "syscalls+exact": "--by pid",
    "tcpretrans": "-c",
    "tcpretrans+events": "",
    "why+exact": "--exact",
}


def command_of(case):
    return case.partition("+")[0]


class Watched:
    """A run of asp, whose peak memory is known even after it has ended."""

    def __init__(self, *args, **options):
        self.began = time.monotonic()
        self.process = Process(ASP, *args, **options)
        self.resident = self.maps = self.mapped = 0

    def measure(self):
        with contextlib.suppress(IndexError, OSError):
            self.mapped = resident_in_maps(self.process.pid)
            self.resident = status_bytes(self.process.pid, "VmHWM") - self.mapped
            self.maps = max(self.maps, map_bytes(self.process.pid))

    def wait(self):
        while self.process.popen.poll() is None:
            with contextlib.suppress(IndexError, OSError):
                self.resident = status_bytes(self.process.pid, "VmHWM") - self.mapped
            time.sleep(0.005)
        return self.process.wait()

    def memory(self):
        return f"{self.resident / MB:4.0f} +{self.maps / MB:3.0f} MB"

    def check_memory(self):
        assert 0 < self.resident + self.maps < MEMORY_LIMIT


class Tracer(Watched):
    """Traces the load's cgroup, to a file unless it is given a pipe."""

    def __init__(self, case, load, *args, **options):
        self.command = command_of(case)
        ending = {"record": "asp", "export": "prom"}.get(self.command, "json")
        self.path = options.pop("folder", temporary_directory()) / f"{load.name}-{case}.{ending}"
        output = ["-o", self.path]
        if "stdout" in options and ending != "prom":
            output = ["-o", "-"] + ["--format", "json"] * (ending == "json")
        super().__init__(self.command, "--cgroup", load.cgroup.path, "--duration", "10m", *output,
                         *OPTIONS.get(case, "").split(), *args, **options)
        self.process.expect("Tracing", stderr=True)
        self.start_seconds = time.monotonic() - self.began
        self.start_of_load()

    def settle(self):
        """Waits out the first interval, whose one-off work the budget does not cover."""
        time.sleep(max(0, self.began + self.start_seconds + 1.2 - time.monotonic()))
        wait_until(self._is_idle, "the first interval to end")

    def _is_idle(self):
        before = cpu_seconds(self.process)
        time.sleep(0.1)
        return cpu_seconds(self.process) - before < 0.005

    def start_of_load(self):
        self._since = time.monotonic(), cpu_seconds(self.process)

    def end_of_load(self):
        self.measure()
        began, spent = self._since
        self.cpu_share = (cpu_seconds(self.process) - spent) / (time.monotonic() - began)

    def stop(self):
        began = time.monotonic()
        self.process.send_signal(signal.SIGINT)
        self.stderr = self.wait().stderr
        self.report_seconds = time.monotonic() - began

    def lines(self):
        if self.command == "record":
            whole = asp("report", self.path, "--format", "json").reports()
            # Merged, a row of short-lived processes has only the most threads of any one interval.
            apart = asp("report", self.path, "--format", "json", "--only", "tsa",
                        "--interval", "10ms").reports()
            return [line for line in whole if line["command"] != "tsa"] \
                + [line for line in apart if line["command"] == "tsa"]
        return [json.loads(line) for line in self.path.read_text().splitlines()]

    def totals(self, truth):
        if self.command == "export":
            return totals.of_metrics(self.path.read_text(), truth)
        # In a recording, pmu counts the whole machine.
        return totals.of_json(self.lines(), truth, without=["pmu"] * (self.command == "record"))
