# SPDX-License-Identifier: MIT
"""Block devices made for one test, and a process that does I/O to them."""
import collections
import os
from pathlib import Path

from harness import IN_GUEST, defer, run, wait_until, workload

STAT_FIELDS = {"reads": 0, "read_merges": 1, "read_sectors": 2, "writes": 4, "write_sectors": 6,
               "read_ms": 3, "write_ms": 7, "discards": 11, "flushes": 15}


class Disk:
    def __init__(self, name):
        self.name, self.path, self.sysfs = name, f"/dev/{name}", Path("/sys/class/block", name)
        wait_until(lambda: os.path.exists(self.path), self.path)

    def stat(self):
        """The disk's line of diskstats."""
        values = (self.sysfs / "stat").read_text().split()
        return collections.Counter({key: int(values[at]) for key, at in STAT_FIELDS.items()})

    def tune(self, setting, value):
        """A loop device outlives its test, so the setting is put back."""
        file = self.sysfs / "queue" / setting
        defer(file.write_text, file.read_text().split("[")[-1].split("]")[0])
        file.write_text(str(value))


def loop_disk(megabytes=64):
    """Backed by memory, so that it causes no I/O on any other disk."""
    if IN_GUEST:
        run("modprobe", "loop")
    backing = os.memfd_create("disk")
    defer(os.close, backing)
    os.ftruncate(backing, megabytes << 20)
    path = run("losetup", "--find", "--show", f"/proc/self/fd/{backing}",
               pass_fds=[backing]).stdout.strip()
    defer(run, "losetup", "--detach", path)
    return Disk(Path(path).name)


def load_module(name, *parameters):
    run("modprobe", name, *parameters)
    defer(wait_until, lambda: run("rmmod", name, status=None).status == 0, f"{name} to unload")


def slow_disk(milliseconds, *parameters):
    load_module("null_blk", "irqmode=2", f"completion_nsec={milliseconds * 10**6}", *parameters)
    return Disk("nullb0")


def scsi_disk(*parameters):
    load_module("scsi_debug", "delay=0", *parameters)
    drivers = Path("/sys/bus/pseudo/drivers/scsi_debug")
    run("modprobe", "sd_mod")
    disk = Disk(wait_until(lambda: list(drivers.glob("adapter0/host*/target*/*/block/*")))[0].name)
    # Opening it waits for the kernel's own scan for partitions.
    wait_until(lambda: run("blockdev", "--rereadpt", disk.path, status=None).status == 0)
    return disk, drivers


class Submitter:
    def __init__(self, disk, **options):
        self.process = workload("block_io", disk.path, **options)
        self.pid = self.process.pid
        self.process.expect("ready")

    def do(self, command, failures=0):
        """Returns how many nanoseconds it took."""
        self.process.send(command)
        _, failed, elapsed = self.process.expect("done").split()
        assert failures in (None, int(failed))
        return int(elapsed)
