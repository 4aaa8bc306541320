# SPDX-License-Identifier: MIT
import gzip
import json
import os
import socket
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable

from rig import ASP, WORKLOADS, Bench, Process, Redis, asp

sys.path.append(str(Path(__file__).parents[1] / "live"))
from browser import Browser  # noqa: E402

RECORDED_SECONDS = 10
SECONDS = 600
FRONT, BACK, CLIENTS = 8100, 8101, 8
FIRST_SCREEN = "performance.getEntriesByName('first screen')[0].startTime"


def ask_slowly(done: threading.Event) -> None:
    """Requests that pass through two services, and take turns at a lock in each."""
    with socket.create_connection(("127.0.0.1", FRONT)) as client:
        while not done.is_set():
            client.sendall(f"GET /hold/3/call/{BACK}/hold/10/burn/2 HTTP/1.1\r\n\r\n".encode())
            while client.recv(4096).endswith(b"\n"):
                pass


def record_services(path: Path) -> None:
    redis, done = Redis(), threading.Event()
    servers = [Process(sys.executable, WORKLOADS / "slow_web.py", "threads", port)
               for port in (FRONT, BACK)]
    for server in servers:
        server.wait_until(lambda: "ready" in server.stdout())
    pids = ",".join(str(each.pid) for each in (redis.server, *servers))
    tool = asp("record", "-p", pids, "-o", path, RECORDED_SECONDS)
    recorder = Process(*tool.argv)
    recorder.wait_until(lambda: tool.ready(recorder))
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(ask_slowly, done) for _ in range(CLIENTS)]
        try:
            while "asp-report reads it" not in recorder.stderr():
                redis.work()
        finally:
            done.set()
        for client in clients:
            client.result()
    for process in recorder, *servers, redis.server:
        process.close()


def later(line: dict[str, Any], copy: int) -> dict[str, Any]:
    """A line as it would be in another copy, whose requests are new ones."""
    ns, ids = copy * RECORDED_SECONDS * 10**9, copy * 10**6
    if line.get("start_ns"):
        return {**line, "start_ns": line["start_ns"] + ns}
    if line["type"] == "rows" and line["table"] == "requests":
        return {**line, "rows": [[row[0] + ids, row[1] + ns, *row[2:]] for row in line["rows"]]}
    if line["type"] == "rows" and line["table"] == "segments":
        return {**line, "rows": [[row[0] + ids, *row[1:]] for row in line["rows"]]}
    return line


def lengthen(short: Path, long: Path) -> None:
    """Repeats a recording's intervals, one copy after another."""
    *lines, end = map(json.loads, gzip.decompress(short.read_bytes()).splitlines())
    again = [line for line in lines if line["type"] in ("report", "rows", "commit")]
    with gzip.open(long, "wt", compresslevel=1) as file:
        for copy in range(SECONDS // RECORDED_SECONDS):
            for line in again if copy else lines:
                print(json.dumps(later(line, copy), separators=(",", ":")), file=file)
        print(json.dumps(end), file=file)


def seconds_for(action: Callable[[], object]) -> float:
    def once() -> float:
        began = time.monotonic()
        action()
        return time.monotonic() - began

    return statistics.median(once() for _ in range(3))


def draw_flame_graph(browser: Browser) -> float:
    """A large page leaves that until the reader comes near."""
    began = time.monotonic()
    browser.hover("#off-cpu")
    assert browser.each("#off-cpu .frame")
    return time.monotonic() - began


def measure(bench: Bench, recording: Path, page: Path) -> None:
    began = time.monotonic()
    Process(ASP, "report", recording, "--force", "-o", page).wait()
    bench.target("time to write the page", time.monotonic() - began, 3, "s")
    browser = Browser()
    try:
        bench.target("time to open it", seconds_for(lambda: browser.open(page)), 2, "s")
        bench.target("time to its first screen", browser.evaluate(FIRST_SCREEN) / 1e3, 2, "s")
        bench.target("time to scroll to a flame graph", draw_flame_graph(browser), 0.5, "s")
        assert browser.each(".segment") and not browser.problems
    finally:
        browser.close()


def run(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as folder:
        short, long, page = (Path(folder, name) for name in ("short.asp", "long.asp", "page.html"))
        if given := os.environ.get("ASP_RECORDING"):
            bench.section(f"html: {Path(given).name}")
            return measure(bench, Path(given), page)
        bench.section("html: ten minutes of redis and two slow services, from ten seconds repeated")
        record_services(short)
        lengthen(short, long)
        measure(bench, long, page)
