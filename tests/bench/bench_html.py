# SPDX-License-Identifier: MIT
import gzip
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable

from rig import ASP, Bench, Process, Redis, asp

sys.path.append(str(Path(__file__).parents[1] / "live"))
from browser import Browser  # noqa: E402

RECORDED_SECONDS = 10
SECONDS = 600
FIRST_SCREEN = "performance.getEntriesByName('first screen')[0].startTime"


def record_redis(path: Path) -> None:
    redis = Redis()
    tool = asp("record", "-p", redis.pid, "-o", path, RECORDED_SECONDS)
    recorder = Process(*tool.argv)
    recorder.wait_until(lambda: tool.ready(recorder))
    while "asp-report reads it" not in recorder.stderr():
        redis.work()
    recorder.close()


def lengthen(short: Path, long: Path) -> None:
    """Repeats a recording's intervals, one copy after another."""
    *lines, end = map(json.loads, gzip.decompress(short.read_bytes()).splitlines())
    again = [line for line in lines if line["type"] in ("report", "rows", "commit")]
    with gzip.open(long, "wt", compresslevel=1) as file:
        for copy in range(SECONDS // RECORDED_SECONDS):
            for line in again if copy else lines:
                if line.get("start_ns"):
                    line = {**line, "start_ns": line["start_ns"] + copy * RECORDED_SECONDS * 10**9}
                print(json.dumps(line), file=file)
        print(json.dumps(end), file=file)


def seconds_for(action: Callable[[], object]) -> float:
    def once() -> float:
        began = time.monotonic()
        action()
        return time.monotonic() - began

    return statistics.median(once() for _ in range(3))


def run(bench: Bench) -> None:
    bench.section("html: ten minutes of a busy redis, from ten seconds repeated")
    with tempfile.TemporaryDirectory() as folder:
        short, long, page = (Path(folder, name) for name in ("short.asp", "long.asp", "page.html"))
        record_redis(short)
        lengthen(short, long)
        bench.target("time to write the page",
                     seconds_for(lambda: Process(ASP, "report", long, "-o", page).wait()), 3, "s")
        browser = Browser()
        try:
            bench.target("time to open it", seconds_for(lambda: browser.open(page)), 2, "s")
            bench.target("time to its first screen", browser.evaluate(FIRST_SCREEN) / 1e3, 2, "s")
            assert browser.each(".frame") and not browser.problems
        finally:
            browser.close()
