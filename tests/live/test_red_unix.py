# SPDX-License-Identifier: MIT
"""asp-red on Unix sockets, at both ends."""
import contextlib
import resource
import socket
import time

import pytest
from network import Peer, accept, await_row, close, connect_unix, listen_unix, receive, send
from red_support import ask, exchange, outcomes, serve, share_a_cpu, trace

ON_6_1 = pytest.mark.guest("host", "6.1")


def at_both_ends(result):
    services = outcomes(result.rows("unix_services"), "path", "requests")
    assert outcomes(result.rows("calls"), "path") == services
    return services


@ON_6_1
def test_counts_and_durations_between_namespaces(tmp_path):
    client, server = Peer("client"), Peer("server")
    share_a_cpu(client, server)
    fast, slow, bulk, late = (str(tmp_path / name) for name in ("fast", "slow", "bulk", "late"))
    listeners = {path: server(listen_unix, path) for path in (fast, slow, bulk)}
    (old,) = client(connect_unix, fast)
    tracer = trace("-p", f"{server.pid},{client.pid}")

    exchange(server, server(accept, listeners[fast]), client, old, 200)
    (sock,) = client(connect_unix, slow)
    began = time.monotonic_ns()
    client(send, sock)
    time.sleep(0.05)  # in the accept queue
    server(serve, server(accept, listeners[slow]), 1)
    waited = time.monotonic_ns() - began
    time.sleep(0.05)  # the reply has come, though it is not read
    client(receive, sock)
    for path, listener in (bulk, listeners[bulk]), (late, server(listen_unix, late)):
        (sock,) = client(connect_unix, path)
        exchange(server, server(accept, listener), client, sock, 5, request=500_000, reply=500_000)
    result = tracer.stop()

    assert at_both_ends(result) == {fast: (200, 200, {}), slow: (1, 1, {}), bulk: (5, 5, {}),
                                    late: (5, 5, {})}
    services, calls = result.rows("unix_services"), result.rows("calls")
    assert {(row["pid"], row["netns"]) for row in services} == {(server.pid, server.netns)}
    assert {(row["pid"], row["callee_pid"]) for row in calls} == {(client.pid, server.pid)}
    for row in services[-1], calls[-1]:
        assert 50e6 <= row["duration_ns"]["sum"] <= waited


def read_the_end(sock):
    with contextlib.suppress(ConnectionResetError):
        assert not sock.recv(1)


def say_goodbye(sock):
    send(sock, 5)
    sock.close()


@ON_6_1
def test_failures_and_goodbyes():
    server = Peer("server")
    client = Peer("client", beside=server)
    share_a_cpu(client, server)
    names = ["unread", "dropped", "abandoned", "quit", "log", "drained", "waiting"]
    listeners = {name: server(listen_unix, f"\0{name}") for name in names}
    tracer = trace("-p", f"{server.pid},{client.pid}")
    ends = {name: (*client(connect_unix, f"\0{name}"), server(accept, listeners[name]))
            for name in names}

    for name in "unread", "dropped":
        sock, connection = ends[name]
        client(send, sock)
        if name == "dropped":
            server(receive, connection)
        server(close, connection)
        client(read_the_end, sock)

    client(send, ends["abandoned"][0], 500)
    client(close, ends["abandoned"][0])

    sock, connection = ends["quit"]
    exchange(server, connection, client, sock, 1)
    client(say_goodbye, sock)
    server(receive, connection, 5)

    sock, connection = ends["log"]
    client(socket.socket.shutdown, sock, socket.SHUT_RD)
    client(send, sock, 500)
    server(receive, connection, 500)
    client(close, sock)

    sock, connection = ends["drained"]  # as in FastCGI, the request's end is read after the reply
    for _ in range(2):
        client(send, sock, 500)
        server(serve, connection, 1, request=400)
        client(receive, sock)
        for _ in range(2):
            server(receive, connection, 50)
    server(close, connection)
    client(read_the_end, sock)

    client(send, ends["waiting"][0])

    result = tracer.stop()
    services = outcomes(result.rows("unix_services"), "path", "requests")
    assert services.pop("@log") == (0, 0, {})
    assert services == outcomes(result.rows("calls"), "path") == {
        "@unread": (1, 0, {"reset": 1}), "@dropped": (1, 0, {"unanswered": 1}),
        "@abandoned": (1, 0, {"unanswered": 1}), "@quit": (1, 1, {}), "@drained": (2, 2, {}),
        "@waiting": (1, 0, {})}


def serve_each(listener, count):
    for _ in range(count):
        with accept(listener) as connection:
            serve(connection, 1)


def ask_each(name, count):
    for _ in range(count):
        with connect_unix(name)[0] as sock:
            ask(sock, 1)


def allow_files(count):
    resource.setrlimit(resource.RLIMIT_NOFILE, (count + 100,) * 2)


def accept_many(listener, count):
    return [accept(listener) for _ in range(count)]


def send_to_each(socks):
    for sock in socks:
        send(sock)


def answer_each(connections):
    for connection in connections:
        serve(connection, 1)


def test_many_connections_add_up_over_intervals():
    server = Peer("server")
    client = Peer("client", beside=server)
    listener = server(listen_unix, "\0many")
    tracer = trace("-p", f"{server.pid},{client.pid}", "--interval", "50ms")
    await_row(tracer, "unix_services", path="@many")
    server.begin(serve_each, listener, 3000)
    client(ask_each, "\0many", 3000)
    server.result()
    for peer in server, client:
        peer(allow_files, 10_000)
    server.begin(accept_many, listener, 10_000)
    client(send_to_each, client(connect_unix, "\0many", 10_000))
    server(answer_each, server.result())
    result = tracer.stop()
    for table, count in ("unix_services", "requests"), ("calls", "calls"):
        rows = result.rows(table)
        assert sum(row[count] for row in rows) == 13_000
        assert sum(row["duration_ns"]["count"] for row in rows) == 13_000
        assert not any(row["errors"] for row in rows)
