# SPDX-License-Identifier: MIT
from rig import Bench, Process, Slices, asp, empty_probe, peer


def run(bench: Bench) -> None:
    load = Slices("bench_switch", seconds=0.5)
    # asp starts by sampling more, then settles within its CPU budget.
    _, ours, theirs = bench.compare(
        "offcpu: a context switch of a pipe ping-pong", load,
        empty_probe("sched_switch"),
        asp("offcpu", "-p", load.pid),
        peer("offcputime", "-p", load.pid),
        warm_up=0.5)
    bench.target_ratio(ours, theirs, 1 / 10)
    bench.target_footprint(ours)

    load = Slices("bench_switch", seconds=0.1)
    floor, ours = bench.compare(
        "offcpu: the same switch, while another process is traced", load,
        empty_probe("sched_switch"),
        asp("offcpu", "-p", Process("sleep", "infinity").pid), repeat=5)
    bench.target("asp's cost over the floor", ours.over(floor), 1.5)
