# SPDX-License-Identifier: MIT
from rig import Bench, Process, Slices, asp, empty_probe, peer
from rig.bench import measure


def count_instructions(bench: Bench) -> None:
    """For a guest whose clock counts an instruction as a nanosecond, so one round is enough."""
    bench.section("offcpu: the instructions in a context switch of a pipe ping-pong")
    load = Slices("bench_switch", seconds=0.3)
    untraced = load.untraced_ns()
    tools = asp("offcpu", "-p", load.pid), peer("offcputime", "-p", load.pid)
    ours, theirs = (measure(load, tool._replace(reports=False), untraced, warm_up)
                    for tool, warm_up in zip(tools, (0.5, 0)))
    print(f"  untraced {untraced:.0f}, asp-offcpu {ours.added_ns:+.0f}, "
          f"offcputime {theirs.added_ns:+.0f}")
    bench.target_ratio(ours, theirs, 1 / 5)


def run(bench: Bench, part: str = "time") -> None:
    if part == "instructions":
        return count_instructions(bench)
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
