# SPDX-License-Identifier: MIT
from rig import Bench, Redis, RunTime, asp, empty_probe


def run(bench: Bench) -> None:
    redis = Redis()
    depths, queues, retransmits, _, red = bench.compare(
        "accept, tcpretrans and red: a redis request on loopback", RunTime(redis.work),
        asp("accept", "-p", redis.pid, "--no-wait", label="asp-accept --no-wait"),
        asp("accept", "-p", redis.pid),
        asp("tcpretrans", "-p", redis.pid),
        empty_probe("tcp_probe", "net_dev_queue", "sock_send_length", "sock_recv_length"),
        asp("red", "-p", redis.pid))
    bench.target("asp-accept --no-wait adds", depths.slowdown * 100, 1, "%")
    bench.target("asp-accept adds", queues.slowdown * 100, 1, "%")
    bench.target("asp-tcpretrans adds", retransmits.slowdown * 100, 1, "%")
    bench.target("asp-red adds", red.added_ns, 600, "ns")
    bench.target_footprint(max(queues, retransmits, red, key=lambda tool: tool.start_seconds))
