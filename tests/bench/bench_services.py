# SPDX-License-Identifier: MIT
"""What a recording and the always-on commands cost four stock servers, each saturating one CPU."""
import math
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable, NamedTuple, Optional

from rig import Bench, Process, Tool, asp
from rig.cgroup import Cgroup, cgroup
from rig.methods import bpf_statistics
from rig.process import BenchError, close_all
from servers import PORT, Server, java, python

SECONDS = 2
CLIENTS = 8
NOBODY = 65534
# It may share a CPU with asp, and would count the time that it waited there as the server's.
CLIENT = "chrt", "--fifo", 1
UNIT_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1}
NGINX_CONF = """daemon off; pid nginx.pid; events {}
http { access_log access.log; sendfile on; server { listen 127.0.0.1:%d; root .; } }"""


class Served(NamedTuple):
    requests: int
    p99_seconds: float


Load = Callable[[int], Served]  # for that many seconds


def output_of(*argv: object) -> str:
    process = Process(*argv)
    process.wait()
    output = process.stdout()
    process.close()
    return output


def http_load(server: Process, path: str) -> Load:
    def load(seconds: int) -> Served:
        report = output_of(*CLIENT, "wrk", "-t1", f"-c{CLIENTS}", f"-d{seconds}s", "--latency",
                           f"http://127.0.0.1:{PORT}{path}")
        if "Non-2xx" in report:
            raise BenchError(f"requests failed: {report}")
        ((p99, unit),) = re.findall(r"99% +([\d.]+)(\w+)", report)
        return Served(int(re.findall(r"(\d+) requests in", report)[0]),
                      float(p99) * UNIT_SECONDS[unit])

    server.wait_until(lambda: subprocess.check_output(["ss", "-Hlt", f"sport = {PORT}"]))
    return load


def nginx(group: Cgroup, folder: Path) -> Load:
    (folder / "nginx.conf").write_text(NGINX_CONF % PORT)
    (folder / "index.html").write_text("x" * 600)
    return http_load(group.start("nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"), "/")


