# SPDX-License-Identifier: MIT
"""Servers that are slow on request, their clients, and what asp-why says of them."""
import os
import re
import socket
import sys
import time

from harness import IN_GUEST, WORKLOADS, Process, defer, start_asp
from tsa_support import wait_until_asleep

FRONT, MIDDLE, BACK = 8100, 8101, 8102


def server(address=FRONT, style="threads", *args):
    process = Process(sys.executable, WORKLOADS / "slow_web.py", style, address, *args)
    process.expect("ready")
    return process


def run_first(*servers):
    """A caller that has no CPU for the whole of a call has waited for that, not for its callee."""
    for process in [] if IN_GUEST else servers:
        os.sched_setscheduler(process.pid, os.SCHED_FIFO, os.sched_param(1))


def napped(process):
    """The seconds that a server's naps have taken, which a late timer adds to."""
    return sum(map(float, re.findall(r"napped (\S+)", process.out.text())))


def napped_asleep(process):
    """A stall or a preemption on the way to sleep leaves less of the nap."""
    return sum(map(float, re.findall(r"napped \S+ (\S+)", process.out.text())))


def watch(*args, **options):
    """Every request counts as slow and every wait has its stack, however busy the machine is."""
    return start_asp("why", "--exact", "--slower-than", "1ns", "--format", "json", "--duration",
                     "10m", *args, **options)


def stop_after_replies(tracer, *servers):
    """A reply is seen only as its send returns, which can be after the client has it."""
    for process in servers:
        wait_until_asleep(process.pid)
    return tracer.stop()


class Client:
    def __init__(self, address=FRONT, wrap=lambda plain: plain):
        if isinstance(address, int):
            self.socket = wrap(socket.create_connection(("127.0.0.1", address)))
        else:
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.connect("\0" + address)
        defer(self.socket.close)

    def send(self, path):
        self.socket.sendall(f"GET {path} HTTP/1.1\r\n\r\n".encode())
        return self

    def receive(self, replies=1):
        data = b""
        while data.count(b"\r\n\r\n") < replies or data.endswith(b"\n"):
            data += self.socket.recv(4096) or sys.exit("the server has gone")

    def get(self, path, times=1):
        """Returns the seconds that they took."""
        start = time.monotonic()
        for _ in range(times):
            self.send(path).receive()
        return time.monotonic() - start


def get_together(path, count):
    clients = [Client().send(path) for _ in range(count)]
    for client in clients:
        client.socket.shutdown(socket.SHUT_WR)
    for client in clients:
        client.receive()


def service_at(result, address=FRONT):
    (row,) = (row for row in result.rows("services")
              if (row["port"] or row["path"]) in (address, f"@{address}"))
    return row


def causes_of(result, address=FRONT, function=None, **fields):
    """The heaviest come first."""
    title = service_at(result, address)["service"]
    return [row for row in result.rows("causes")
            if row["service"] == title and fields.items() <= row.items()
            and (not function or function in (row["frames"] or []))]


def seconds_in(rows):
    return sum(row["time_ns"] for row in rows) / 1e9
