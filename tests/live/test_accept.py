# SPDX-License-Identifier: MIT
"""asp-accept, against queues whose contents are known and the namespace's own counters."""
import os
import re
import select
import socket
import struct
import sys
import time
from pathlib import Path

import pytest
from harness import (ASP, IN_GUEST, Cgroup, Process, asp, only_child, run, start_asp, wait_until,
                     workload)
from network import (IPPROTO_MPTCP, Peer, abort, accept, accept_queued, await_row, close, connect,
                     connect_many, connect_unix, hand_on, listen, listen_unix, local_port,
                     queue_length)
from waits import LAST_CPU

REUSEPORT = [(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)]
TIMER_ERROR = 1 / 16  # the time between two checks, as a share of the wait
TIMER_SLACK_NS = 125_000  # the error that it allows in a short wait
METHODS = [
    pytest.param("", id="best", marks=pytest.mark.matrix),
    pytest.param("fentry", id="kprobe", marks=pytest.mark.guest("6.12")),
    pytest.param("fentry,kprobe", id="timer", marks=pytest.mark.guest("6.1")),
]


def trace(*args, **options):
    return start_asp("accept", "--format", "json", *args, **options)


def by_port(peer, result):
    rows = peer.rows(result, "listeners")
    assert len({row["port"] for row in rows}) == len(rows)
    return {row["port"]: row for row in rows}


def overflow(server, client, listener, port, address="127.0.0.1"):
    """Makes 10 connections to a listener with a backlog of 4, and gives up on the 5 left over."""
    drops = server.counter("TcpExtListenDrops")
    for depth in range(1, 6):
        # connect() may return before the last packet of the handshake is processed.
        client(connect, port, address)
        wait_until(lambda: server(queue_length, listener) == depth)
    left_over = client(connect_many, 5, port, address, wait=False)
    wait_until(lambda: server.counter("TcpExtListenDrops") >= drops + 5)
    client(abort, left_over)


def accepts(result):
    """A wait is timed or lost: a busy machine can hold the timer up for too long."""
    timed = sum(row["wait_ns"]["count"] for row in result.rows("listeners"))
    return timed + result.lost()["accept_unseen"]


def accept_many(listener, count):
    for _ in range(count):
        accept(listener).close()


def connect_and_close(port, count):
    for _ in range(count):
        connect(port).close()


@pytest.mark.parametrize("disable", METHODS)
def test_overflowing_listeners_and_a_blocked_server(disable):
    server = Peer("server")
    client, blocked = Peer("client", beside=server), Peer("blocked", beside=server)
    old = server(listen, 4000, 4)
    blocked.begin(accept, blocked(listen, 4002, address="::1"))
    wait_until(lambda: "accept" in Path(f"/proc/{blocked.pid}/wchan").read_text())
    tracer = trace("-v", disable=disable)
    dual_stack = server(listen, 4001, 4, "::")

    overflow(server, client, old, 4000)
    overflow(server, client, dual_stack, 4001)
    time.sleep(0.3)
    assert len(server(accept_queued, old)) == len(server(accept_queued, dual_stack)) == 5
    client(connect, 4002, "::1")
    blocked.result()
    result = tracer.stop()

    rows = by_port(server, result)
    assert [rows[port]["address"] for port in sorted(rows)] == ["127.0.0.1", "::", "::1"]
    for row in rows[4000], rows[4001]:
        assert (row["pid"], row["comm"]) == (server.pid, "server")
        assert (row["backlog"], row["peak_depth"], row["queued"]) == (4, 5, 0)
        assert row["depth"]["buckets"] == [[depth, depth + 1, 1] for depth in range(1, 6)]
        assert row["connections"] == row["wait_ns"]["count"] == 5
        assert row["wait_ns"]["sum"] >= 5 * 300e6 * (1 - TIMER_ERROR)
        assert row["wait_ns"]["max"] <= result.report()["duration_ns"]
        assert row["drops"] >= 5 and not row["capped"]
    assert rows[4000]["drops"] + rows[4001]["drops"] == server.counter("TcpExtListenDrops")
    assert rows[4002]["pid"] == blocked.pid
    assert rows[4002]["wait_ns"]["count"] + result.lost()["accept_unseen"] == 1
    if disable:
        assert f"accepts: {'timer' if 'kprobe' in disable else 'kprobe'}" in result.stderr


