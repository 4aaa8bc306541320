# SPDX-License-Identifier: MIT
"""Clients and servers for the tests of asp-red, to run in a Peer."""
import os
import select
import socket
import time

from harness import start_asp, wait_until
from network import receive, send

PORT = 4000


def trace(*args, **options):
    return start_asp("red", "--format", "json", *args, **options)


def share_a_cpu(*peers):
    """A hypervisor can stop one CPU inside a probe for as long as a request takes on the other."""
    for peer in peers:
        os.sched_setaffinity(peer.pid, {0})


def by_port(peer, result):
    return {row["port"]: row for row in peer.rows(result, "services")}


def serve(connection, count, delay=0, request=1, reply=1):
    """Returns the nanoseconds that it spent between having a request and answering it."""
    spent = 0
    for _ in range(count):
        receive(connection, request)
        began = time.monotonic_ns()
        if delay:
            time.sleep(delay)
        spent += time.monotonic_ns() - began
        send(connection, reply)
    return spent


def ask(client, count, request=1, reply=1):
    """Returns the nanoseconds that it waited in all."""
    began = time.monotonic_ns()
    for _ in range(count):
        send(client, request)
        receive(client, reply)
    return time.monotonic_ns() - began


def exchange(server, connection, client, sock, count, delay=0, **sizes):
    server.begin(serve, connection, count, delay, **sizes)
    waited = client(ask, sock, count, **sizes)
    return server.result(), waited


def await_readable(sock):
    select.select([sock], [], [])


def await_closed(sock):
    wait_until(lambda: sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) == b"\7")


def outcomes(rows, key, count="calls"):
    """For each row: how many there were, how many were answered, and the errors."""
    assert len({row[key] for row in rows}) == len(rows)
    return {row[key]: (row[count], row["duration_ns"]["count"], row["errors_by_cause"])
            for row in rows}
