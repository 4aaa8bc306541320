# SPDX-License-Identifier: MIT
"""One stall that the mean over the run hides, which must be found with its time and its code."""
import fcntl
import re
import time
from datetime import datetime

from harness import Process, asp, start_asp, wait_until

STALL = 1.4  # however the intervals fall, one has 0.7 s of it
WAITER = """
import fcntl, sys
def take_turn():
    fcntl.flock(open(sys.argv[1]), fcntl.LOCK_EX)
print("ready", flush=True)
input()
take_turn()
print("done", flush=True)
input()
"""


def is_blocked_on_a_file(pid):
    with open("/proc/locks") as locks:
        return re.search(rf"-> FLOCK +\w+ +WRITE {pid} ", locks.read())


def test_one_bad_second_is_found_live_and_in_a_recording(tmp_path):
    with open(tmp_path / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        waiter = Process("python3", "-c", WAITER, lock.name)
        waiter.expect("ready")
        watch = "-p", waiter.pid, "--only", "tsa,offcpu", "1m"
        live = start_asp(*watch, "--format", "json")
        recorder = start_asp(*watch, "-o", tmp_path / "run.asp")
        started = time.time()
        time.sleep(1.5)  # the first second is asp's own
        began = time.time()
        waiter.send("")
        wait_until(lambda: is_blocked_on_a_file(waiter.pid), "it to wait for the lock")
        time.sleep(STALL)
    waiter.expect("done")
    ended = time.time()
    # Over a whole run, a wait for locks counts from a quarter of the time.
    time.sleep(max(started + 4.2 * (ended - began) - ended, 1))
    found = live.stop().rows("findings")
    recorder.stop()
    replayed = asp("report", tmp_path / "run.asp", "--format", "json").rows("findings")
    for findings in found, replayed:
        (spike,) = findings
        assert (spike["kind"], spike["pid"]) == ("lock-contention", waiter.pid)
        assert began - 1 < datetime.fromisoformat(spike["time"]).timestamp() < ended - 0.5
        assert "take_turn" in spike["path"]
        assert re.search(r"This was the (only|worst of \d) bad second", spike["evidence"])
    screen = asp("report", tmp_path / "run.asp", env={"TZ": "UTC"}).stdout
    assert f"\n  when: {replayed[0]['time'][11:23]}\n" in screen