@pytest.mark.matrix
def test_listeners_older_than_the_trace():
    server = Peer("server")
    client, sibling = Peer("client", beside=server), Peer("sibling", beside=server)
    server.sysctl("core/somaxconn", 50)
    stuck, late = server(listen, 4000, 4), server(listen, 4001, 1000)
    overflow(server, client, stuck, 4000)
    client(connect_many, 40, 4001)
    group = [(peer, peer(listen, 4002, 40, options=REUSEPORT)) for peer in (server, sibling)]
    server(listen, 4003, 8, "::", protocol=IPPROTO_MPTCP)
    earlier_drops = server.counter("TcpExtListenDrops")
    tracer = trace()

    client(abort, client(connect_many, 3, 4000, wait=False))
    wait_until(lambda: server.counter("TcpExtListenDrops") >= earlier_drops + 3)
    assert len(server(accept_queued, late)) == 40
    client(connect_many, 30, 4002)
    client(connect_many, 2, 4003)
    server.await_connections(5 + 40 + 30 + 2)
    depths = [peer(queue_length, listener) for peer, listener in group]
    result = tracer.stop()

    rows = by_port(server, result)
    assert (rows[4000]["peak_depth"], rows[4000]["queued"], rows[4000]["connections"]) == (5, 5, 0)
    assert rows[4000]["drops"] == server.counter("TcpExtListenDrops") - earlier_drops
    assert (rows[4001]["backlog"], rows[4001]["somaxconn"], rows[4001]["capped"]) == (50, 50, True)
    assert rows[4001]["peak_depth"] == 40
    assert rows[4001]["wait_ns"]["count"] + result.lost()["accept_unseen"] == 40
    assert rows[4001]["wait_ns"]["max"] <= result.report()["duration_ns"]
    assert (rows[4002]["sockets"], rows[4002]["connections"]) == (2, 30)
    assert (rows[4002]["pid"], rows[4002]["peak_depth"]) == (server.pid, max(depths))
    assert (rows[4003]["pid"], rows[4003]["connections"]) == (server.pid, 2)


def test_a_listener_that_closes_keeps_its_figures():
    server = Peer("server")
    client = Peer("client", beside=server)
    tracer = trace("--no-wait", "-p", server.pid)
    listener = server(listen, 0, 4)
    port = server(local_port, listener)
    overflow(server, client, listener, port)
    server(close, listener)
    (row,) = tracer.stop().rows("listeners")
    assert (row["port"], row["peak_depth"], row["queued"], row["wait_ns"]) == (port, 5, 0, None)
    assert row["drops"] == server.counter("TcpExtListenDrops")


def test_a_recording_does_not_add_up_what_stays_queued(tmp_path):
    server, recording = Peer("server"), tmp_path / "run.asp"
    members = [server(listen, 4000, options=REUSEPORT) for _ in range(2)]
    server(connect_many, 9, 4000)
    wait_until(lambda: sum(server(queue_length, member) for member in members) == 9)
    asp("accept", "-p", server.pid, "-o", recording, "10ms", 5)
    (row,) = asp("report", recording, "--format", "json").rows("listeners")
    assert (row["sockets"], row["queued"]) == (2, 9)


def test_a_socket_that_listens_again_does_not_repeat_its_drops():
    server = Peer("server")
    client, listener = Peer("client", beside=server), server(listen, 4000, 4)
    tracer = trace("--no-wait", "-p", server.pid)
    for _ in range(2):
        overflow(server, client, listener, 4000)
        server(socket.socket.shutdown, listener, socket.SHUT_RD)
        server(socket.socket.listen, listener, 4)
    (row,) = tracer.stop().rows("listeners")
    assert row["drops"] == server.counter("TcpExtListenDrops")


def bound(port):
    sock = socket.socket()
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.bind(("127.0.0.1", port))
    return sock


def send_stray_resets(port, count):
    """From a port that has no connection, so they reach the listener."""
    header = struct.pack("!HHIIBBHHH", 9, port, 0, 0, 5 << 4, 4, 0, 0, 0)
    words = struct.unpack("!16H", socket.inet_aton("127.0.0.1") * 2
                          + struct.pack("!HH", socket.IPPROTO_TCP, len(header)) + header)
    checksum = -sum(words) % 0xffff
    with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP) as raw:
        for _ in range(count):
            raw.sendto(header[:16] + struct.pack("!HH", checksum, 0), ("127.0.0.1", 0))


