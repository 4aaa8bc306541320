# SPDX-License-Identifier: MIT
import time

from rig import ASP, WORKLOADS, Bench, Process
from rig.process import asp_processes, cpu_ns_of

# In a PID namespace, so that the number of processes is the one stated.
ISOLATED = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")
SCRIPT = '"$0" "$1" "$2" | { read -r ready; exec "$3" use --format json 1; }'


def cpu_share(processes: int, restless: int, seconds: int) -> float:
    """Of asp and of its helper, from the second report on."""
    run = Process(*ISOLATED, "sh", "-c", SCRIPT, WORKLOADS / "sleepers", processes, restless, ASP)
    run.wait_until(run.stdout)
    pids = asp_processes(run.pid)
    assert pids
    began, before = time.monotonic(), sum(map(cpu_ns_of, pids))
    time.sleep(seconds)
    spent_ns, elapsed = sum(map(cpu_ns_of, pids)) - before, time.monotonic() - began
    run.close()
    return spent_ns / 1e9 / elapsed


def run(bench: Bench) -> None:
    bench.section("use: its own CPU time, at one report a second")
    for processes, restless in (20, 5), (3000, 100):
        share = cpu_share(processes, restless, seconds=bench.rounds * 2)
        bench.target(f"{processes} processes, {restless} of them active", share * 100, 0.5, "%")
