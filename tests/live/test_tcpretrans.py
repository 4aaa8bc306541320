# SPDX-License-Identifier: MIT
"""asp-tcpretrans between two network namespaces, with loss made by nftables."""
import collections
import os
import pty
import signal
import socket
import termios

import pytest
from harness import IN_GUEST, Cgroup, Process, asp, start_asp, wait_until
from network import (IPPROTO_MPTCP, Peer, abort, accept, connect, connect_many, join, listen,
                     local_port, receive, send)
from withheld import with_none_withheld

PORT = 4000
LEFT, RIGHT, RIGHT6 = "10.9.0.1", "10.9.0.2", "fd09::2"


def trace(*args, **options):
    return start_asp("tcpretrans", "--format", "json", *args, **options)


def stop_with_all_seen(tracer):
    return with_none_withheld(tracer.stop(), "retransmit_unseen")


def linked(**options):
    left, right = Peer("asp-left", **options), Peer("asp-right")
    join(left, right)
    return left, right


def total(rows, field="segments"):
    return sum(row[field] for row in rows)


def await_retransmits(peer, count):
    wait_until(lambda: peer.counter("TcpRetransSegs") >= count, "retransmits")


def retransmits(sock):
    return int.from_bytes(sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 104)[100:], "little")


def has_timed_out(sock):
    return sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 3)[2] > 0  # tcpi_retransmits


def transfer(sender, client, receiver, connection, size):
    receiver.begin(receive, connection, size)
    sender(send, client, size)
    receiver.result()
    sender(abort, client)


@pytest.mark.matrix
def test_segments_equal_the_senders_counter():
    sender, receiver = linked()
    listener = receiver(listen, PORT, address="::")
    flows = {RIGHT: (sender(connect, PORT, RIGHT), receiver(accept, listener))}
    tracer = trace("-c", "--drops")
    flows[RIGHT6] = sender(connect, PORT, RIGHT6), receiver(accept, listener)
    ports = {address: sender(local_port, client) for address, (client, _) in flows.items()}
    receiver.drop(f"tcp dport {PORT} meta length gt 200 numgen inc mod 20 10")
    for client, connection in flows.values():
        transfer(sender, client, receiver, connection, 2 << 20)
    result = stop_with_all_seen(tracer)

    rows = sender.rows(result, "flows")
    assert sorted((row["saddr"], row["sport"], row["daddr"], row["dport"], row["pid"])
                  for row in rows) == [(LEFT, ports[RIGHT], RIGHT, PORT, sender.pid),
                                       ("fd09::1", ports[RIGHT6], RIGHT6, PORT, sender.pid)]
    assert total(rows) == sender.counter("TcpRetransSegs") > total(rows, "events")
    assert all(row["rtt_ns"] > 0 and row["state"] == "ESTABLISHED" for row in rows)
    kinds = sum((collections.Counter(row["segments_by_kind"]) for row in rows),
                collections.Counter())
    assert kinds["fast"] == sender.counter("TcpExtTCPFastRetrans") > 0
    drops = [row for row in receiver.rows(result, "drops") if row["reason"] == "NETFILTER_DROP"]
    assert total(drops, "drops") == receiver.dropped()
    assert {(row["daddr"], row["dport"], row["pid"]) for row in drops} == {
        (RIGHT, PORT, receiver.pid), (RIGHT6, PORT, receiver.pid)}