def test_a_late_reset_is_no_drop():
    server = Peer("server")
    client = Peer("client", beside=server)
    overflow(server, client, server(listen, 4000, 4), 4000)
    server(listen, 4001)
    tracer = trace("-p", server.pid)
    client(send_stray_resets, 4001, 3)
    wait_until(lambda: ",d3)" in server.run("ss", "-Hltm", "sport = 4001").stdout)
    assert by_port(server, tracer.stop())[4001]["drops"] == 0


@pytest.mark.matrix
def test_a_listen_that_fails_is_no_listener():
    server = Peer("server")
    rival = Peer("rival", beside=server)
    late = rival(bound, 4000)
    server(listen, 4000)
    tracer = trace("--no-wait", "--by", "pid")
    with pytest.raises(OSError, match="in use"):
        rival(socket.socket.listen, late)
    assert [row["pid"] for row in server.rows(tracer.stop(), "listeners")] == [server.pid]


def test_intervals_add_up():
    server = Peer("server")
    client = Peer("client", beside=server)
    listener = server(listen, 4000, 4000)
    tracer = trace("-p", server.pid, "--interval", "10ms")
    server.begin(accept_many, listener, 3000)
    client(connect_and_close, 4000, 3000)
    server.result()
    result = tracer.stop()
    rows, lost = result.rows("listeners"), result.lost()["recursion"]
    assert sum(1 for row in rows if row["connections"]) > 1
    assert 3000 - lost <= sum(row["connections"] for row in rows) <= 3000
    assert 3000 - lost <= accepts(result) <= 3000


@pytest.mark.parametrize("option", ["-p", "--tid", "--comm",
                                    pytest.param("--cgroup", marks=pytest.mark.matrix)])
def test_the_target_is_the_owner_not_the_client(option):
    cgroup = Cgroup()
    server = Peer("asp-wanted", cgroup=cgroup.child())
    other = Peer("other", beside=server)
    server(listen, 4000)
    other(listen, 4001)
    tracer = trace(option, {"--comm": server.name, "--cgroup": cgroup.path}.get(option, server.pid))
    server(listen, 4002)
    other(listen, 4003)
    for port in 4000, 4002:
        other(connect, port)
        server(connect, port + 1)
    server.await_connections(4)
    rows = tracer.stop().rows("listeners")
    assert sorted((row["port"], row["pid"], row["connections"]) for row in rows) == [
        (4000, server.pid, 1), (4002, server.pid, 1)]


def test_a_command_that_has_ended_is_reported():
    script = ("import socket; s = socket.socket(); s.listen(7); "
              "socket.create_connection(('127.0.0.1', s.getsockname()[1])); s.accept(); exit(3)")
    result = asp("accept", "--format", "json", "--", sys.executable, "-c", script, status=3)
    (row,) = result.rows("listeners")
    assert (row["backlog"], row["connections"], accepts(result)) == (7, 1, 1)


def test_a_daemon_owns_the_listener_that_it_was_handed():
    launcher = Peer("launcher")
    tracer = trace("--no-wait")
    daemon = launcher(hand_on, launcher(listen, 4000))
    assert by_port(launcher, tracer.stop())[4000]["pid"] == daemon


def test_by_splits_a_reuseport_group():
    first = Peer("first", cgroup=(cgroup := Cgroup()))
    second = Peer("second", beside=first)
    members = {peer: peer(listen, 4000, options=REUSEPORT) for peer in (first, second)}
    tracer = trace("--by", "pid,cgroup")
    first(connect_many, 30, 4000)
    first.await_connections(30)
    rows = {row["pid"]: row for row in first.rows(tracer.stop(), "listeners")}
    for peer, listener in members.items():
        assert rows[peer.pid]["connections"] == peer(queue_length, listener)
    assert rows[first.pid]["cgroup"] == cgroup.name


def test_an_owner_outside_the_pid_namespace_has_no_pid():
    server = Peer("server")
    server(listen, 4000)
    tracer = Process("nsenter", f"--net=/proc/{server.pid}/ns/net", "unshare", "--pid", "--fork",
                     "--mount-proc", ASP, "accept", "--format", "json", "--interval", "50ms")
    tracer.expect("Tracing", stderr=True)
    server(listen, 4001)
    wait_until(lambda: '"port":4001' in tracer.out.text())
    Process("kill", only_child(tracer.pid)).wait()
    rows = server.rows(tracer.wait(), "listeners")
    assert {(row["port"], row["pid"]) for row in rows} == {(4000, None), (4001, None)}


