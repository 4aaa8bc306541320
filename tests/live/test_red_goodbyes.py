# SPDX-License-Identifier: MIT
"""asp-red tells a client's last message, which needs no reply, from a request that got none."""
import contextlib
import itertools
import os
import socket
import ssl
import time

import pytest
from harness import Process, run, wait_until
from harness.disturbance import Disturbed
from network import Peer, accept, connect, listen, receive, send
from red_support import PORT, ask, await_readable, by_port, serve, trace


def warmed_up(peer, port, sizes=(200,)):
    """The two ends of a connection that has had requests answered: by default, a login."""
    listener = peer(listen, port)
    sock, connection = peer(connect, port), peer(accept, listener)
    for size in sizes:
        peer(send, sock, size)
        peer(serve, connection, 1, request=size)
        peer(receive, sock)
    return sock, connection


def verdicts(server, tracer):
    result = tracer.stop()
    rows, seconds = by_port(server, result), result.report()["duration_ns"] / 1e9
    for row in rows.values():
        assert row["requests_per_second"] == pytest.approx(row["requests"] / seconds)
    return {port: (row["requests"], row["errors_by_cause"]) for port, row in rows.items()}


def play(sock, connection, size, *steps):
    """Sends a last message and acts both parts, so that no scheduler comes between the steps.

    Returns the seconds that it took, without the waits.
    """
    actions = {
        "read": lambda: receive(connection, size), "reply": lambda: send(connection, 24),
        "wait": lambda: time.sleep(0.15), "client closes": sock.close, "with the FIN": sock.close,
        "server closes": connection.close, "server sees it": lambda: await_readable(connection),
        # Or the two FINs may cross, which is a goodbye.
        "client sees it": lambda: await_readable(sock)}
    began = time.monotonic()
    sock.send(bytes(size), socket.MSG_MORE if steps[0] == "with the FIN" else 0)
    for step in steps:
        actions[step]()
    return time.monotonic() - began - 0.15 * steps.count("wait")


def require_quick(goodbye_seconds, errors_by_port):
    """A goodbye is told by its timing, so one that a stall held up for 10 ms may not be one."""
    for port, seconds in goodbye_seconds.items():
        if errors_by_port[port] and seconds > 0.01:
            raise Disturbed(f"a goodbye took {seconds * 1000:.0f} ms")


ENDINGS = [
    # A quit or a close_notify, whichever side is first to close.
    (5, ["read", "server closes", "client closes"], (1, {})),
    (24, ["read", "client closes", "server sees it", "server closes"], (1, {})),
    (51, ["server sees it", "server closes", "client closes"], (1, {})),
    # A goodbye of a size that asp does not know, from a client that does not wait.
    (40, ["with the FIN", "read", "wait", "server closes"], (1, {})),
    # A reply to a goodbye, which the client does not stay for.
    (14, ["with the FIN", "read", "reply", "server closes"], (1, {})),
    (14, ["read", "reply", "client closes", "server closes"], (2, {})),
    # The server's own close_notify, after the client has closed or just before.
    (0, ["client closes", "server sees it", "reply", "server closes"], (1, {})),
    (0, ["reply", "server closes", "client closes"], (1, {})),
    # Requests that the server drops.
    (14, ["read", "server closes", "client sees it", "client closes"], (2, {"unanswered": 1})),
    (500, ["read", "server closes", "client closes"], (2, {"unanswered": 1})),
    (500, ["with the FIN", "read", "server closes"], (2, {"unanswered": 1})),
    (5, ["read", "wait", "server closes", "client closes"], (2, {"unanswered": 1})),
    # Requests that the client gives up on.
    (5, ["read", "wait", "client closes", "server closes"], (2, {"unanswered": 1})),
    (40, ["read", "wait", "client closes", "reply", "server closes"], (2, {"reset": 1})),
]


def run_first():
    """A goodbye is told by its timing, so the machine's other work must wait."""
    os.nice(-20)


@pytest.mark.matrix
def test_a_goodbye_is_no_error_but_a_dropped_request_is():
    peer = Peer("both")
    tracer = trace("-p", peer.pid)
    peer(run_first)
    goodbyes = {}
    for port, (size, steps, (_, errors)) in enumerate(ENDINGS, PORT):
        seconds = peer(play, *warmed_up(peer, port), size, *steps)
        if not errors:
            goodbyes[port] = seconds
    found = verdicts(peer, tracer)
    require_quick(goodbyes, {port: errors for port, (_, errors) in found.items()})
    assert found == dict(enumerate((verdict for *_, verdict in ENDINGS), PORT))


