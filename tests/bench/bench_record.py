# SPDX-License-Identifier: MIT
import os
import tempfile

from rig import Bench, Process, Redis, RunTime, Slices, asp, empty_probe, peer

SIZE_SECONDS = 10


def megabytes_a_minute(redis: Redis, path: str) -> float:
    """Names are written once, at the start, so a short recording overstates it."""
    tool = asp("record", "-p", redis.pid, "--force", "-o", path, SIZE_SECONDS)
    recorder = Process(*tool.argv)
    recorder.wait_until(lambda: tool.ready(recorder))
    while "asp-report reads it" not in recorder.stderr():
        redis.work()
    recorder.close()
    return os.path.getsize(path) / (1 << 20) * 60 / SIZE_SECONDS


def run(bench: Bench) -> None:
    # Each measurement has to span an interval, whose end is where most of asp's own work is.
    load = Slices("bench_switch", seconds=1)
    _, ours, theirs = bench.compare(
        "record, the default set: a context switch of a pipe ping-pong", load,
        empty_probe("sched_switch"),
        asp("record", "-p", load.pid, "-o", os.devnull),
        peer("runqlat", "-p", load.pid), warm_up=0.5)
    bench.target_ratio(ours, theirs, 1)

    redis = Redis(requests=100_000)
    (ours,) = bench.compare("record, the default set: a redis request", RunTime(redis.work),
                            asp("record", "-p", redis.pid, "-o", os.devnull), warm_up=1)
    bench.target("added to a request's CPU time", ours.slowdown * 100, 3, "%")
    with tempfile.TemporaryDirectory() as folder:
        bench.target("a minute of recording", megabytes_a_minute(redis, f"{folder}/run.asp"), 2,
                     "MB")
