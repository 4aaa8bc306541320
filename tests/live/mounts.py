# SPDX-License-Identifier: MIT
"""File systems that last as long as the test."""
import struct

from harness import IN_GUEST, defer, run


def mount(point, *args, **options):
    point.mkdir(exist_ok=True)
    run("mount", "-i", *args, point, **options)
    defer(run, "umount", "-l", "-c", point)


class SilentFuse:
    """A FUSE server that takes a request and does not answer: the wait that SIGKILL cannot end."""

    def __init__(self, point):
        if IN_GUEST:
            run("modprobe", "fuse")
        self.device = open("/dev/fuse", "r+b", buffering=0)
        fd = self.device.fileno()
        mount(point, "-t", "fuse", "-o", f"fd={fd},rootmode=40000,user_id=0,group_id=0", "silent",
              pass_fds=[fd])
        defer(self.device.close)
        self.answer(self.take(), struct.pack("<4I", 7, 31, 0, 0).ljust(64, b"\0"))

    def take(self):
        return struct.unpack_from("<Q", self.device.read(1 << 20), 8)[0]

    def answer(self, request, body):
        self.device.write(struct.pack("<IiQ", 16 + len(body), 0, request) + body)
