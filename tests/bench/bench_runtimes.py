# SPDX-License-Identifier: MIT
"""Stacks of each language's real server: whole, rightly shared out, and at what cost."""
import contextlib
import importlib
import json
import os
import shutil
import socket
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any, Callable, Iterator

from rig import ASP, WORKLOAD_CPUS, Bench, Process, Redis, RunTime, Tool
from rig.bench import MB
from rig.methods import bpf_statistics
from rig.process import PATIENCE_SECONDS, BenchError, close_all, cpu_ns_of, family_of
from rig.tool import says_tracing
from servers import PORT, Peer, Samples, Server, place

SECONDS = 8
NONE = "none"
PARTS = [*sorted(path.stem for path in Path(__file__).parent.glob("servers/[a-z]*.py")), NONE]
URL = f"http://127.0.0.1:{PORT}"
CLIENT = """import sys, urllib.request
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
while True: opener.open(sys.argv[1]).read()"""


def answers(path: str) -> bool:
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(URL + path).read()
    except OSError:
        return False
    return True


def wait_for_port() -> None:
    """The last server's workers hold it until they have died, which may be after their master."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            socket.create_server(("127.0.0.1", PORT)).close()
            return
        except OSError as error:
            if time.monotonic() > deadline:
                raise BenchError(f"cannot listen on port {PORT}: {error}") from None
            time.sleep(0.01)


def serve(server: Server, workers: int) -> list[int]:
    """Starts it, and returns the PIDs of all its processes."""
    def pids() -> list[int]:
        return [pid for master in masters for pid in family_of(master.pid)]

    wait_for_port()
    masters = [Process(*argv, cpus=WORKLOAD_CPUS) for argv in server.commands(workers)]
    if server.front:
        Process(*server.front)
    masters[0].wait_until(
        lambda: len(pids()) >= server.processes(workers) and answers(server.computes))
    return pids()


@contextlib.contextmanager
def load(*paths: str) -> Iterator[None]:
    clients = [Process(sys.executable, "-c", CLIENT, URL + path) for path in paths]
    yield
    for client in clients:
        if client.stderr():
            raise BenchError(f"a request failed: {client.stderr()}")
        client.close()


def start(command: str, pids: list[int], *args: object) -> Process:
    tool = Process(ASP, command, "-p", ",".join(map(str, pids)), "--format", "json", *args)
    tool.wait_until(lambda: says_tracing(tool))
    return tool


def stacks_of(tool: Process) -> Any:
    tool.stop()
    return json.loads(tool.stdout())["tables"]["stacks"]


def weigh(stacks: Any, wanted: Callable[[list[str]], object] = bool) -> float:
    return float(sum(row.get("samples") or row["time_ns"] for row in stacks
                     if wanted(row["frames"])))


def judge_wholeness(bench: Bench, server: Server, stacks: Any, where: str) -> None:
    marks = {"[incomplete]", "[truncated]", "[jit]", server.mark}
    bench.target(f"stacks not whole or named, {where} CPU",
                 100 * weigh(stacks, marks.intersection) / weigh(stacks), 1, "%")


def measure_on_cpu(bench: Bench, server: Server, pids: list[int]) -> None:
    def spent_ns() -> tuple[int, int]:
        return tool.cpu_ns() + tool.bpf_run_ns(), sum(map(cpu_ns_of, pids))

    with bpf_statistics():
        tool = start("profile", pids)
        time.sleep(1)
        before = spent_ns()
        time.sleep(SECONDS)
        after = spent_ns()
    bench.target("steady cost per busy CPU", 100 * (after[0] - before[0]) / (after[1] - before[1]),
                 1, "%")
    judge_wholeness(bench, server, stacks_of(tool), "on")


def measure_off_cpu(bench: Bench, server: Server, pids: list[int]) -> None:
    tool = start("offcpu", pids)
    time.sleep(SECONDS / 2)
    stacks = stacks_of(tool)
    if not weigh(stacks, lambda frames: server.waiting_function in frames):
        raise BenchError(f"no stack shows the wait in {server.waiting_function}")
    judge_wholeness(bench, server, stacks, "off")


def innermost(stacks: Any, peer: Peer) -> Samples:
    samples = Samples()
    for row in stacks:
        places = [place(name, source["file"]) if peer.has_files else (name, "") for name, source
                  in zip(row["frames"], row.get("frames_source", [])) if source]
        if peer.sees_native or (places and row["frames_source"][-1]):
            samples[places[-1] if places else ("", "")] += row["samples"]
    return samples


def compare_with_peer(bench: Bench, peer: Peer, pids: list[int]) -> None:
    if not shutil.which(peer.program):
        print(f"  {peer.program} is not in PATH, so there is no comparison")
        return
    worker = max(pids, key=cpu_ns_of)
    # By default a stub's samples go to its caller, but such a peer drops them.
    stubs = [] if peer.sees_native else ["--interpreter-frames"]
    tool = start("profile", [worker], "-F", 499, "--exact", *stubs)
    theirs = peer.sample(worker, SECONDS)
    ours = innermost(stacks_of(tool), peer)
    gaps = {where: abs(count / ours.total() - theirs[where] / theirs.total())
            for where, count in ours.most_common(20)}
    furthest = max(gaps, key=gaps.__getitem__)
    name = ".".join(furthest[0].split(".")[-2:])
    bench.target(f"furthest from {peer.program}: {name}"[:41], 100 * gaps[furthest], 3, "pt")


def measure_split(bench: Bench, server: Server, command: str, where: str, *args: object) -> None:
    workload = Process(*server.split, where, cpus=WORKLOAD_CPUS, talk=True)
    workload.read_line()
    tool = start(command, [workload.pid], *args)
    true_share = float(workload.ask("").split()[1])
    stacks = stacks_of(tool)
    large, small = (weigh(stacks, lambda frames: name in frames) for name in server.split_functions)
    if not large:
        raise BenchError(f"no stack shows {server.split_functions[0]}")
    bench.target(f"error in a 70/30 split, {where} CPU",
                 100 * abs(large / (large + small) - true_share), 3, "pt")


def measure_memory(bench: Bench, server: Server) -> None:
    pids = serve(server, server.many)
    with load(*[server.computes, server.waits] * 2):
        tool = start("profile", pids, "--wall")
        time.sleep(SECONDS / 2)
        bench.target(f"resident memory with {server.many} workers",
                     tool.peak_resident_bytes() / MB, 64, "MB")
        tool.stop()


def measure(bench: Bench, name: str) -> None:
    server: Server = importlib.import_module(f"servers.{name}").SERVER
    bench.section(f"runtimes:{name}: {SECONDS} s of a busy {server.title}")
    pids = serve(server, 1)
    with load(*[server.computes] * 3):
        time.sleep(server.warm_up_seconds)
        measure_on_cpu(bench, server, pids)
        if server.peer:
            compare_with_peer(bench, server.peer, pids)
        with load(server.waits):
            measure_off_cpu(bench, server, pids)
    close_all()
    measure_split(bench, server, "profile", "on", "-F", 999, "--exact")
    measure_split(bench, server, "offcpu", "off")
    measure_memory(bench, server)


def measure_without_runtime(bench: Bench) -> None:
    """ASP_BASELINE names another build of asp, such as one that reads no runtimes."""
    redis = Redis()
    builds = {"this build": str(ASP), "baseline": os.environ.get("ASP_BASELINE")}
    tools = [Tool(label, (path, "offcpu", "--exact", "-p", redis.pid))
             for label, path in builds.items() if path]
    ours, *baseline = bench.compare(f"runtimes:{NONE}: every stack of a redis-server, per request",
                                    RunTime(redis.work), *tools)
    if not baseline:
        print("  ASP_BASELINE names no other build, so there is no comparison")
        return
    bench.target("cost over the baseline's", ours.over(baseline[0]), 1.05)
    bench.target("start over the baseline's", ours.start_seconds / baseline[0].start_seconds, 1.05)


def run(bench: Bench, *parts: str) -> None:
    if unknown := set(parts) - set(PARTS):
        raise BenchError(f"no part {', '.join(unknown)}; there are {', '.join(PARTS)}")
    for part in parts or PARTS:
        if part == NONE:
            measure_without_runtime(bench)
        else:
            measure(bench, part)
        close_all()