@pytest.mark.matrix
def test_timer_retransmits_go_to_the_owner_and_not_to_a_spinner():
    client, server = linked()
    listener = server(listen, PORT, address=RIGHT, protocol=IPPROTO_MPTCP)
    old = client(connect, PORT, RIGHT)
    server(accept, listener)
    server(listen, PORT + 1, address=RIGHT)
    tracer = trace("-l", "-s")
    new = client(connect, PORT, RIGHT)
    served = server(accept, listener)
    # Under emulation a spinner starves the test, and the idle task stands in for it.
    for cpu in [] if IN_GUEST else sorted(os.sched_getaffinity(0))[:4]:
        Process("nice", "-n", "19", "sh", "-c", "while :; do :; done", cpus=[cpu])
    for peer in client, server:
        peer.drop(f"tcp sport {{ {PORT}, {PORT + 1} }}" if peer is client else f"tcp dport {PORT}")
    client(send, old, 4000)
    server(send, served, 100)
    half_open = client(connect, PORT + 1, RIGHT, wait=False)
    wait_until(lambda: client.counter("TcpExtTCPSynRetrans") and
               server.counter("TcpExtTCPSynRetrans"))
    wait_until(lambda: client(has_timed_out, old) and
               server.counter("TcpRetransSegs") > server.counter("TcpExtTCPSynRetrans"))
    tracer.expect('{"schema"')
    before = [peer.counter("TcpRetransSegs") for peer in (client, server)]
    result = tracer.stop() if IN_GUEST else stop_with_all_seen(tracer)

    for peer, least in zip((client, server), before):
        events = peer.rows(result, "events")
        assert {(event["pid"], event["comm"]) for event in events} == {(peer.pid, peer.name)}
        assert least <= total(events) <= peer.counter("TcpRetransSegs")
    seen = {(event["kind"], event["state"], event["sport"], event["dport"])
            for peer in (client, server) for event in peer.rows(result, "events")}
    old, new, half_open = (client(local_port, sock) for sock in (old, new, half_open))
    assert seen >= {("probe", "ESTABLISHED", old, PORT), ("timeout", "ESTABLISHED", old, PORT),
                    ("syn", "SYN_SENT", half_open, PORT + 1),
                    ("synack", "SYN_RECV", PORT + 1, half_open)}
    assert any(ports == [PORT, new] for _, _, *ports in seen)
    first = {event["kind"]: event for event in reversed(client.rows(result, "events"))}
    assert 0 < (first["probe"]["seq"] - first["timeout"]["seq"]) % 2**32 < 4000
    assert first["syn"]["rtt_ns"] is None


def stall(left, right, count=1, address=RIGHT, port=PORT):
    """Connections from left whose data is dropped until the test ends."""
    right(listen, port, 4096, address)
    clients = left(connect_many, count, port, address)
    right.drop("meta l4proto tcp meta length gt 200")
    for client in clients:
        left(send, client, 500)
    return clients


@pytest.mark.parametrize("option", ["-p", "--comm", "--cgroup"])
def test_the_target_is_the_owner(option):
    cgroup = Cgroup()
    left, right = linked(cgroup=cgroup)
    other = Peer("other", beside=left)
    tracer = trace("-c", "--drops", option,
                   {"--comm": left.name, "--cgroup": cgroup.path}.get(option, left.pid))
    (unwanted,), (wanted,) = stall(other, right, port=PORT + 1), stall(left, right)
    wait_until(lambda: other(retransmits, unwanted) and left(retransmits, wanted) > 1)
    result = tracer.stop()
    assert [(row["pid"], row["dport"]) for row in result.rows("flows")] == [(left.pid, PORT)]
    assert not result.rows("drops")


def test_totals_by_peer_and_by_process():
    left, right = linked()
    tracers = {args: trace("-p", left.pid, *args.split())
               for args in ("--by peer", "--by pid", "-c -4", "-c -6")}
    clients = stall(left, right, 3) + stall(left, right, 2, RIGHT6)
    wait_until(lambda: all(left(retransmits, client) for client in clients))
    left(abort, clients)
    rows = {args: stop_with_all_seen(tracer).rows("flows") for args, tracer in tracers.items()}

    segments = left.counter("TcpRetransSegs")
    assert sorted(row["daddr"] for row in rows["--by peer"]) == [RIGHT, RIGHT6]
    assert total(rows["--by peer"]) == total(rows["-c -4"] + rows["-c -6"]) == segments
    assert [(row["pid"], row["segments"]) for row in rows["--by pid"]] == [(left.pid, segments)]
    assert [row["daddr"] for row in rows["-c -4"] + rows["-c -6"]] == [RIGHT] * 3 + [RIGHT6] * 2


def test_a_burst_degrades_to_counts():
    left, right = linked()
    tracer = trace("-p", left.pid, "--max-lines", 10)
    clients = stall(left, right, 200)
    await_retransmits(left, 400)
    wait_until(lambda: "too many to list" in tracer.err.text())
    left(abort, clients)
    result = tracer.stop()
    events, flows = result.rows("events"), result.rows("flows")
    assert 10 <= len(events) < len(flows)
    unseen = result.lost()["retransmit_unseen"]
    assert total(events) + total(flows) + unseen == left.counter("TcpRetransSegs")


def knock(count):
    """Sends one SYN each to places where nothing listens."""
    for number in range(count):
        with socket.socket() as client:
            assert client.connect_ex((f"127.0.1.{number // 1000}", 1000 + number % 1000))


def test_a_full_ring_and_a_full_table_lose_nothing():
    peer = Peer("knocker")
    tracer = trace("--drops", "--max-lines", 1000000)
    tracer.send_signal(signal.SIGSTOP)
    peer(knock, 35000)
    tracer.send_signal(signal.SIGCONT)
    result = tracer.stop()
    listed, counted = ([row for row in peer.rows(result, table) if row["reason"] == "NO_SOCKET"]
                       for table in ("events", "drops"))
    assert listed and any(row["dport"] is None for row in counted)
    assert 35000 - result.lost()["recursion"] <= len(listed) + total(counted, "drops") <= 35000


