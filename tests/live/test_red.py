# SPDX-License-Identifier: MIT
"""asp-red, against clients and servers that count and time their own requests."""
import os
import socket
import tempfile

import pytest
from harness import Cgroup, Process, run, start_asp, wait_until
from network import (IPPROTO_MPTCP, Peer, abort, accept, close, connect, connect_many, hand_on,
                     join, listen, queue_length, receive, send)
from red_support import (PORT, await_closed, await_readable, by_port, exchange, outcomes, serve,
                         trace)


def send_file(connection):
    with tempfile.TemporaryFile() as file:
        os.write(file.fileno(), b"x")
        receive(connection)
        os.sendfile(connection.fileno(), file.fileno(), 0, 1)


@pytest.mark.matrix
def test_counts_and_durations_on_old_and_new_connections():
    client, server = Peer("client"), Peer("server")
    join(client, server)
    fast = server(listen, PORT, address="::")
    slow = server(listen, PORT + 1, address="fd09::2")
    bulk = server(listen, PORT + 2, address="0.0.0.0", protocol=IPPROTO_MPTCP)
    old = client(connect, PORT, "10.9.0.2")
    old = server(accept, fast), client, old
    still_queued = client(connect, PORT, "fd09::2")
    tracer = trace()

    exchange(server, *old, 100)
    exchange(server, server(accept, fast), client, still_queued, 100)
    sock = client(connect, PORT + 1, "fd09::2")
    spent, waited = exchange(server, server(accept, slow), client, sock, 20, delay=0.02)
    sock = client(connect, PORT + 2, "10.9.0.2")
    exchange(server, server(accept, bulk), client, sock, 10, request=100_000, reply=300_000)
    result = tracer.stop()

    rows = by_port(server, result)
    assert {port: (row["pid"], row["requests"], row["duration_ns"]["count"], row["errors"])
            for port, row in rows.items()} == {PORT: (server.pid, 200, 200, 0),
                                               PORT + 1: (server.pid, 20, 20, 0),
                                               PORT + 2: (server.pid, 10, 10, 0)}
    assert 20 * 20e6 <= spent <= rows[PORT + 1]["duration_ns"]["sum"] <= waited
    assert rows[PORT]["requests_per_second"] == pytest.approx(
        200e9 / result.report()["duration_ns"])
    assert not client.rows(result, "services")


@pytest.mark.matrix
def test_each_failed_connection_is_one_error():
    server = Peer("server")
    client = Peer("client", beside=server)
    tracer = trace("-p", server.pid)

    def case(port, request=True):
        listener = server(listen, port)
        sock, connection = client(connect, port), server(accept, listener)
        if request:
            client(send, sock)
            server(await_readable, connection)
        return sock, connection

    sock, connection = case(4000)  # all goes well
    server(serve, connection, 1)
    client(receive, sock)
    client(close, sock)
    server(await_readable, connection)
    server(close, connection)

    sock, connection = case(4001)  # the server reads, and hangs up
    server(receive, connection)
    server(close, connection)
    client(abort, sock)

    sock, connection = case(4002)  # it hangs up without reading, which resets
    server(close, connection)

    sock, connection = case(4003, request=False)  # the client resets
    client(abort, sock)
    server(await_closed, connection)

    sock, connection = case(4004)  # the reply is never acknowledged
    server.drop("tcp sport 4004")
    server(socket.socket.setsockopt, connection, socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 100)
    server(serve, connection, 1)
    server(await_closed, connection)

    listener = server(listen, 4005, 1)
    client(connect_many, 2, 4005)
    wait_until(lambda: server(queue_length, listener) == 2)
    left_over = client(connect_many, 3, 4005, wait=False)
    wait_until(lambda: server.counter("TcpExtListenDrops") >= 3)
    client(abort, left_over)

    case(4006)  # the request is still waiting

    rows = by_port(server, tracer.stop())
    assert {port: (row["requests"], row["duration_ns"]["count"], row["errors_by_cause"])
            for port, row in rows.items()} == {
        4000: (1, 1, {}), 4001: (1, 0, {"unanswered": 1}), 4002: (1, 0, {"reset": 1}),
        4003: (0, 0, {"reset": 1}), 4004: (1, 1, {"timeout": 1}),
        4005: (0, 0, {"listen_drop": server.counter("TcpExtListenDrops")}), 4006: (1, 0, {})}
    assert all(row["errors"] == sum(row["errors_by_cause"].values()) for row in rows.values())


