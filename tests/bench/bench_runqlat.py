# SPDX-License-Identifier: MIT
from rig import Bench, Slices, asp, empty_probe, peer


def run(bench: Bench) -> None:
    load = Slices("bench_switch", seconds=0.1)
    _, ours, theirs = bench.compare(
        "runqlat: a context switch of a pipe ping-pong", load,
        empty_probe("sched_switch"),
        asp("runqlat", "-p", load.pid),
        peer("runqlat", "-p", load.pid), repeat=5)
    bench.target_ratio(ours, theirs, 1 / 5)
    bench.target_footprint(ours)
