# SPDX-License-Identifier: MIT
"""A CPU, a disk or a network that falls short, seen through a service."""
import os

from disks import Disk, loop_disk
from harness import Cgroup, defer, run
from mounts import mount
from network import Peer

from .. import servers
from ..incident import fault
from ..judge import CPU_QUOTA, DISK, PAGE_FAULT, RETRANSMIT, RUN_QUEUE, Cause
from ..site import PORT, Site, prefer


def throttle(pid: int, disk: Disk, direction: str, iops: int) -> None:
    cgroup, device = Cgroup("io"), (disk.sysfs / "dev").read_text().strip()
    if cgroup.version == 2:
        prefer(cgroup)  # the process leaves the site's cgroup for this one
        cgroup.write("io.max", f"{device} {direction[0]}iops={iops}")
    else:
        cgroup.write(f"blkio.throttle.{direction}_iops_device", f"{device} {iops}")
    cgroup.add(pid)


@fault(slow_ms=20, share=0.5)
def cpu_hog(site: Site) -> list[Cause]:
    """A batch job's threads crowd the service's CPU."""
    cpus = [max(os.sched_getaffinity(0))]
    servers.python(site, cpus=cpus)
    site.load("/preview", rate=8, keep_alive=True)
    hog = site.job("./transcode.py", 10, cpus=cpus)
    return [Cause(hog.pid, RUN_QUEUE, "encode_segments")]


@fault(slow_ms=50, share=0.3)
def cpu_quota(site: Site) -> list[Cause]:
    """Bursts of requests use up a quota of 0.15 CPUs."""
    limited = site.cgroup.child()
    wiki = servers.python(site, cgroup=limited)
    site.load("/preview", rate=16, burst=8, keep_alive=True)
    limited.set_quota(15)
    return [Cause(wiki.pid, CPU_QUOTA)]


@fault(slow_ms=50, share=0.3)
def disk_fsync(site: Site) -> list[Cause]:
    """Each request syncs a file on a throttled disk."""
    disk = loop_disk()
    run("mkfs.ext4", "-q", disk.path)
    mount(site.path / "disk", disk.path)
    wiki = servers.python(site)
    site.load("/save", users=4, think=0.05, keep_alive=True)
    throttle(wiki.pid, disk, "write", 20)
    return [Cause(wiki.pid, DISK, "append_to_journal")]


@fault(slow_ms=50, share=0.5)
def disk_page_faults(site: Site) -> list[Cause]:
    """Requests touch a mapped file, cold on a throttled disk."""
    disk = loop_disk()
    (site.path / "archive").symlink_to(disk.path)
    wiki = servers.python(site)
    site.load("/search", users=1, think=0.02, keep_alive=True)
    throttle(wiki.pid, disk, "read", 30)
    return [Cause(wiki.pid, PAGE_FAULT | DISK, "search_archive")]


@fault(slow_ms=150, share=0.04)
def dropped_packets(site: Site) -> list[Cause]:
    """A tenth of the replies are lost on a veth to the client."""
    client = Peer("client")
    run("ip", "link", "add", "wire", "type", "veth", "peer", "wire", "netns", client.pid)
    defer(run, "ip", "link", "delete", "wire")
    run("sh", "-ec", "ip addr add 10.9.0.1/24 dev wire; ip link set wire up")
    client.run("sh", "-ec", "ip addr add 10.9.0.2/24 dev wire; ip link set wire up")
    meter = servers.go(site)
    site.load("/count", to=f"http://10.9.0.1:{PORT}", rate=60, keep_alive=True,
              under=("nsenter", f"--net=/proc/{client.pid}/ns/net"))
    client.drop(f"tcp sport {PORT} ip length > 100 numgen inc mod 10 0")
    return [Cause(meter.pid, RETRANSMIT)]