def fast_open(port):
    client = socket.socket()
    client.sendto(b"x", socket.MSG_FASTOPEN, ("127.0.0.1", port))
    return client


@pytest.mark.matrix
def test_other_ways_to_ask_and_to_answer():
    server = Peer("server")
    client = Peer("client", beside=server)
    server.sysctl("ipv4/tcp_fastopen", 3)
    deferring = server(listen, 4000, options=[(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 30)])
    greeting, files = server(listen, 4001), server(listen, 4002)
    early = server(listen, 4003, options=[(socket.IPPROTO_TCP, socket.TCP_FASTOPEN, 5)])
    tracer = trace("-p", f"{server.pid},{client.pid}")

    sock = client(connect, 4000)
    client(send, sock)
    server(serve, server(accept, deferring), 1)
    client(receive, sock)

    sock, connection = client(connect, 4001), server(accept, greeting)
    server(send, connection)
    client(receive, sock)
    exchange(server, connection, client, sock, 1)

    sock = client(connect, 4002)
    client(send, sock)
    server(send_file, server(accept, files))
    client(receive, sock)

    for _ in range(2):
        sock = client(fast_open, 4003)
        server(serve, server(accept, early), 1)
        client(receive, sock)
    assert server.counter("TcpExtTCPFastOpenPassive") == 1

    result = tracer.stop()
    counts = {4000: 1, 4001: 1, 4002: 1, 4003: 2}
    assert {port: (row["requests"], row["duration_ns"]["count"])
            for port, row in by_port(server, result).items()} == {
        port: (count, count) for port, count in counts.items()}
    assert outcomes(result.rows("calls"), "port") == {
        port: (count, count, {}) for port, count in counts.items()}


def unfinished_handshake():
    """A Fast Open connection whose request has arrived, but whose last ACK never does."""
    server = Peer("server")
    client = Peer("client", beside=server)
    server.sysctl("ipv4/tcp_fastopen", 3)
    listener = server(listen, PORT, options=[(socket.IPPROTO_TCP, socket.TCP_FASTOPEN, 5)])
    client(fast_open, PORT)  # fetches the cookie
    server(serve, server(accept, listener), 1)
    tracer = trace("-p", server.pid)
    server.drop(f"tcp dport {PORT} tcp flags == ack")
    return tracer, server, client, client(fast_open, PORT), server(accept, listener)


@pytest.mark.matrix
def test_a_fast_open_reply_that_comes_before_the_handshake_ends():
    tracer, server, client, sock, connection = unfinished_handshake()
    server(serve, connection, 1)
    client(receive, sock)
    client(close, sock)
    server(await_readable, connection)
    server(close, connection)
    (row,) = by_port(server, tracer.stop()).values()
    assert server.counter("TcpExtTCPFastOpenPassive") == 1
    assert (row["requests"], row["duration_ns"]["count"], row["errors"]) == (1, 1, 0)


@pytest.mark.parametrize("by_client", [pytest.param(True, marks=pytest.mark.guest("host", "6.1")),
                                       False])
def test_a_fast_open_connection_that_is_reset_before_the_handshake_ends(by_client):
    tracer, server, client, sock, connection = unfinished_handshake()
    if by_client:
        wait_until(server.dropped, "the client to be connected")
        client(abort, sock)
        server(await_closed, connection)
    else:
        server(close, connection)
    (row,) = by_port(server, tracer.stop()).values()
    assert (row["requests"], row["errors_by_cause"]) == (1, {"reset": 1})