@pytest.mark.matrix
def test_earlier_requests_tell_a_request_from_a_goodbye_and_each_is_counted():
    dropped = ["read", "server closes", "client sees it", "client closes"]
    abandoned = ["with the FIN", "read", "server closes"]
    unread = ["server sees it", "server closes", "client closes"]
    cases = [
        # With no long message before it, it is not TLS, nor has anyone logged in.
        ([30], 24, dropped, "unanswered"), ([30], 27, dropped, "unanswered"),
        ([1], 5, dropped, "unanswered"),
        # The server has answered that size.
        ([200, 24, 30], 24, dropped, "unanswered"), ([200, 24], 24, abandoned, "unanswered"),
        ([27], 27, abandoned, "unanswered"), ([6], 6, dropped, "unanswered"),
        # It cannot have obeyed a quit that it never read.
        ([200], 5, unread, "reset"), ([200], 6, unread, "reset"),
        # Goodbyes, some after a ping of the same size.
        ([200], 24, dropped, None), ([10], 6, dropped, None), ([30], 40, abandoned, None),
        ([40, 5], 5, dropped, None), ([200, 27], 27, dropped, None), ([14], 14, abandoned, None),
    ]
    peer = Peer("both")
    tracer = trace("-p", peer.pid)
    peer(run_first)
    goodbyes = {}
    for port, (earlier, size, steps, error) in enumerate(cases, PORT):
        seconds = peer(play, *warmed_up(peer, port, earlier), size, *steps)
        if not error:
            goodbyes[port] = seconds
    rows = [row for _, row in sorted(by_port(peer, tracer.stop()).items())]
    require_quick(goodbyes, {row["port"]: row["errors"] for row in rows})
    assert [row["errors_by_cause"] for row in rows] == [
        {error: 1} if error else {} for *_, error in cases]
    assert [(row["requests"], row["goodbyes"]) for row in rows] == [
        (len(earlier) + 1, 0) if error else (len(earlier), 1) for earlier, *_, error in cases]


def test_a_goodbye_whose_fin_crosses_the_servers():
    peer = Peer("both")
    tracer = trace("-p", peer.pid)
    peer(run_first)
    ends = warmed_up(peer, PORT)
    peer.drop("tcp flags & fin == fin")
    peer(play, *ends, 40, "client closes", "read", "server closes")
    peer.drop(f"tcp sport {PORT} tcp flags & fin == fin")
    wait_until(lambda: "CLOSING" in peer.run("ss", "-tn", f"sport = {PORT}").stdout)
    assert verdicts(peer, tracer) == {PORT: (1, {})}


@pytest.fixture
def certificate(tmp_path):
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", "/CN=test", "-keyout", tmp_path / "both.pem", "-out", tmp_path / "both.pem")
    return tmp_path / "both.pem"


def serve_tls(listener, certificate, notifies):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    with context.wrap_socket(accept(listener), server_side=True) as connection:
        while connection.recv(100):
            connection.send(b"ok")
        with contextlib.suppress(OSError):
            if notifies:
                connection.unwrap()


def ask_tls(port, version, ciphers, notifies):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.maximum_version = version
    context.set_ciphers(ciphers)
    with context.wrap_socket(connect(port)) as sock:
        ask(sock, 3, reply=2)
        with contextlib.suppress(OSError):
            if notifies:
                sock.unwrap()


def quit_redis(waits):
    sock = connect(6379)
    sock.sendall(b"PING\r\n")
    receive(sock, len("+PONG\r\n"))
    sock.sendall(b"*1\r\n$4\r\nQUIT\r\n")
    if waits:
        receive(sock, len("+OK\r\n"))
    sock.close()


def test_redis_clients_that_quit_are_no_errors():
    server = Process("nice", "-n", -20, "redis-server", "--bind", "127.0.0.1", "--save", "")
    wait_until(lambda: "Ready to accept" in server.out.text())
    tracer = trace("-p", server.pid)
    client = Peer("client", beside=server)
    client(run_first)
    for waits in [True, False] * 10:
        client(quit_redis, waits)
    wait_until(lambda: not run("ss", "-Htn", "sport = 6379").stdout)
    (row,) = tracer.stop().rows("services")
    assert row["errors_by_cause"] == {} and row["requests"] >= 30


def test_healthy_tls_has_no_errors(certificate):
    server = Peer("server")
    client = Peer("client", beside=server)
    tracer = trace("-p", f"{server.pid},{client.pid}")
    suites = [(ssl.TLSVersion.TLSv1_3, "DEFAULT"), (ssl.TLSVersion.TLSv1_2, "AESGCM"),
              (ssl.TLSVersion.TLSv1_2, "CHACHA20")]
    cases = list(itertools.product(suites, (True, False), (True, False)))
    for peer in server, client:
        peer(run_first)
    for port, (suite, client_notifies, server_notifies) in enumerate(cases, PORT):
        server.begin(serve_tls, server(listen, port), certificate, server_notifies)
        client(ask_tls, port, *suite, client_notifies)
        server.result()
    result = tracer.stop()
    rows, calls = by_port(server, result).values(), result.rows("calls")
    assert [row["errors_by_cause"] for row in [*rows, *calls]] == [{}] * 2 * len(cases)
    assert all(row["requests"] == row["duration_ns"]["count"] >= 3 for row in rows)