@pytest.mark.matrix
def test_what_the_kernel_does_not_trace_is_counted_as_lost():
    """Failed attempts on older kernels, and on some newer ones a few timers in a hundred."""
    left, right = linked()
    tracer, other_version = trace("-c", "-p", left.pid), trace("-c", "-6", "-p", left.pid)
    clients = stall(left, right, 20 if IN_GUEST else 1000)
    await_retransmits(left, 2 * len(clients))
    left.drop("meta l4proto tcp", hook="output")
    wait_until(lambda: left.counter("TcpExtTCPRetransFail") >= len(clients))
    left(abort, clients)
    result = tracer.stop()
    rows = result.rows("flows")
    failed = sum(row["failed"] or 0 for row in rows)
    unseen = result.lost()["retransmit_unseen"]
    assert total(rows) + failed + unseen == left.counter("TcpRetransSegs")
    if rows[0]["failed"] is None:
        assert unseen >= left.counter("TcpExtTCPRetransFail")
    assert not other_version.stop().lost()


def test_failed_attempts_are_apart_or_null():
    left, right = linked()
    tracer = trace("-c", "-p", left.pid, "-v")
    (client,) = stall(left, right)
    await_retransmits(left, 1)
    left.drop("meta l4proto tcp", hook="output")
    wait_until(lambda: left.counter("TcpExtTCPRetransFail"))
    left(abort, client)
    result = tracer.stop()
    traces_failures = "failed retransmits: traced" in result.stderr
    if traces_failures:
        with_none_withheld(result, "retransmit_unseen")
    (row,) = result.rows("flows")
    failed = left.counter("TcpExtTCPRetransFail")
    assert row["segments"] == left.counter("TcpRetransSegs") - failed
    assert row["failed"] == (failed if traces_failures else None)


def test_an_attempt_that_the_queue_refuses_is_out_of_buffers():
    left, right = linked()
    tracer = trace("-p", left.pid, "-v")
    (client,) = stall(left, right)
    left.run("tc", "qdisc", "add", "dev", "wire", "root", "pfifo", "limit", 0)
    wait_until(lambda: left.counter("TcpExtTCPRetransFail"))
    left(abort, client)
    result = tracer.stop()
    traces_failures = "failed retransmits: traced" in result.stderr
    if traces_failures:
        with_none_withheld(result, "retransmit_unseen")
    assert {row["reason"] for row in result.rows("events") if row["kind"] == "failed"} == (
        {"ENOBUFS"} if traces_failures else set())


@pytest.mark.parametrize("columns, spare", [(80, "SEGS"), (86, "SEGS RTT"),
                                            (130, "STATE SEGS RTT")])
def test_lines_fit_the_terminal(columns, spare):
    left, right = linked()
    terminal, far_end = pty.openpty()
    termios.tcsetwinsize(far_end, (24, columns))
    tracer = start_asp("tcpretrans", "-p", left.pid,
                       under=["sh", "-c", f'exec "$@" >{os.ttyname(far_end)}', "-"])
    stall(left, right)
    with open(terminal) as screen:
        _, heading, line = (screen.readline().rstrip() for _ in range(3))
        tracer.stop()
    os.close(far_end)
    assert set(heading.split()) == {*"TIME PID COMM SADDR SPORT DADDR DPORT KIND".split(),
                                    *spare.split()}
    assert len(heading) == len(line) <= columns and line.index(RIGHT) == heading.index("DADDR")


def test_lines_come_as_they_happen_without_root():
    left, right = linked()
    tracer = start_asp("tcpretrans", "-p", left.pid, caps=["bpf", "perfmon"])
    stall(left, right)
    assert tracer.expect("  ").split() == (
        "TIME PID COMM SADDR SPORT DADDR DPORT STATE KIND SEGS RTT".split())
    _, pid, comm, saddr, _, daddr, dport, *_ = tracer.expect().split()
    assert (pid, comm, saddr, daddr, dport) == (str(left.pid), left.name, LEFT, RIGHT, str(PORT))
    tracer.stop()


def test_what_cannot_be_done_is_named():
    assert "-4 and -6" in asp("tcpretrans", "-4", "-6", status=2).stderr
    assert "leave out --drops" in asp("tcpretrans", "--drops", disable="kfree_skb", status=1).stderr