@pytest.mark.matrix
def test_old_connections_count_while_any_socket_listens_on_their_port():
    server = Peer("server")
    client = Peer("client", beside=server)
    shared = [(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)]
    staying = server(listen, PORT, options=shared)
    sock, connection = client(connect, PORT), server(accept, staying)
    leaving = server(listen, PORT, options=shared)
    tracer = trace("-p", server.pid)
    server(close, leaving)
    exchange(server, connection, client, sock, 5)
    assert by_port(server, tracer.stop())[PORT]["requests"] == 5


def test_more_services_than_a_cpu_has_rows_for():
    server = Peer("server")
    client = Peer("client", beside=server)
    tracer = trace("-p", server.pid)
    counts = {PORT + number: number for number in range(1, 25)}
    for port, count in counts.items():
        listener, sock = server(listen, port), client(connect, port)
        exchange(server, server(accept, listener), client, sock, count)
    rows = by_port(server, tracer.stop())
    assert {port: row["requests"] for port, row in rows.items()} == counts
    assert {port: row["duration_ns"]["count"] for port, row in rows.items()} == counts


def test_redis_counts_add_up_over_intervals():
    server = Process("redis-server", "--bind", "127.0.0.1", "--save", "")
    wait_until(lambda: "Ready to accept" in server.out.text())
    tracer = trace("-p", server.pid, "--interval", "10ms")
    run("redis-benchmark", "-h", "127.0.0.1", "-q", "-t", "set", "-n", 20000)
    run("redis-benchmark", "-h", "127.0.0.1", "-q", "-t", "get", "-n", 2000, "-k", 0, "-c", 1)
    rows = tracer.stop().rows("services")
    assert {(row["pid"], row["port"]) for row in rows} == {(server.pid, 6379)}
    assert sum(row["requests"] for row in rows) == pytest.approx(22000, rel=0.01)
    assert sum(row["duration_ns"]["count"] for row in rows) == pytest.approx(22000, rel=0.01)


@pytest.mark.parametrize("option", ["-p", "--comm", "--cgroup"])
def test_the_target_is_the_server(option):
    cgroup = Cgroup()
    wanted = Peer("asp-wanted", cgroup=cgroup)
    other = Peer("other", beside=wanted)
    pairs = []
    for port, (server, client) in enumerate([(wanted, other), (other, wanted)], PORT):
        listener = server(listen, port)
        sock = client(connect, port)
        pairs.append((server, server(accept, listener), client, sock))
    tracer = trace(option, {"--comm": wanted.name, "--cgroup": cgroup.path}.get(option, wanted.pid))
    for pair in pairs:
        exchange(*pair, 5)
    assert [(row["port"], row["requests"]) for row in tracer.stop().rows("services")] == [(PORT, 5)]


def test_a_connection_held_by_a_worker_counts_for_its_listener():
    server = Peer("server")
    listener = server(listen, PORT)
    sock = server(connect, PORT)
    worker = server(hand_on, server(accept, listener))
    tracers = [trace("-p", server.pid), trace("-p", worker), trace("--by", "pid")]
    server(send, sock)
    assert [sorted((row["pid"], row["requests"]) for row in server.rows(tracer.stop(), "services"))
            for tracer in tracers] == [[(server.pid, 1)], [(worker, 1)],
                                       [(server.pid, 0), (worker, 1)]]


def test_text_without_root():
    server = Peer("server")
    client = Peer("client", beside=server)
    listener = server(listen, PORT)
    tracer = start_asp("red", "-m", "-p", server.pid, caps=["bpf", "perfmon"])
    sock = client(connect, PORT)
    exchange(server, server(accept, listener), client, sock, 7)
    text = tracer.stop().stdout
    assert f"{server.pid}  server  {server.netns}  {PORT}" in text
    assert "msecs" in text and "count 7 " in text
    assert max(map(len, text.splitlines())) <= 80