@pytest.mark.guest("host", "6.12-amd64")
def test_io_uring_is_timed():
    server = workload("uring_accept")
    server.expect("ready")
    tracer = trace("-p", server.pid)
    server.send()
    server.expect("done")
    result = tracer.stop()
    assert accepts(result) == 1
    assert not (IN_GUEST and result.lost()["accept_unseen"]), "the guest's hook misses nothing"


def accept_after(listener, port, delay, count):
    """Returns the least and the most that each wait can have been, and how late the timer can
    have run after it: it shares a CPU with the nap that follows. The sockets stay open."""
    waits, sockets = [], []
    os.sched_setaffinity(0, LAST_CPU)
    for _ in range(count):
        before = time.monotonic_ns()
        sockets.append(connect(port))
        select.select([listener], [], [])
        queued = time.monotonic_ns()
        time.sleep(delay)
        least = time.monotonic_ns() - queued
        sockets.append(accept(listener))
        accepted = time.monotonic_ns()
        time.sleep(least / 8e9)
        waits.append((least, accepted - before, time.monotonic_ns() - accepted - least / 8))
    return [waits, sockets]


def test_the_timer_measures_short_and_long_waits_of_idle_connections():
    server, delays = Peer("server"), {4000: 0.002, 4001: 0.02, 4002: 0.2}
    listeners = {port: server(listen, port) for port in delays}
    tracer = trace("-p", server.pid, disable="fentry,kprobe")
    bounds = {port: server(accept_after, listeners[port], port, delay, 3)
              for port, delay in delays.items()}
    result = tracer.stop()
    rows = by_port(server, result)
    assert accepts(result) == 9
    for port, (waits, _) in bounds.items():
        # If the timer is as late as a wait is long, the wait counts as lost.
        sure = [least for least, _, late in waits if late < least / 2]
        longest = sum(most * (1 + TIMER_ERROR) + late / 2 for _, most, late in waits)
        assert len(sure) <= rows[port]["wait_ns"]["count"] <= 3
        assert sum(sure) * (1 - TIMER_ERROR) <= rows[port]["wait_ns"]["sum"] <= longest


def accept_at_once(listeners, count, gap_ns):
    """Returns the most that each wait can have been. Nothing is sent, and closes come late."""
    most, sockets = [], []
    ports = [local_port(listener) for listener in listeners]
    for i in range(count):
        before = time.monotonic_ns()
        sockets += connect(ports[i % len(ports)]), accept(listeners[i % len(ports)])
        most.append(time.monotonic_ns() - before)
        if len(sockets) > 600:
            abort([sockets.pop(0), sockets.pop(0)])
        while time.monotonic_ns() < before + gap_ns:
            pass
    return most


def test_the_timer_does_not_stretch_the_waits_of_many_busy_listeners():
    server, count = Peer("server"), 6000
    listeners = [server(listen, port) for port in range(4000, 4050)]
    tracer = trace("-p", server.pid, disable="fentry,kprobe")
    most = server(accept_at_once, listeners, count, 150_000)
    result = tracer.stop()
    buckets = [bucket for row in result.rows("listeners") for bucket in row["wait_ns"]["buckets"]]
    waits = [low for low, _, times in buckets for _ in range(times)]
    lost = result.lost()
    assert count - lost["recursion"] <= len(waits) + lost["accept_unseen"] <= count
    assert len(waits) > count / 2
    for wait, bound in zip(sorted(waits, reverse=True), sorted(most, reverse=True)):
        assert wait <= bound + max(TIMER_SLACK_NS, bound / 2)


def test_a_connection_that_is_reset_in_the_queue_is_timed_if_it_is_accepted():
    server = Peer("server")
    served, abandoned = server(listen, 4000), server(listen, 4001)
    tracer = trace("-p", server.pid)
    for port in 4000, 4001:
        server(abort, server(connect, port))
    server(accept_many, served, 1)
    server(close, abandoned)
    result = tracer.stop()
    assert (accepts(result), by_port(server, result)[4001]["wait_ns"]["count"]) == (1, 0)


def test_no_system_call_is_hooked():
    tracer = trace(disable="fentry,kprobe")
    files = run("sh", "-c", f"cat /proc/{tracer.pid}/fdinfo/* || true").stdout
    hooks = set(re.findall(r"tp_name:\s*(\w+)", files))
    assert hooks == {"inet_sock_set_state", "tcp_destroy_sock"}


