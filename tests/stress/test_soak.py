# SPDX-License-Identifier: MIT
"""asp-export and the flight recorder, side by side while much comes and goes."""
import os
import signal
import statistics
import time
from typing import NamedTuple

import pytest
from exposition import Metrics
from footprint import descriptors, map_bytes, status_bytes
from harness import Cgroup, asp, defer, start_asp, wait_until, workload
from harness.disturbance import ticks_of_processes
from node_files import Node
from services import RUNTIMES, Service
from subjects import MB, MEMORY_LIMIT

ROUND_SECONDS = 1
EXECS, CGROUPS, REQUESTS = 30, 10, 5  # in a round; the last for each service
RESTART_ROUNDS = 5
STALL_ROUNDS, STALL_MS = 45, 500
MAX_DISK = 2 * MB
MAX_CPUS = 0.25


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


def cpu_seconds_of_all():
    """Of the tests' PID namespace. Those that have ended count in their parents."""
    return sum(map(sum, ticks_of_processes())) / os.sysconf("SC_CLK_TCK")


class Services:
    """Of each runtime, one that stays and one that is replaced again and again."""

    def __init__(self, node):
        self.node, self.started, self.requests = node, 0, 0
        self.steady, self.passing = ({name: Service(node, name) for name in RUNTIMES}
                                     for _ in range(2))
        defer(lambda: [service.close() for service in self.all()])

    def all(self):
        return [*self.steady.values(), *self.passing.values()]

    def play(self, round):
        if round % RESTART_ROUNDS == 0:
            runtime = list(RUNTIMES)[self.started % len(RUNTIMES)]
            self.passing.pop(runtime).close()
            self.passing[runtime] = Service(self.node, runtime)
            self.started += 1
        for service in self.all() * REQUESTS:
            service.get(2)
            self.requests += 1
        if round % STALL_ROUNDS == STALL_ROUNDS // 2:
            list(self.steady.values())[round // STALL_ROUNDS % len(RUNTIMES)].get(STALL_MS)


def explains_a_stall(recorder, service):
    """Whether a save has it with its code and its container."""
    service.get(STALL_MS)
    recorder.send_signal(signal.SIGUSR1)
    while not (line := recorder.expect("asp-record: saved ", stderr=True)).endswith("SIGUSR1"):
        pass
    findings = asp("report", line.split()[2][:-1], "--format", "json").rows("findings")
    return any(row["service"] and row["container_name"] == service.name
               and "order_" in (row["path"] or "") for row in findings)


@pytest.mark.timeout(0)
def test_soak(request, say, tmp_path):
    seconds = request.config.option.minutes * 60
    # What they hold must have turned over several times before it can be judged.
    memory = f"{min(max(seconds / 20, 10), 60):.0f}s"
    node, metrics = Node(), tmp_path / "asp.prom"
    tracers = {
        "export": start_asp("export", "--all", "--expire", memory, "-o", metrics),
        "record": start_asp("record", "--keep", memory, "--save-on", "slow-requests",
                            "--max-disk", MAX_DISK, "-o", tmp_path, under=node.under),
    }
    execs = workload("stress_load", "execs", EXECS, ROUND_SECONDS)
    cgroups = workload("cgroup_churn", Cgroup().path)
    services = Services(node)
    samples = {name: [] for name in tracers}
    rounds, began, spent = 0, time.monotonic(), cpu_seconds_of_all()
    while time.monotonic() < began + seconds:
        execs.send()
        cgroups.send(CGROUPS)
        services.play(rounds)
        time.sleep(max(0, began + (rounds + 1) * ROUND_SECONDS - time.monotonic()))
        execs.expect("done")
        cgroups.expect("done")
        for name, tracer in tracers.items():
            samples[name].append(sample(tracer))
        rounds += 1
    cpus = (cpu_seconds_of_all() - spent) / (time.monotonic() - began)

    last = Metrics(metrics.read_text())
    assert all(up for _, up in last.select("asp_export_collector_up"))
    assert last.total("asp_syscalls_total", syscall="getppid") > 0.8 * rounds * EXECS
    say(f"{rounds * EXECS} execs, {rounds * CGROUPS} cgroups, {services.requests} connections"
        f" and {services.started} runtimes, in {cpus:.0%} of a CPU")
    quarter = rounds // 4
    pairs = [(median(series[quarter:2 * quarter]), median(series[-quarter:]))
             for series in samples.values()]
    for name, (early, late) in zip(tracers, pairs):
        say(f"{name}: {early} in the second quarter, {late} in the last")
        tenths = (samples[name][rounds * n // 10:rounds * (n + 1) // 10] for n in range(10))
        say(f"{name}: resident by tenths: "
            + " ".join(f"{median(tenth).resident / MB:.1f}" for tenth in tenths))
    for service in services.steady.values():
        wait_until(lambda: explains_a_stall(tracers["record"], service), service.name)
    for tracer, (early, late) in zip(tracers.values(), pairs):
        assert late.resident < 1.02 * early.resident + MB and late.maps < early.maps + MB
        assert late.fds <= early.fds + 4
        assert status_bytes(tracer.pid, "VmHWM") + late.maps < MEMORY_LIMIT
        tracer.stop()

    saves = list(tmp_path.glob("*.asp"))
    size, log = sum(map(os.path.getsize, saves)), tracers["record"].err.text()
    say(f"{log.count('asp-record: saved ')} saves, of which {len(saves)} are left"
        f" in {size / MB:.1f} MB")
    assert size <= MAX_DISK and "asp-record: without " not in log
    assert log.count(", for request-") >= rounds // (3 * STALL_ROUNDS)
    assert cpus < MAX_CPUS
