# SPDX-License-Identifier: MIT
"""asp-use beside mpstat, iostat and sar, over one window, under stress-ng and fio."""
import json
import signal
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import Process, defer, run, state_of, temporary_directory, wait_until
from pytest import approx
from use_support import Tables, start_use

POINTS = 3
SADC = ("/usr/lib/sysstat/sadc", "-S", "DISK", 1, 1)


class Window(NamedTuple):
    ours: Tables
    mpstat: dict
    iostat: dict
    sar: dict
    disk: str


def last_statistics(result):
    return json.loads(result.stdout)["sysstat"]["hosts"][0]["statistics"][-1]


def start_paused(*argv):
    """It samples at each SIGALRM, which lets the test choose the window."""
    def has_handler():
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.split("SigCgt:")[1].split()[0], 16) >> (signal.SIGALRM - 1) & 1

    process = Process(*argv, env={"LC_ALL": "C"})
    wait_until(lambda: has_handler() and state_of(process.pid) == "S")
    return process


@pytest.fixture(scope="module")
def window():
    folder = temporary_directory()
    run("truncate", "-s", "64M", folder / "image")
    disk = Path(run("losetup", "--find", "--show", folder / "image").stdout.strip())
    defer(run, "losetup", "--detach", disk)
    Process("stress-ng", "--cpu", 1, "--cpu-load", 50, "--cpu-load-slice", 10, "--timeout", 60,
            "--temp-path", folder)
    fio = Process("fio", "--name=load", f"--filename={disk}", "--rw=randrw", "--bs=64k",
                  "--direct=1", "--thinktime=200", "--time_based", "--runtime=60", "--thread")
    wait_until(lambda: int(Path(f"/sys/block/{disk.name}/stat").read_text().split()[4]) > 50)
    peers = [start_paused("mpstat", "-P", "ALL", "-o", "JSON", 600, 2),
             start_paused("iostat", "-dxy", "-o", "JSON", disk.name, 600, 2)]

    def sample_peers():
        for peer in peers:
            peer.send_signal(signal.SIGALRM)
        run(*SADC, folder / "sa")

    began = time.monotonic()
    use = start_use()
    sample_peers()
    # So long that the differences in where the windows begin and end hardly count.
    time.sleep(min(max(3, 50 * (time.monotonic() - began)), 15))
    use.send_signal(signal.SIGINT)
    sample_peers()
    ours = Tables(use.wait().report())
    fio.stop(status=None)
    sar = run("sadf", "-j", folder / "sa", "--", "-u", "ALL", "-r", "-d", env={"LC_ALL": "C"})
    return Window(ours, *(last_statistics(peer.wait()) for peer in peers), last_statistics(sar),
                  disk.name)


def assert_times_agree(ours, theirs):
    user = theirs["usr"] + theirs["nice"] + theirs["guest"] + theirs["gnice"]
    assert {state: 100 * ours[state] for state in
            ("utilization", "user", "system", "iowait", "irq", "softirq", "steal")} == approx(
        {"utilization": 100 - theirs["idle"] - theirs["iowait"], "user": user,
         "system": theirs["sys"], "iowait": theirs["iowait"], "irq": theirs["irq"],
         "softirq": theirs["soft"], "steal": theirs["steal"]}, abs=POINTS)


def test_cpus_agree_with_mpstat(window):
    whole, *cpus = window.mpstat["cpu-load"]
    assert whole["usr"] * len(cpus) > 5
    assert_times_agree(window.ours.one("cpu"), whole)
    for cpu in cpus:
        assert_times_agree(window.ours.one("cpus", cpu=int(cpu["cpu"])), cpu)


def test_disk_agrees_with_iostat(window):
    ours, (theirs,) = window.ours.one("disks", disk=window.disk), window.iostat["disk"]
    assert theirs["w/s"] > 10
    assert 100 * ours["utilization"] == approx(theirs["util"], abs=POINTS)
    assert ours["queue"] == approx(theirs["aqu-sz"], abs=POINTS / 100)
    assert ours["write_wait_ns"] / 1e6 == approx(theirs["w_await"], rel=0.1, abs=0.01)
    assert [ours["reads_per_second"], ours["writes_per_second"],
            ours["read_bytes_per_second"] / 1024, ours["write_bytes_per_second"] / 1024] == approx(
        [theirs[name] for name in ("r/s", "w/s", "rkB/s", "wkB/s")], rel=POINTS / 100)


def test_agrees_with_sar(window):
    assert_times_agree(window.ours.one("cpu"), window.sar["cpu-load"][0])
    (disk,) = (row for row in window.sar["disk"] if row["disk-device"] == window.disk)
    assert 100 * window.ours.resource("disk", window.disk)["utilization"] == approx(
        disk["util-percent"], abs=POINTS)
    memory = window.ours.one("memory")
    assert memory["available_bytes"] == approx(window.sar["memory"]["avail"] * 1024,
                                               abs=memory["total_bytes"] * POINTS / 100)
