# SPDX-License-Identifier: MIT
from rig import ASP, Bench, Slices, asp, empty_probe, peer


def run(bench: Bench, part: str = "floor") -> None:
    """files:peer needs kprobes, which the guest named peers has."""
    load = Slices("bench_syscall", ASP)
    other = (peer("filetop", "-p", load.pid, "-C", 3600) if part == "peer" else
             empty_probe("sys_enter", "sys_exit"))
    theirs, ours, _ = bench.compare(
        "files: a one-byte read from the page cache", load, other, asp("files", "-p", load.pid),
        asp("files", "-p", load.pid, "--exact", label="asp-files --exact"),
        repeat=1 if part == "peer" else 3)
    if part == "peer":
        bench.target_ratio(ours, theirs, 1)
    else:
        bench.target("asp's cost over the empty probes'", ours.over(theirs), 1.5)
        bench.target_footprint(ours)
