# SPDX-License-Identifier: MIT
"""asp-red's table of who calls whom: over TCP, with HTTP's errors, and DNS."""
import contextlib
import os
import pty
import socket
import struct
import termios
import time
from pathlib import Path

import pytest
from harness import defer, run, start_asp
from network import (LIBC, Peer, abort, accept, close, connect, join, listen, listen_unix, receive,
                     send)
from red_support import (PORT, await_closed, await_readable, exchange, outcomes, serve,
                         share_a_cpu, trace)

ON_6_1 = pytest.mark.guest("host", "6.1")
CLONE_NEWNS = 0x20000
SERVFAIL, NXDOMAIN = 2, 3


@ON_6_1
def test_calls_are_timed_and_their_callee_is_found_behind_nat():
    client, server = Peer("client"), Peer("server")
    join(client, server)
    server.run("nft", "table ip nat { chain in { type nat hook prerouting priority 0; "
                      f"tcp dport 80 dnat to 10.9.0.2:{PORT + 1}; }}; }}")
    fast = server(listen, PORT, address="::")
    hidden = server(listen, PORT + 1, address="10.9.0.2",
                    options=[(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 30)])
    old = client(connect, PORT, "fd09::2")
    tracer = trace("-p", client.pid)

    exchange(server, server(accept, fast), client, old, 50, request=100_000, reply=100_000)
    began = time.monotonic_ns()
    sock = client(connect, 80, "10.9.0.2")
    client(send, sock)
    spent = server(serve, server(accept, hidden), 1, delay=0.05)
    client(receive, sock)
    waited = time.monotonic_ns() - began
    result = tracer.stop()

    rows = result.rows("calls")
    assert outcomes(rows, "address") == {"fd09::2": (50, 50, {}), "10.9.0.2": (1, 1, {})}
    assert [(row["pid"], row["netns"], row["port"], row["callee_pid"], row["callee"])
            for row in rows] == [(client.pid, client.netns, port, server.pid, f"server:{port}")
                                 for port in (PORT, 80)]
    assert 50e6 <= spent <= rows[1]["duration_ns"]["sum"] <= waited
    assert rows[0]["calls_per_second"] == pytest.approx(50e9 / result.report()["duration_ns"])
    assert not result.rows("services")


def say_goodbye(sock):
    send(sock, 5)
    sock.close()


@ON_6_1
def test_each_failed_call_has_its_cause():
    server = Peer("server")
    client = Peer("client", beside=server)
    tracer = trace("-p", client.pid)

    def case(port, size=500):
        listener = server(listen, port)
        sock, connection = client(connect, port), server(accept, listener)
        client(send, sock, size)
        server(await_readable, connection)
        return sock, connection

    client(await_closed, client(connect, 4000, wait=False))

    sock, connection = case(4001)  # the server hangs up without reading
    server(close, connection)
    client(await_closed, sock)

    sock, connection = case(4002)  # it reads first
    server(receive, connection, 500)
    server(close, connection)
    client(await_readable, sock)
    client(close, sock)

    client(close, case(4003)[0])  # the client gives up

    sock, connection = case(4004)  # it closes its own half, and gets its reply
    client(socket.socket.shutdown, sock, socket.SHUT_WR)
    server(serve, connection, 1, request=500)
    server(close, connection)
    client(await_closed, sock)

    sock, connection = case(4005)  # a database's session
    server(serve, connection, 1, request=500)
    client(receive, sock)
    client(os.nice, -20)
    client(say_goodbye, sock)

    server.drop("tcp dport 4006")
    sock = client(connect, 4006, wait=False)
    time.sleep(0.11)
    client(abort, sock)

    server.run("nft", "add rule inet loss loss tcp dport 4007 reject with icmp host-unreachable")
    client(await_closed, client(connect, 4007, wait=False))

    case(4008)  # it still waits

    rows = tracer.stop().rows("calls")
    assert outcomes(rows, "port") == {
        4000: (1, 0, {"refused": 1}), 4001: (1, 0, {"reset": 1}), 4002: (1, 0, {"unanswered": 1}),
        4003: (1, 0, {"unanswered": 1}), 4004: (1, 1, {}), 4005: (1, 1, {}),
        4006: (1, 0, {"timeout": 1}), 4007: (1, 0, {"unreachable": 1}), 4008: (1, 0, {})}
    assert {row["port"] for row in rows if row["callee_pid"] is None} == {4000, 4006, 4007}