def postgres(group: Cgroup, folder: Path) -> Load:
    def load(seconds: int) -> Served:
        output_of(*pgbench, "--select-only", "-c", CLIENTS, "-T", seconds, "--log",
                  "--log-prefix", folder / "times")
        (log,) = folder.glob("times.*")
        times = sorted(int(line.split()[2]) for line in log.read_text().splitlines())
        log.unlink()
        return Served(len(times), times[len(times) * 99 // 100] / 1e6)

    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    as_nobody = "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "env", "-C/"
    pgbench = (*CLIENT, "env", "PGDATABASE=postgres", programs / "pgbench", "-h", "127.0.0.1",
               "-U", "postgres")
    folder /= "postgres"
    folder.mkdir()
    shutil.chown(folder, NOBODY)
    output_of(*as_nobody, programs / "initdb", "--no-sync", "--auth=trust", "-U", "postgres",
              folder / "data")
    server = group.start(*as_nobody, programs / "postgres", "-D", folder / "data", "-k", folder)
    server.wait_until(lambda: "ready to accept" in server.stderr())
    output_of(*pgbench, "--initialize")
    return load


def application(server: Server, workers: int) -> Callable[[Cgroup, Path], Load]:
    def start(group: Cgroup, folder: Path) -> Load:
        (argv,) = server.commands(workers)
        load = http_load(group.start(*argv), server.computes)
        load(math.ceil(server.warm_up_seconds))
        return load

    return start


SERVICES = {"nginx": nginx, "postgres": postgres, "tomcat": application(java.SERVER, 1),
            "gunicorn": application(python.SERVER, 3)}


class Round(NamedTuple):
    """Nanoseconds of CPU time for each request, and their 99th percentile of latency."""
    server_ns: float  # with the probes that ran in it
    probes_ns: float
    asp_ns: float
    p99_seconds: float


def start_tracer(tool: Tool, load: Load) -> Process:
    tracer = Process(*tool.argv)
    tracer.wait_until(lambda: tool.ready(tracer))
    # Symbols are read once, and asp-why starts with credit.
    load(1)
    time.sleep(0.1)
    return tracer


def measure(group: Cgroup, load: Load, tool: Optional[Tool]) -> Round:
    def spent_ns() -> tuple[int, int, int]:
        return group.cpu_ns(), *((tracer.bpf_run_ns(), tracer.cpu_ns()) if tracer else (0, 0))

    tracer = start_tracer(tool, load) if tool else None
    with bpf_statistics():
        before = spent_ns()
        served = load(SECONDS)
        server, probes, own = ((now - then) / served.requests
                               for now, then in zip(spent_ns(), before))
    if tracer:
        tracer.stop()
        tracer.close()
    return Round(server, probes, own, served.p99_seconds)


def interval(values: list[float]) -> tuple[float, float]:
    """The mean, and half the width of its 95% confidence interval."""
    freedom = len(values) - 1
    students_t = 1.96 + 2.4 / freedom + 3.4 / freedom**2
    return statistics.mean(values), students_t * statistics.stdev(values) / math.sqrt(len(values))


def report(bench: Bench, tool: Tool, most: float, pairs: list[tuple[Round, Round]]) -> None:
    probes, own = (statistics.mean(100 * getattr(traced, part) / traced.server_ns
                                   for _, traced in pairs) for part in ("probes_ns", "asp_ns"))
    cost, error = interval([100 * (traced.probes_ns + traced.asp_ns) / traced.server_ns
                            for _, traced in pairs])
    whole = interval([100 * (traced.server_ns + traced.asp_ns) / bare.server_ns - 100
                      for bare, traced in pairs])
    p99 = interval([100 * math.log(traced.p99_seconds / bare.p99_seconds)
                    for bare, traced in pairs])
    bench.target(f"{tool.label}, ±{error:.2f}", cost, most, "%")
    print(f"    probes {probes:.2f}%, asp itself {own:.2f}%; "
          f"against untraced rounds {whole[0]:+.1f} ±{whole[1]:.1f}%")
    # Within noise if the interval reaches 0, provided that it could have shown a rise of a half.
    least = p99[0] - p99[1]
    bench.target(f"  p99 {p99[0]:+.0f} ±{p99[1]:.0f}%, so at least",
                 math.nan if least <= 0 and p99[1] > 50 else least, 0, "%")


def measure_service(bench: Bench, name: str, group: Cgroup, folder: Path) -> None:
    load = SERVICES[name](group, folder)
    target = "--cgroup", group.path
    saves = folder / "saves"
    saves.mkdir()
    tools = {
        asp("record", *target, "-o", os.devnull): 2,
        asp("record", *target, "--keep", "1m", "--save-on", "slow-requests", "-o", saves,
            label="the flight recorder"): 1,
        # With next to no stacks and no following, what is left is the floor of a recording.
        asp("record", *target, "--budget", 0.01, "-o", os.devnull, label="its floor"): 2,
        asp("export", *target, "--interval", SECONDS, "-o", saves / "asp.prom"): 1,
    }
    turns: list[Optional[Tool]] = [None, *tools]
    firsts = [i % len(turns) for i in range(bench.rounds)]
    rounds = [{tool: measure(group, load, tool) for tool in turns[first:] + turns[:first]}
              for first in firsts]
    bench.section(f"services:{name}: CPU time added to a request of "
                  f"{statistics.median(each[None].server_ns for each in rounds) / 1000:.0f} us")
    for tool, most in tools.items():
        report(bench, tool, most, [(each[None], each[tool]) for each in rounds])


def run(bench: Bench, *parts: str) -> None:
    if unknown := set(parts) - set(SERVICES):
        raise BenchError(f"no part {', '.join(unknown)}; there are {', '.join(SERVICES)}")
    for name in parts or SERVICES:
        with tempfile.TemporaryDirectory() as folder, cgroup() as group:
            os.chmod(folder, 0o755)
            measure_service(bench, name, group, Path(folder))
        close_all()