@pytest.mark.matrix
def test_unix_listeners(tmp_path):
    server, path = Peer("server"), str(tmp_path / "stream")
    client = Peer("client", beside=server)
    client(listen_unix, "\0not traced")
    full = server(listen_unix, path, 20)
    client(connect_unix, path, 21)
    tracer = trace("-p", server.pid, "--interval", "100ms")
    name = "\0new\0" + "x" * 103
    new = server(listen_unix, name, 8, socket.SOCK_SEQPACKET)
    client(connect_unix, name, 3, socket.SOCK_SEQPACKET)
    if IN_GUEST:  # where scans are slow, and so far apart unless something calls for one
        client(listen, 4000)
    await_row(tracer, "unix_listeners", type="seqpacket", queued=3)
    server(close, new)
    server(accept_queued, full)
    await_row(tracer, "unix_listeners", path=path, peak_depth=0)
    result = tracer.stop()

    rows = sorted(result.rows("unix_listeners"), key=lambda row: row["peak_depth"])
    assert {(row["pid"], row["netns"]) for row in rows} == {(server.pid, server.netns)}
    assert {row["path"]: (row["type"], row["backlog"], row["peak_depth"]) for row in rows} == {
        path: ("stream", 20, 21), "@new@" + "x" * 103: ("seqpacket", 8, 3)}
    (last,) = result.reports()[-1]["tables"]["unix_listeners"]
    assert (last["path"], last["queued"], last["nonempty_ns"]) == (path, 0, 0)
    assert not result.rows("listeners") and "no traced process" not in result.stderr


def test_the_time_that_a_queue_is_never_empty():
    server = Peer("server")
    for port in 4000, 4001:
        server(listen, port)
    server(connect, 4000)
    server(listen_unix, "\0stuck")
    server(connect_unix, "\0stuck")
    result = asp("accept", "--format", "json", "-p", server.pid, "--duration", "0.5")
    rows, (unix,) = by_port(server, result), result.rows("unix_listeners")
    assert rows[4000]["nonempty_ns"] == unix["nonempty_ns"] == result.report()["duration_ns"]
    assert rows[4001]["nonempty_ns"] == 0


@pytest.mark.parametrize("flag, ports", [("-4", {4000, 4002}), ("-6", {4001, 4002})])
def test_ip_versions(flag, ports):
    server = Peer("server")
    for port, address in (4000, "0.0.0.0"), (4001, "::1"), (4002, "::"):
        server(listen, port, address=address)
    result = asp("accept", flag, "--format", "json", "-p", server.pid, "0.01", "1")
    assert set(by_port(server, result)) == ports


def test_text_without_root():
    server = Peer("a\x1b[2J\udcff")
    server.sysctl("core/somaxconn", 4)
    listener = server(listen, 4000)
    tracer = start_asp("accept", "-T", "-p", server.pid, caps=["bpf", "perfmon"])
    overflow(server, server, listener, 4000)
    server(accept_queued, listener)
    result = tracer.stop()
    assert f"{server.netns}  127.0.0.1  4000      4  yes     5    0" in result.stdout
    assert "4 -> 7          : 2 " in result.stdout and "usecs" in result.stdout
    assert "\x1b" not in result.stdout and "somaxconn" in result.stderr


def test_bad_usage():
    assert "-4 and -6" in asp("accept", "-4", "-6", status=2).stderr
    assert "tid" in asp("accept", "--by", "tid", status=2).stderr


@pytest.mark.parametrize("backlog, unix, gravity", [(20, True, "failing"), (128, True, "waiting"),
                                                    (128, False, "waiting")])
def test_triage_finds_a_server_that_does_not_accept(backlog, unix, gravity):
    server = Peer("server")
    client = Peer("client", beside=server)
    server(listen_unix, "\0idle")
    if unix:
        server(listen_unix, "\0stuck", backlog)
        client(connect_unix, "\0stuck", 21)
    else:
        server(listen, 4000, backlog)
        client(connect_many, 21, 4000)
        server.await_connections(21)
    findings = asp("-p", server.pid, "--format", "json", "--duration", 1.1).rows("findings")
    (finding,) = [row for row in findings if row["kind"] == "accept-backlog"]
    assert (finding["pid"], finding["gravity"]) == (server.pid, gravity)
    assert ("@stuck" if unix else "port 4000") in finding["subject"]
    assert "21 " in finding["evidence"]
