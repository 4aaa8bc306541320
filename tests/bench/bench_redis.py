# SPDX-License-Identifier: MIT
from rig import Bench, Redis, RunTime, asp, empty_probe, peer


def run(bench: Bench) -> None:
    redis = Redis()
    _, runqlat, their_runqlat, offcpu, their_offcpu = bench.compare(
        "redis: a request of redis-benchmark", RunTime(redis.work), empty_probe("sched_switch"),
        asp("runqlat", "-p", redis.pid), peer("runqlat", "-p", redis.pid),
        asp("offcpu", "-p", redis.pid), peer("offcputime", "-p", redis.pid), warm_up=0.5)
    bench.ratio("asp-runqlat over runqlat", runqlat, their_runqlat)
    bench.ratio("asp-offcpu over offcputime", offcpu, their_offcpu)