def serve_http(connection, statuses):
    """Each of the usual system calls sends some."""
    senders = [connection.send, lambda data: connection.sendmsg([data]),
               lambda data: os.write(connection.fileno(), data),
               lambda data: os.writev(connection.fileno(), [data[:17], data[17:]])]
    for number, status in enumerate(statuses):
        receive(connection)
        senders[number % len(senders)](b"HTTP/1.1 %d X\r\n\r\n500 secret" % status)


def ask_http(sock, count):
    for number in range(count):
        send(sock)
        assert sock.recv(100, socket.MSG_PEEK)
        assert sock.recvmsg(100)[0] if number % 2 else os.read(sock.fileno(), 100)


def connect_to(address):
    sock = socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)
    sock.connect(address)
    return sock


def http_servers(server):
    return {("127.0.0.1", PORT): server(listen, PORT), "\0web": server(listen_unix, "\0web")}


def play_http(server, client, listeners, statuses):
    for address, listener in listeners.items():
        sock = client(connect_to, address)
        server.begin(serve_http, server(accept, listener), statuses)
        client(ask_http, sock, len(statuses))
        server.result()


@pytest.mark.parametrize("disable", [pytest.param("", marks=ON_6_1), "sock_send_length"])
def test_http_5xx_is_an_error_at_both_ends(disable):
    server = Peer("server")
    client = Peer("client", beside=server)
    share_a_cpu(client, server)
    listeners = http_servers(server)
    tracer = trace("-p", f"{server.pid},{client.pid}", "--by", "pid", disable=disable)
    play_http(server, client, listeners, [500, 502, 503, 599, 200, 404, 499, 301, 200])
    result = tracer.stop()
    expected = (9, 9, {"http_5xx": 4})
    for table in "services", "unix_services":
        assert outcomes(result.rows(table), "pid", "requests") == {server.pid: expected}
    assert outcomes(result.rows("calls"), "protocol") == {"tcp": expected, "unix": expected}
    assert "secret" not in result.stdout and "HTTP status" not in result.stderr


@pytest.mark.parametrize("address", [("127.0.0.1", PORT), "\0web"], ids=["tcp", "unix"])
def test_the_replies_of_a_worker_outside_the_target_are_not_read(address):
    server = Peer("server")
    client = Peer("client", beside=server)
    listeners = {address: http_servers(server)[address]}
    worker = server.fork("worker")
    tracer = trace("-p", server.pid)
    play_http(worker, client, listeners, [500, 500])
    result = tracer.stop()
    rows = result.rows("services") + result.rows("unix_services")
    assert sorted((row["requests"], row["errors"]) for row in rows) == [(0, 0), (2, 0)]
    assert "HTTP status is not read" in result.stderr


def bind_udp(port):
    sock = socket.socket(type=socket.SOCK_DGRAM)
    sock.bind(("0.0.0.0", port))
    return sock


def answer(sock, codes, delay=0):
    """With no records. A code of None drops the query."""
    for code in codes:
        query, sender = sock.recvfrom(512)
        time.sleep(delay)
        if code is not None:
            sock.sendto(query[:2] + bytes([0x81, 0x80 | code]) + query[4:], sender)


def use_resolver(folder):
    """Gives this process an /etc of its own."""
    Path(folder, "resolv.conf").write_text("nameserver 127.0.0.1\noptions timeout:30\n")
    Path(folder, "nsswitch.conf").write_text("hosts: dns\n")
    assert not LIBC.unshare(CLONE_NEWNS)
    run("sh", "-ec", f"mount --make-rprivate / && mount --bind {folder} /etc")


