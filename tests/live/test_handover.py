# SPDX-License-Identifier: MIT
"""Listeners that pass to another process during the trace, as the network commands see them."""
import os
import shutil
import socket

import pytest
from harness import Cgroup, start_asp, wait_until
from network import (Peer, accept, await_row, close, connect, listen, listen_unix, receive, send)

PORT = 4000


def trace(command, *args):
    return start_asp(command, "--format", "json", *args)


def request(client, sock, server, connection, count=1):
    for _ in range(count):
        client(send, sock)
        server(receive, connection)
        server(send, connection)
        client(receive, sock)


def totals(rows, field):
    pids = {row["pid"] for row in rows if row[field]}
    return {pid: sum(row[field] for row in rows if row["pid"] == pid) for pid in pids}


def send_socket(name, sock):
    with socket.socket(socket.AF_UNIX) as channel:
        channel.connect(name)
        socket.send_fds(channel, [b"x"], [sock.fileno()])


def receive_socket(channel):
    return socket.socket(fileno=socket.recv_fds(accept(channel), 1, 1)[1][0])


def pass_socket(sender, sock, receiver):
    channel = receiver(listen_unix, "\0channel")
    sender(send_socket, "\0channel", sock)
    return receiver(receive_socket, channel)


@pytest.mark.matrix
def test_a_forked_server_is_the_target_from_its_first_request():
    opener = Peer("opener")
    client, listener = Peer("client", beside=opener), opener(listen, PORT)
    red, queues, retransmits = (trace(command, "--comm", "asp-heir", *args) for command, *args in
                                [["red"], ["accept"], ["tcpretrans", "--by", "pid"]])
    server = opener.fork("asp-heir")
    sock, connection = client(connect, PORT), server(accept, listener)
    opener.kill()
    request(client, sock, server, connection, 5)
    server.drop(f"tcp sport {PORT}")
    server(send, connection)
    wait_until(lambda: server.counter("TcpRetransSegs") >= 3)  # any one may be withheld

    assert [(row["pid"], row["comm"], row["requests"]) for row in red.stop().rows("services")] == [
        (server.pid, "asp-heir", 5)]
    result = queues.stop()
    untimed = result.lost()["accept_unseen"]
    assert [(row["pid"], row["connections"], row["wait_ns"]["count"] + untimed)
            for row in result.rows("listeners")] == [(server.pid, 1, 1)]
    assert {row["pid"] for row in retransmits.stop().rows("flows")} == {server.pid}


def test_without_a_target_the_listener_leaves_its_dead_opener():
    opener = Peer("opener")
    listener = opener(listen, PORT)
    tracer = trace("red", "--interval", "50ms")
    server = opener.fork("server")
    await_row(tracer, "services", pid=opener.pid, netns=opener.netns)
    opener.kill()
    await_row(tracer, "services", pid=server.pid, comm="server")
    request(server, server(connect, PORT), server, server(accept, listener), 3)
    assert totals(server.rows(tracer.stop(), "services"), "requests") == {server.pid: 3}


@pytest.mark.guest("host", "6.1-amd64")
def test_a_restart_that_passes_the_listener_and_keeps_its_connections():
    old = Peer("old")
    new, client = Peer("new", beside=old), Peer("client", beside=old)
    listener = old(listen, PORT)
    by_pid, only_old, only_new = (trace("red", *args, "--interval", "50ms") for args in
                                  [("--by", "pid"), ("-p", old.pid), ("-p", new.pid)])
    whole_run = trace("accept", "-p", old.pid)
    kept = client, client(connect, PORT), old, old(accept, listener)
    request(*kept, 1)
    queued = client(connect, PORT)

    passed = pass_socket(old, listener, new)
    old(close, listener)
    for tracer in by_pid, only_new:
        await_row(tracer, "services", pid=new.pid)
    request(*kept, 2)
    request(client, queued, new, new(accept, passed), 4)
    request(client, client(connect, PORT), new, new(accept, passed), 8)

    assert totals(old.rows(by_pid.stop(), "services"), "requests") == {old.pid: 3, new.pid: 12}
    assert totals(only_new.stop().rows("services"), "requests") == {new.pid: 12}
    assert totals(only_old.stop().rows("services"), "requests")[old.pid] >= 3
    (row,) = whole_run.stop().rows("listeners")
    assert row["pid"] == old.pid and row["connections"] >= 2


def execute(program, listener, cgroup):
    """As a service manager does, which keeps the listener open. Returns the child's PID."""
    done, executed = os.pipe()
    child = os.fork()
    if not child:
        with open(f"{cgroup}/cgroup.procs", "w") as members:
            members.write("0")
        listener.set_inheritable(True)
        os.execv(program, [program, "--", "60"])
    os.close(executed)
    os.read(done, 1)
    wait_until(lambda: "sleep" in open(f"/proc/{child}/wchan").read())
    return child


@pytest.mark.parametrize("option", ["--comm", "--cgroup"])
def test_socket_activation(option, tmp_path):
    cgroup, manager = Cgroup(), Peer("manager")
    program = shutil.copy(shutil.which("sleep"), tmp_path / "asp-service")
    listener = manager(listen, PORT)
    tracer = trace("accept", option, "asp-service" if option == "--comm" else cgroup.path)
    service = manager(execute, program, listener, cgroup.path)
    manager(connect, PORT)
    manager.await_connections(1)
    assert [(row["pid"], row["comm"], row["connections"])
            for row in tracer.stop().rows("listeners")] == [(service, "asp-service", 1)]
