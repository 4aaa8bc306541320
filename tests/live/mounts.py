# SPDX-License-Identifier: MIT
"""File systems that last as long as the test."""
import contextlib
import errno
import select
import struct
import threading
import time
from pathlib import Path

from harness import IN_GUEST, defer, run


def mount(point, *args, **options):
    point.mkdir(exist_ok=True)
    run("mount", "-i", *args, point, **options)
    defer(run, "umount", "-l", "-c", point)


class SilentFuse:
    """A FUSE server that takes a request and does not answer: the wait that SIGKILL cannot end."""

    def __init__(self, point, option="rw", uid=0):
        if IN_GUEST:
            run("modprobe", "fuse")
        self.device = open("/dev/fuse", "r+b", buffering=0)
        fd = self.device.fileno()
        options = f"{option},fd={fd},rootmode=40000,user_id={uid},group_id={uid}"
        mount(point, "-t", "fuse", "-o", options, "silent", pass_fds=[fd])
        defer(self.device.close)
        self.answer(self.take(), struct.pack("<4I", 7, 31, 0, 0).ljust(64, b"\0"))

    def take(self):
        return struct.unpack_from("<Q", self.device.read(1 << 20), 8)[0]

    def answer(self, request, body, error=0):
        self.device.write(struct.pack("<IiQ", 16 + len(body), -error, request) + body)


class OneFileFuse(SilentFuse):
    """Serves `content` as root's file `program`, after `delay` seconds; with None, never.

    Nor does it answer a request for which `ignores(opcode, tid)`; it then sets `ignored`.
    """
    LOOKUP, GETATTR, OPEN, READ, STATFS, FLUSH = 1, 3, 14, 15, 17, 25
    UNANSWERED = 2, 36, 42  # FORGET, INTERRUPT and BATCH_FORGET

    def __init__(self, point, content=b""):
        super().__init__(point, "allow_other")
        self.content, self.delay, self.open_error, self.statfs_error = content, 0, 0, 0
        self.ignores = lambda opcode, tid: False
        self.over, self.ignored = threading.Event(), threading.Event()
        thread = threading.Thread(target=self.serve, daemon=True)
        thread.start()
        self.close = lambda: (self.over.set(), thread.join(), self.device.close())
        defer(self.close)

    def attributes(self, node):
        mode = 0o40755 if node == 1 else 0o100755
        return struct.pack("<6Q10I", node, len(self.content), *[0] * 7, mode, 1, *[0] * 5)

    def reply_to(self, opcode, node, body):
        if opcode == self.LOOKUP:
            found = struct.pack("<Q32x", 2) + self.attributes(2)
            return (found, 0) if body == b"program\0" else (b"", errno.ENOENT)
        if opcode == self.GETATTR:
            return bytes(16) + self.attributes(node), 0
        if opcode == self.OPEN:
            return (b"", self.open_error) if self.open_error else (bytes(16), 0)
        if opcode == self.READ:
            offset, size = struct.unpack_from("<QI", body, 8)
            return self.content[offset:offset + size], 0
        if opcode == self.FLUSH:
            return b"", 0
        if opcode == self.STATFS:
            return (b"", self.statfs_error) if self.statfs_error else (bytes(80), 0)
        return b"", errno.ENOSYS

    def serve(self):
        with contextlib.suppress(OSError):  # unmounted
            while not self.over.is_set():
                if not select.select([self.device], [], [], 0.05)[0]:
                    continue
                request = self.device.read(1 << 20)
                opcode, number, node, tid = struct.unpack_from("<IQQ8xI", request, 4)
                if self.delay is None or opcode in self.UNANSWERED:
                    continue
                if self.ignores(opcode, tid):
                    self.ignored.set()
                    continue
                self.hold_up(opcode, tid)
                self.answer(number, *self.reply_to(opcode, node, request[40:]))

    def hold_up(self, opcode, tid):
        time.sleep(self.delay)


class SlowFuse(OneFileFuse):
    """Each open and read sleeps for all of `delay`, however long its thread is kept off the CPU."""

    def __init__(self, point, content):
        super().__init__(point, content)
        self.delay = 0.01

    def hold_up(self, opcode, tid):
        if opcode not in (self.OPEN, self.READ):
            return
        while Path(f"/proc/{tid}/syscall").read_text() == "running\n":
            time.sleep(0.001)
        time.sleep(self.delay)
