# SPDX-License-Identifier: MIT
"""asp-export and the flight recorder, side by side while processes and cgroups come and go."""
import os
import signal
import statistics
import time
from typing import NamedTuple

import pytest
from exposition import Metrics
from footprint import descriptors, map_bytes, status_bytes
from harness import Cgroup, asp, start_asp, workload
from subjects import MB, MEMORY_LIMIT

ROUND_SECONDS = 1
EXECS, CGROUPS = 100, 20  # in a round
SAVE_ROUNDS = 30


class Sample(NamedTuple):
    resident: float
    maps: float
    fds: float

    def __str__(self):
        return f"{self.resident / MB:.1f} + {self.maps / MB:.1f} MB and {self.fds:.0f} descriptors"


def sample(process):
    return Sample(status_bytes(process.pid, "VmRSS"), map_bytes(process.pid), descriptors(process))


def median(samples):
    return Sample(*map(statistics.median, zip(*samples)))


@pytest.mark.timeout(0)
def test_soak(request, say, tmp_path):
    seconds = request.config.option.minutes * 60
    # What they hold must have turned over several times before it can be judged.
    memory = f"{max(seconds / 20, 5):.0f}s"
    metrics = tmp_path / "asp.prom"
    tracers = {
        "export": start_asp("export", "--all", "--expire", memory, "-o", metrics),
        "record": start_asp("record", "--keep", memory, "-o", tmp_path),
    }
    execs = workload("stress_load", "execs", EXECS, ROUND_SECONDS)
    cgroups = workload("cgroup_churn", Cgroup().path)
    samples = {name: [] for name in tracers}
    rounds, end = 0, time.monotonic() + seconds
    while time.monotonic() < end:
        execs.send()
        cgroups.send(CGROUPS)
        execs.expect("done")
        cgroups.expect("done")
        for name, tracer in tracers.items():
            samples[name].append(sample(tracer))
        rounds += 1
        if rounds % SAVE_ROUNDS == 0:
            tracers["record"].send_signal(signal.SIGUSR1)
            saved = tracers["record"].expect("asp-record: saved ", stderr=True).split()[2][:-1]
            assert asp("report", saved, "--only", "tsa", "--format", "json").rows("threads")
            os.unlink(saved)

    last = Metrics(metrics.read_text())
    assert all(up for _, up in last.select("asp_export_collector_up"))
    assert last.total("asp_syscalls_total", syscall="getppid") > 0.8 * rounds * EXECS
    say(f"{rounds * EXECS} execs and {rounds * CGROUPS} cgroups")
    quarter = rounds // 4
    pairs = [(median(series[quarter:2 * quarter]), median(series[-quarter:]))
             for series in samples.values()]
    for name, (early, late) in zip(tracers, pairs):
        say(f"{name}: {early} in the second quarter, {late} in the last")
    for tracer, (early, late) in zip(tracers.values(), pairs):
        assert late.resident < 1.02 * early.resident + MB and late.maps < early.maps + MB
        assert late.fds <= early.fds + 4
        assert status_bytes(tracer.pid, "VmHWM") + late.maps < MEMORY_LIMIT
        tracer.stop()
