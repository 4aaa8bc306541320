# SPDX-License-Identifier: MIT
"""Processes that hold sockets for a test, in network namespaces of their own."""
import contextlib
import ctypes
import json
import multiprocessing
import os
import select
import signal
import socket
import struct
import time
from pathlib import Path

from harness import defer, run, wait_until

CLONE_NEWNET = 0x40000000
IPPROTO_MPTCP = 262
LIBC = ctypes.CDLL(None, use_errno=True)


class Held(int):
    """Stands for a socket that a Peer holds."""


class Peer:
    """A process that runs the test's functions. It has a new network namespace, or beside's.

    peer(function, *args) returns what the function does, with a Held for each socket.
    """

    def __init__(self, name, beside=None, cgroup=None):
        context = multiprocessing.get_context("fork")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, name, beside, cgroup))
        self._process.start()
        far_end.close()
        defer(self.kill)
        self.name, self.pid = name, self._process.pid
        self.result()
        self.netns = os.stat(f"/proc/{self.pid}/ns/net").st_ino
        if not beside:
            self.run("ip", "link", "set", "lo", "up")

    def begin(self, function, *args, **kwargs):
        self._pipe.send((function, args, kwargs))

    def result(self):
        value = self._pipe.recv()
        if isinstance(value, Exception):
            raise value
        return value

    def __call__(self, function, *args, **kwargs):
        self.begin(function, *args, **kwargs)
        return self.result()

    def kill(self):
        self._process.kill()
        self._process.join()

    def run(self, *argv):
        return run("nsenter", f"--net=/proc/{self.pid}/ns/net", *argv)

    def sysctl(self, name, value):
        """Only for settings that belong to its own namespace."""
        self(Path.write_text, Path("/proc/sys/net", name), str(value))

    def counter(self, name):
        """As nstat names them: TcpRetransSegs, TcpExtListenDrops."""
        lines = [line.replace(":", "").split() for file in ("snmp", "netstat")
                 for line in Path(f"/proc/{self.pid}/net/{file}").read_text().splitlines()]
        return next(int(value) for names, values in zip(lines[::2], lines[1::2])
                    for field, value in zip(names, values) if names[0] + field == name)

    def await_connections(self, count):
        """connect() may return before the last packet of the handshake is processed."""
        wait_until(lambda: self.counter("TcpPassiveOpens") >= count, f"{count} connections")

    def drop(self, match, hook="input"):
        """Has nftables drop the packets that match, in place of any earlier rule."""
        self.run("nft", f"flush ruleset; table inet loss {{ chain loss {{ "
                        f"type filter hook {hook} priority 0; {match} counter drop; }}; }}")

    def dropped(self):
        return int(self.run("nft", "list ruleset").stdout.split("packets ")[1].split()[0])

    def rows(self, result, table):
        """The rows that are about its namespace."""
        return [row for row in result.rows(table) if row["netns"] == self.netns]

    def fork(self, name):
        """A Peer that is this one's child, and has the sockets that it holds now."""
        return _Child(self, name)


class _Child(Peer):
    def __init__(self, parent, name):
        self._pipe, far_end = multiprocessing.Pipe()
        self.name, self.pid, self.netns = name, parent(_fork, far_end, name), parent.netns
        far_end.close()
        defer(self.kill)
        self.result()

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)


def _fork(pipe, name):
    child = os.fork()
    if not child:
        rename(name)
        _obey(pipe)
    return child


def rename(name):
    Path("/proc/self/comm").write_bytes(os.fsencode(name))


_held = []


def _pack(value):
    if isinstance(value, socket.socket):
        _held.append(value)
        return Held(len(_held) - 1)
    return [_pack(item) for item in value] if isinstance(value, list) else value


def _unpack(value):
    if isinstance(value, Held):
        return _held[value]
    return [_unpack(item) for item in value] if isinstance(value, list) else value


def _serve(pipe, name, beside, cgroup):
    rename(name)
    if cgroup:
        cgroup.add(os.getpid())
    if beside:
        assert not LIBC.setns(os.open(f"/proc/{beside.pid}/ns/net", os.O_RDONLY), CLONE_NEWNET)
    else:
        assert not LIBC.unshare(CLONE_NEWNET)
    _obey(pipe)


def _obey(pipe):
    pipe.send(None)
    while True:
        function, args, kwargs = pipe.recv()
        try:
            pipe.send(_pack(function(*_unpack(list(args)), **kwargs)))
        except Exception as error:
            pipe.send(error)


def join(left, right):
    """Links two peers by veth, as 10.9.0.1 and fd09::1, and 10.9.0.2 and fd09::2."""
    left.run("ip", "link", "add", "wire", "type", "veth", "peer", "wire", "netns", right.pid)
    for number, peer in enumerate((left, right), 1):
        peer.run("sh", "-ec", f"ip addr add 10.9.0.{number}/24 dev wire; "
                              f"ip addr add fd09::{number}/64 dev wire nodad; ip link set wire up")


def _family(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def listen(port, backlog=128, address="127.0.0.1", options=(), protocol=0):
    listener = socket.socket(_family(address), proto=protocol)
    for option in ((socket.SOL_SOCKET, socket.SO_REUSEADDR, 1), *options):
        listener.setsockopt(*option)
    listener.bind((address, port))
    listener.listen(backlog)
    return listener


def connect(port, address="127.0.0.1", wait=True):
    client = socket.socket(_family(address))
    client.setblocking(wait)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    error = client.connect_ex((address, port))
    assert not (wait and error), os.strerror(error)
    return client


def listen_unix(name, backlog=128, kind=socket.SOCK_STREAM):
    listener = socket.socket(socket.AF_UNIX, kind)
    listener.bind(name)
    listener.listen(backlog)
    return listener


def connect_unix(name, count=1, kind=socket.SOCK_STREAM):
    clients = [socket.socket(socket.AF_UNIX, kind) for _ in range(count)]
    for client in clients:
        client.connect(name)
    return clients


def connect_many(count, *args, **kwargs):
    return [connect(*args, **kwargs) for _ in range(count)]


def accept(listener):
    connection, _ = listener.accept()
    if connection.family != socket.AF_UNIX:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def accept_queued(listener):
    connections = []
    while select.select([listener], [], [], 0)[0]:
        connections.append(accept(listener))
    return connections


def queue_length(listener):
    info = listener.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 32)
    return struct.unpack_from("I", info, 24)[0]


def local_port(sock):
    return sock.getsockname()[1]


def send(sock, size=1):
    sock.sendall(bytes(size))


def receive(sock, size=1):
    while size:
        data = sock.recv(min(size, 1 << 20))
        assert data
        size -= len(data)


def close(socks):
    for sock in socks if isinstance(socks, list) else [socks]:
        sock.close()


def abort(socks):
    """Closes with a reset, which leaves nothing behind to retransmit."""
    for sock in socks if isinstance(socks, list) else [socks]:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        sock.close()


def hand_on(sock):
    """Leaves the socket to a child, as a daemon does, and returns the child's PID."""
    child = os.fork()
    if not child:
        LIBC.prctl(1, 9)  # PR_SET_PDEATHSIG, SIGKILL
        time.sleep(3600)
    sock.close()
    return child


def await_row(tracer, table, **fields):
    """Waits for a report from now on to have such a row. The tracer must write JSON."""
    seen = tracer.out.text().count("\n")
    wait_until(lambda: any(fields.items() <= row.items()
                           for line in tracer.out.text().split("\n")[seen:-1]
                           for row in json.loads(line)["tables"].get(table, [])), f"{fields}")
