# SPDX-License-Identifier: MIT
"""Block devices made for one test, and a process that does I/O to them."""
import collections
import fcntl
import os
import struct
from pathlib import Path

from harness import IN_GUEST, defer, run, wait_until, workload

STAT_FIELDS = {"reads": 0, "read_merges": 1, "read_sectors": 2, "writes": 4, "write_sectors": 6,
               "read_ms": 3, "write_ms": 7, "discards": 11, "flushes": 15}

MD_SET_ARRAY_INFO, MD_ADD_NEW_DISK = 0x40480923, 0x40140921
MD_RUN_ARRAY, MD_STOP_ARRAY = 0x400c0930, 0x932
MD_LEVELS = {"linear": -1, "raid0": 0, "raid1": 1}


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


def mapped_disk(name, table):
    run("modprobe", "dm_mod")
    run("dmsetup", "create", name, "--noudevsync", "--table", table)
    defer(run, "dmsetup", "remove", "--retry", "--noudevsync", name)
    (file,) = (file for file in Path("/sys/block").glob("*/dm/name")
               if file.read_text() == f"{name}\n")
    return Disk(file.parents[1].name)


def md_disk(level, *members):
    """An array with no superblock and 64 KiB chunks, which needs no resync."""
    def stop():
        fcntl.ioctl(array, MD_STOP_ARRAY)
        os.close(array)

    run("modprobe", level)
    name = f"md{MD_LEVELS[level] + 1}"
    if not Path("/sys/block", name).exists():
        Path("/sys/module/md_mod/parameters/new_array").write_text(name)
    disk, count = Disk(name), len(members)
    array = os.open(disk.path, os.O_RDWR)
    defer(stop)
    # mdu_array_info_t: level, size in KiB, disks, not_persistent, state (clean), chunk_size
    fcntl.ioctl(array, MD_SET_ARRAY_INFO, struct.pack(
        "16x 4i 4x i 4x i 20x i", MD_LEVELS[level], 8192, count, count, 1, 1, 65536))
    for slot, member in enumerate(members):
        number = os.stat(member.path).st_rdev
        active_and_in_sync = 6
        fcntl.ioctl(array, MD_ADD_NEW_DISK, struct.pack(
            "5i", slot, os.major(number), os.minor(number), slot, active_and_in_sync))
    fcntl.ioctl(array, MD_RUN_ARRAY, 0)
    return disk


def zram_disk():
    run("modprobe", "zram")
    disk = Disk("zram0")
    (disk.sysfs / "disksize").write_text("16M")
    defer((disk.sysfs / "reset").write_text, "1")
    return disk


def nvme_namespace():
    """In an amd64 guest: a namespace that takes its two paths in turn, and their names."""
    def paths():
        return sorted(path.name for path in Path("/sys/block").glob("nvme*c*n1"))

    load_module("nvme")
    wait_until(lambda: len(paths()) == 2, "both paths")
    disk = Disk(wait_until(lambda: list(Path("/sys/block").glob("nvme?n1")))[0].name)
    (disk.sysfs / "device/iopolicy").write_text("round-robin")
    wait_until(lambda: run("blockdev", "--rereadpt", disk.path, status=None).status == 0)
    return disk, paths()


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
