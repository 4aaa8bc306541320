# SPDX-License-Identifier: MIT
"""What the stacks of new memory cost, and how close asp-wss comes to a known working set."""
import json
import os

from rig import WORKLOAD_CPUS, WORKLOADS, Bench, Process, Slices, asp, empty_probe

MIB = 1 << 20
RESIDENT_MIB = 1000
ROW = "  {:<38}{:>10}{:>10}"
# The kind of memory, how many MiB of it are touched, and the KiB from one touch to the next.
CASES = [("anon", 100, 4), ("anon", 16, 4), ("anon", 4, 4), ("anon", 1, 4),
         ("huge", 100, 4), ("huge", 100, 2048)]


def measured_mib(kind: str, touched_mib: int, stride_kib: int) -> list[float]:
    """In 0.1 s and in 1 s. A loop with a CPU to itself keeps most in the TLB."""
    load = Process(WORKLOADS / "working_set", kind, RESIDENT_MIB, touched_mib, stride_kib,
                   cpus=WORKLOAD_CPUS, talk=True)
    load.read_line()
    load.ask("spin")
    tool = Process(*asp("wss", "-p", load.pid, "--duration", 1, "--format", "json").argv)
    tool.wait()
    rows = json.loads(tool.stdout())["tables"]["windows"]
    tool.close()
    load.close()
    return [row["anon_bytes"] / MIB for row in (rows[0], rows[-1])]


def run(bench: Bench) -> None:
    load = Slices("bench_fault")
    bench.compare("growth, of the default set: a page fault", load, empty_probe("rss_stat"),
                  asp("record", "--only", "growth", "-p", load.pid, "-o", os.devnull,
                      label="growth"), warm_up=0.5)

    bench.section(f"wss: MiB found in a loop, of {RESIDENT_MIB} MiB resident")
    print(ROW.format("", "first", "in 1 s"))
    results = [measured_mib(*case) for case in CASES]
    for (kind, touched_mib, stride_kib), found in zip(CASES, results):
        print(ROW.format(f"{kind}: {touched_mib} MiB, every {stride_kib} KiB",
                         *(f"{mib:.1f}" for mib in found)))
    bench.target("error for 100 MiB", abs(results[0][-1] - 100), 5, "%")