def resolve(name):
    with contextlib.suppress(socket.gaierror):
        socket.getaddrinfo(name, None)


def query(address, port=53, sends=1, connected=True, waits=True):
    packet = struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + b"\6secret\0\0\1\0\1"
    with socket.socket(type=socket.SOCK_DGRAM) as sock, contextlib.suppress(ConnectionError):
        if connected:
            sock.connect((address, port))
        for _ in range(sends):
            sock.send(packet) if connected else sock.sendto(packet, (address, port))
        if waits:
            sock.recv(512)


@ON_6_1
def test_dns_lookups(tmp_path):
    server = Peer("resolver")
    client = Peer("client", beside=server)
    client(use_resolver, tmp_path)
    sock, other = server(bind_udp, 53), server(bind_udp, 54)
    tracer = trace("-p", client.pid)

    server.begin(answer, sock, [NXDOMAIN, NXDOMAIN], delay=0.02)
    began = time.monotonic_ns()
    client(resolve, b"secret.test.")  # glibc asks two questions at once
    waited = time.monotonic_ns() - began
    server.result()
    for at, codes, address, options in [
            (sock, [SERVFAIL], "127.0.0.2", {}), (sock, [None, 0], "127.0.0.3", {"sends": 2}),
            (sock, [None], "127.0.0.4", {"waits": False}), (other, [0], "127.0.0.5", {"port": 54})]:
        server.begin(answer, at, codes)
        client(query, address, connected=False, **options)
        server.result()
    server(close, sock)
    client(query, "127.0.0.6")

    result = tracer.stop()
    rows = [row for row in result.rows("calls") if row["protocol"] == "dns"]
    assert outcomes(rows, "address") == {
        "127.0.0.1": (2, 2, {}), "127.0.0.2": (1, 1, {"dns_failure": 1}), "127.0.0.3": (1, 1, {}),
        "127.0.0.4": (1, 0, {"timeout": 1}), "127.0.0.6": (1, 0, {"refused": 1})}
    assert (rows[0]["nxdomain"], rows[0]["callee_pid"], rows[0]["port"]) == (2, server.pid, 53)
    assert 20e6 <= rows[0]["duration_ns"]["max"] <= waited
    assert "secret" not in result.stdout


def call_addresses(count):
    for number in range(count):
        connect(PORT, f"127.1.{number >> 8}.{number & 255}", wait=False).close()


def test_calls_beyond_the_room_for_rows_are_counted_as_lost():
    client = Peer("client")
    tracer = trace("-p", client.pid)
    client(call_addresses, 8300)
    result = tracer.stop()
    rows = result.rows("calls")
    counted = sum(row["calls"] + row["errors"] for row in rows)
    assert len(rows) <= 8192
    assert counted + result.report()["lost"]["map_full"] == client.counter("TcpAttemptFails") * 2


def test_text_fits_80_columns():
    server = Peer("a-server-so-long")
    client = Peer("a-client-so-long", beside=server)
    path = "\0" + "long" * 26
    listeners = {**http_servers(server), path: server(listen_unix, path)}
    screen, terminal = pty.openpty()
    defer(os.close, screen)
    termios.tcsetwinsize(terminal, (24, 80))
    tracer = start_asp("red", "-p", f"{server.pid},{client.pid}",
                       under=["sh", "-c", f'exec "$@" >{os.ttyname(terminal)}', "-"])
    play_http(server, client, listeners, [500, 200])
    client(await_closed, client(connect, PORT, "::1", wait=False))
    tracer.stop()
    os.close(terminal)
    text = ""
    with contextlib.suppress(OSError):  # that is how a terminal ends
        while True:
            text += os.read(screen, 4096).decode()
    assert "[::1]:4000" in text and "refused:1" in text and text.count("http_5xx:1") == 6
    assert max(map(len, text.splitlines())) <= 80
