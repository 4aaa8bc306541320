# SPDX-License-Identifier: MIT
"""Windows are rare stalls, which a median hides, so this compares whole seconds of work."""
import json
import statistics
import subprocess
import sys
import time
from typing import Any

from rig import ASP, WORKLOAD_CPUS, WORKLOADS, Bench, Process, Redis, Tool, asp, peer
from rig.process import BenchError

MB = 1_000_000
SECONDS = 2


def start_load() -> Process:
    load = Process(WORKLOADS / "heap_user", cpus=WORKLOAD_CPUS, talk=True)
    load.read_line()
    return load


def start(tool: Tool) -> Process:
    process = Process(*tool.argv)
    process.wait_until(lambda: tool.ready(process))
    return process


def work(load: Process, seconds: float) -> tuple[float, float]:
    """Allocations a second, and their time over that of the computing between them."""
    _, count, wall_ns, computing_ns = load.ask(f"work {seconds * 1000:.0f}").split()
    return int(count) / int(wall_ns) * 1e9, int(wall_ns) / int(computing_ns)


def slowdown(load: Process, tool: Tool, seconds: float) -> float:
    _, untraced = work(load, 0.3)
    process = start(tool)
    _, traced = work(load, seconds)
    process.close()
    return traced / untraced - 1


def report(pid: int, seconds: float, *args: str) -> Any:
    process = Process(ASP, "alloc", "-p", pid, "--format", "json", *args, seconds)
    process.wait()
    return json.loads(process.stdout())["tables"]


def measure_slowdown(bench: Bench) -> None:
    load = start_load()
    bench.section(f"alloc: a program that makes {work(load, 0.3)[0]:,.0f} allocations a second")
    ours = statistics.median(slowdown(load, asp("alloc", "-p", load.pid, "--leaks"), SECONDS)
                             for _ in range(bench.rounds))
    bench.target("slow-down", 100 * ours, 5, "%")
    try:
        memleak = peer("memleak-bpfcc", "-p", load.pid, 3600)
        theirs = slowdown(load, memleak._replace(ready=memleak_is_ready), 1)
        print(f"  {'under memleak':<42}{100 * theirs:>8.0f} %")
        bench.target("asp's slow-down over memleak's", ours / theirs, 1 / 20)
    except BenchError as error:
        print(f"  memleak cannot run here: {str(error).strip().splitlines()[-1]}")
    load.close()


def memleak_is_ready(process: Process) -> bool:
    cpu_ns = process.cpu_ns()
    time.sleep(0.3)
    return len(process.bpf_objects("prog")) > 10 and process.cpu_ns() == cpu_ns


def measure_estimates(bench: Bench) -> None:
    bench.section("alloc: estimates, with the default budget")
    load = start_load()
    load.tell("shares")
    rates = {row["function"]: row["bytes_per_second"] for row in report(load.pid, 4)["callers"]}
    bench.target("furthest from 60/30/10", max(
        abs(100 * rates[f"take_{share}"] / sum(rates.values()) - share)
        for share in (60, 30, 10)), 5, "pts")
    load.close()

    load = start_load()
    load.tell("work 5000")
    (process,) = report(load.pid, 4)["processes"]
    _, count, wall_ns, _ = load.read_line().split()
    bench.target("error in calls a second",
                 100 * abs(process["calls_per_second"] * int(wall_ns) / 1e9 / int(count) - 1),
                 25, "%")
    load.close()


def judge_leak(bench: Bench, what: str, function: str, leaks: Any) -> None:
    found = leaks and (leaks[0]["verdict"], leaks[0]["function"]) == ("leak", function)
    bench.target(f"error in 1 MB/s, {what}",
                 100 * abs((leaks[0]["bytes_per_second"] if found else 0) / MB - 1), 25, "%")


def measure_leaks(bench: Bench) -> None:
    seconds = 2 * bench.rounds
    bench.section(f"alloc: leaks behind 100 times as much churn, after {seconds} s")
    load = start_load()
    load.ask("leak 50000")
    judge_leak(bench, "in C", "remember_session", report(load.pid, seconds, "--leaks")["leaks"])
    load.close()

    load = Process(sys.executable, WORKLOADS / "gallery.py", cpus=WORKLOAD_CPUS, talk=True)
    load.read_line()
    judge_leak(bench, "in a Python extension", "scale_image",
               report(load.pid, seconds, "--leaks")["leaks"])
    load.close()


def ask_redis(*words: str) -> str:
    return subprocess.check_output(["redis-cli", *words], text=True)


def measure_cache(bench: Bench) -> None:
    redis = Redis()
    ask_redis("config", "set", "maxmemory", "200mb", "maxmemory-policy", "allkeys-lru")
    client = Process("redis-benchmark", "-q", "-t", "set", "-r", 10**9, "-d", 2000, "-l")
    client.wait_until(lambda: "evicted_keys:0" not in ask_redis("info", "stats"))
    tables = report(redis.pid, bench.rounds, "--leaks")
    bench.section(f"alloc: redis with a full cache, making "
                  f"{tables['processes'][0]['calls_per_second']:,.0f} allocations a second")
    bench.target("leaks reported", len(tables["leaks"]), 0)


def run(bench: Bench) -> None:
    measure_slowdown(bench)
    measure_estimates(bench)
    measure_leaks(bench)
    measure_cache(bench)
