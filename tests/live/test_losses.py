# SPDX-License-Identifier: MIT
"""A loss belongs to every collector whose tables it shortens, to no other, and once to a total."""
import gzip
import json
import sys

from browser import Browser
from harness import Process, asp, defer, start_asp, stopped

LISTENERS = 5000
LISTEN = f"""
import resource, socket
resource.setrlimit(resource.RLIMIT_NOFILE, ({LISTENERS} + 100,) * 2)
listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range({LISTENERS})]
print("ready", flush=True)
input()
for listener in listeners:
    with socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
print("done", flush=True)
input()
"""
# Each wait has a stack of kilobytes, so these overflow the ring of the scheduler probe.
SLEEP = """
import time
print("ready", flush=True)
input()
for _ in range(20000):
    time.sleep(1e-5)
print("done", flush=True)
input()
"""


def lost(path, *args):
    reports = asp("report", path, "--format", "json", *args).reports()
    return {report["command"]: report["lost"] for report in reports}


def overflow(script, collectors, path, *args):
    """Records a script that does its work while asp is held still."""
    target = Process(sys.executable, "-c", script)
    target.expect("ready")
    recorder = start_asp("record", "-p", target.pid, "--only", collectors, "-o", path, *args)
    with stopped(recorder):
        target.send()
        target.expect("done")
    recorder.stop()
    return path


def test_a_collectors_own_loss_stays_with_it(tmp_path):
    path = overflow(LISTEN, "profile,accept", tmp_path / "run.asp")
    alone = asp("report", path, "--only", "accept", "--format", "json")
    counted = sum(row["connections"] for row in alone.rows("listeners"))
    assert counted + alone.report()["lost"]["map_full"] == LISTENERS
    assert lost(path)["profile"]["map_full"] == 0


def test_a_shared_loss_is_in_each_user_and_once_in_totals(tmp_path):
    path = overflow(SLEEP, "profile,offcpu,tsa", tmp_path / "run.asp", "--exact")
    every = lost(path)
    count = every["offcpu"]["ring_full"]
    assert count > 0 and every["profile"]["ring_full"] == 0
    assert lost(path, "--only", "tsa")["tsa"]["ring_full"] == count
    assert every["triage"]["ring_full"] == count

    # The page adds up for itself. It rounds large counts, so make them small.
    lines = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    for line in lines:
        if "shared_lost" in line:
            line.update(lost={"ring_full": 7}, shared_lost={"scheduler.ring_full": 7})
    few = tmp_path / "few.asp"
    few.write_text("".join(json.dumps(line) + "\n" for line in lines))
    total = lost(few, "--skip", "profile")["offcpu"]["ring_full"]
    asp("report", few, "--skip", "profile", "-o", tmp_path / "run.html")
    browser = Browser()
    defer(browser.close)
    browser.open(tmp_path / "run.html")
    assert browser.each(".chips a") == [f"{total} events lost"]
