# SPDX-License-Identifier: MIT
"""What following requests costs. asp follows in bursts, so each figure is of one long run."""
import json
import resource
import socket
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable

from rig import ASP, WORKLOAD_CPUS, WORKLOADS, Bench, Process, Redis, Work
from rig.methods import bpf_statistics
from rig.tool import says_tracing

SECONDS = 20
PORT = 8000
CONNECTIONS = 10_000
MB = 1 << 20


def cost_share(pid: int, work: Callable[[], Work], *options: object) -> tuple[float, float]:
    """The percentage that a default recording adds to the server's CPU time, and that followed."""
    with tempfile.TemporaryDirectory() as folder:
        tool = Process(ASP, "record", "-p", pid, "-o", f"{folder}/run.asp", *options)
        tool.wait_until(lambda: says_tracing(tool))
        work()
        with bpf_statistics():
            before = tool.bpf_run_ns() + tool.cpu_ns()
            end, served_ns = time.monotonic() + SECONDS, 0
            while time.monotonic() < end:
                served_ns += work().cpu_ns
            added_ns = tool.bpf_run_ns() + tool.cpu_ns() - before
        tool.stop()
        report = Process(ASP, "report", f"{folder}/run.asp", "--format", "json")
        report.wait()
    followed = [row["share"] for line in report.stdout().splitlines()
                for row in json.loads(line)["tables"].get("followed", [])]
    return 100 * added_ns / served_ns, 100 * sum(followed)


def measure_cost(bench: Bench, title: str, pid: int, work: Callable[[], Work], most: float) -> None:
    bench.section(f"why, in the default set: {title}")
    without, _ = cost_share(pid, work, "--skip", "why")
    whole, followed = cost_share(pid, work)
    print(f"  {'the other collectors alone':<42}{without:>8.3g} %")
    bench.target("added to a request's CPU time", whole, most, "%")
    print(f"  {'time for which requests were followed':<42}{followed:>8.3g} %")


def measure_short_requests(bench: Bench) -> None:
    server = Process(sys.executable, WORKLOADS / "slow_web.py", "one", PORT, cpus=WORKLOAD_CPUS)
    server.wait_until(lambda: "ready" in server.stdout())
    client = socket.create_connection(("127.0.0.1", PORT))

    def work() -> Work:
        before = server.cpu_ns()
        for _ in range(1000):
            client.sendall(b"GET /burn/1 HTTP/1.1\r\n\r\n")
            client.recv(4096)
        return Work(1000, server.cpu_ns() - before)

    measure_cost(bench, "a Python server's requests of 1 ms", server.pid, work, 1.5)


def measure_many_connections(bench: Bench, redis: Redis, *options: object) -> None:
    bench.section(f"asp {' '.join(map(str, options))}: {CONNECTIONS:,} connections to redis")
    tool = Process(ASP, *options, "-p", redis.pid, "--format", "json", "--duration", "10m")
    tool.wait_until(lambda: says_tracing(tool))
    load = Process("redis-benchmark", "-h", "127.0.0.1", "--csv", "-t", "set", "-n", 1_000_000,
                   "-c", CONNECTIONS - 100)
    load.wait()
    bench.target("memory, with BPF maps", (tool.peak_resident_bytes() + tool.map_bytes()) / MB, 256,
                 "MB")
    tool.stop()
    report = json.loads(tool.stdout())
    rate = float(load.stdout().splitlines()[-1].split(",")[1].strip('"'))
    seen = sum(row["requests_per_second"] for row in report["tables"]["services"])
    print(f"  requests a second: {rate:.0f}; asp saw {seen:.0f}, and lost "
          f"{ {cause: count for cause, count in report['lost'].items() if count} }")


def run(bench: Bench, *parts: str) -> None:
    most_files = int(Path("/proc/sys/fs/nr_open").read_text())
    _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(limit, most_files),) * 2)
    redis = Redis(requests=100_000)
    if not parts or "cost" in parts:
        measure_short_requests(bench)
        measure_cost(bench, "a saturated redis", redis.pid, redis.work, 5)
    if not parts or "scale" in parts:
        measure_many_connections(bench, redis, "triage")
        measure_many_connections(bench, redis, "why", "--exact")
