# SPDX-License-Identifier: MIT
"""asp-why on servers whose delays are known.

A busy machine adds time on the run queue, which is a cause of its own. It leaves the length of a
sleep alone, so the tests go by that.
"""
import json
import os
import re
import shutil
import socket
import ssl
import sys
import threading
import time

import pytest
from pytest import approx

from harness import SLOWDOWN, Process, asp, defer, run, start_asp, stolen_ns, stopped, wait_until
from tsa_support import wait_until_asleep
from waits import LAST_CPU, play, ready, schedstat
from why_support import (BACK, FRONT, MIDDLE, Client, causes_of, get_together, napped,
                         napped_asleep, run_first, seconds_in, server, service_at,
                         stop_after_replies, watch)


@pytest.mark.parametrize("disable", [pytest.param("", marks=pytest.mark.matrix),
                                     "sock_send_length"])
def test_a_chain_of_three_has_its_parts_and_adds_up(disable):
    front, middle, back = server(), server(MIDDLE, "one"), server("back")
    run_first(front, middle, back)
    tracer = watch("-p", f"{front.pid},{middle.pid},{back.pid}", disable=disable)
    client, began = Client(), time.monotonic()
    for _ in range(8):
        client.get(f"/nap/50/call/{MIDDLE}/await_caller/{front.pid}"
                   f"/nap/30/call/back/await_caller/{middle.pid}/nap/20")
        wait_until_asleep(front.pid)  # a reply is seen only as its send returns
    seen = time.monotonic() - began
    result = tracer.stop()

    service = service_at(result)
    assert (service["pid"], service["requests"], service["slow"]) == (front.pid, 8, 8)
    assert 0.8 <= service["slow_ns"] / 1e9 <= seen
    assert seconds_in(causes_of(result)) == approx(service["duration_ns"]["sum"] / 1e9, rel=1e-6)
    assert sum(row["share"] for row in causes_of(result)) == approx(1)
    for process in front, middle, back:
        rows = causes_of(result, kind="sleep", pid=process.pid, function="nap")
        assert 0.9 * napped_asleep(process) <= seconds_in(rows) <= 1.1 * napped(process)
    first, second, last = rows[0]["chain"]
    assert re.fullmatch(rf"waiting for python3 \({middle.pid}\) at 127.0.0.1:{MIDDLE}, "
                        r"called from call \(slow_web.py:\d+\)", first)
    assert f"({back.pid}) at @back," in second and last.startswith("sleeping in nap (")
    assert service_at(result, "back")["requests"] == 8

    assert {(row["via"], row["address"], row["pid"]) for row in result.rows("calls")
            if row["service"] == service["service"]} == {
        (None, f"127.0.0.1:{MIDDLE}", middle.pid), (f"127.0.0.1:{MIDDLE}", "@back", back.pid)}
    request = next(row for row in result.rows("requests") if row["service"] == service["service"])
    segments = [row for row in result.rows("segments") if row["request"] == request["id"]]
    assert sum(row["duration_ns"] for row in segments if not row["depth"]) == request["duration_ns"]
    # A server's threads may also sleep as they take turns with the GIL.
    naps = [row for row in segments if row["state"] == "sleep" and "nap" in (row["frames"] or [])]
    assert list(dict.fromkeys((row["depth"], row["pid"]) for row in naps)) == list(enumerate(
        [front.pid, middle.pid, back.pid]))
    assert naps[-1]["tid"] in [row["waker_tid"] for row in segments if row["object"] == "@back"]


@pytest.mark.undisturbed
def test_a_wait_for_a_cpu_is_shared_among_those_that_had_it():
    front = server()
    os.sched_setaffinity(front.pid, LAST_CPU)
    hogs = [Process(shell, "-c", "echo ready; while :; do :; done", cpus=LAST_CPU)
            for shell in ("sh", "bash")]
    for hog in hogs:
        hog.expect("ready")
    tracer = watch("-p", front.pid)
    before = [schedstat(hog.pid)[0] for hog in hogs]
    Client().get("/burn/100", times=5)
    ran = [(schedstat(hog.pid)[0] - start) / 1e9 for hog, start in zip(hogs, before)]
    result = tracer.stop()
    assert [seconds_in(causes_of(result, pid=hog.pid)) for hog in hogs] == approx(ran, rel=0.25)


@pytest.mark.matrix
def test_a_lock_leads_to_what_its_holder_does():
    front, back = server(), server(BACK)
    tracer = watch("-p", front.pid)
    holder, waiter = Client(), Client()
    holder.send("/hold/1000")
    front.expect("holding")
    waited = waiter.get("/enter/0")
    holder.receive()
    (behind,) = causes_of(stop_after_replies(tracer, front), kind="sleep", queued=True,
                          function="hold")
    assert 0.5 * waited <= behind["time_ns"] / 1e9 <= waited
    assert behind["chain"][0].startswith("waiting for a lock held by another thread, in enter (")
    assert behind["pid"] == front.pid != back.pid


def test_the_slowest_service_does_not_hide_anothers_requests(tmp_path):
    front, back = server(), server(BACK)
    tracer = start_asp("record", "--only", "why", "--exact", "-p", f"{front.pid},{back.pid}",
                       "--interval", "10m", "-o", tmp_path / "run.asp")
    Client(BACK).get("/nap/20")
    get_together("/nap/600", 5)
    stop_after_replies(tracer, front)
    result = asp("report", tmp_path / "run.asp", "--only", "why", "--format", "json")
    assert sorted(row["service"][-4:] for row in result.rows("requests")) == [
        *[str(FRONT)] * 3, str(BACK)]
    assert ({row["id"] for row in result.rows("requests")}
            == {row["request"] for row in result.rows("segments")})


@pytest.mark.undisturbed(stolen_ms=40)  # a stall of 70 ms makes a turn a long one
def test_a_queue_of_ordinary_work_blames_the_pool_and_one_long_turn_the_work():
    front = server(style="one")
    tracer = watch("-p", front.pid)
    get_together("/nap/10", 20)
    result = tracer.stop()
    pool = causes_of(result, kind="pool", pid=front.pid, function="nap")
    # The last waits for 19 others. Only the first two or so wait for a single one.
    assert seconds_in(pool) > 3 * seconds_in(causes_of(result, kind="sleep"))

    tracer = watch("-p", front.pid)
    get_together("/nap/300", 3)
    result = tracer.stop()
    assert seconds_in(causes_of(result, kind="sleep", queued=True)) > 0.6
    assert seconds_in(causes_of(result, kind="pool")) < 0.1


def test_an_event_loop_is_followed_by_its_sockets():
    front, back = server(style="loop"), server(BACK)
    tracer = watch("-p", f"{front.pid},{back.pid}")
    slow, quick = Client().send(f"/call/{BACK}/nap/600"), Client()
    for _ in range(10):
        quick.get("/now")
        time.sleep(0.02)
    slow.receive()
    (cause,) = causes_of(stop_after_replies(tracer, front), kind="sleep", pid=back.pid,
                         function="nap")
    assert 0.9 * 0.6 <= cause["time_ns"] / 1e9 <= 1.1 * napped(back)


def test_a_blocked_event_loop_charges_the_code_that_blocks_it():
    front = server(style="loop")
    tracer = watch("-p", front.pid)
    blocker, victim = Client(), Client()
    victim.get("/now")
    stolen = stolen_ns()
    blocker.send("/burn/1000")
    wait_until(lambda: "State:\tR" in open(f"/proc/{front.pid}/status").read())
    time.sleep(0.1)
    victim.get("/now")
    blocker.receive()
    queued = causes_of(stop_after_replies(tracer, front), kind="slow-code", queued=True,
                       function="burn")
    assert 0.3 < seconds_in(queued) < 1.05 + (stolen_ns() - stolen) / 1e9
    assert queued[0]["chain"][0] == f"waiting for its turn in python3 ({front.pid})"


def test_a_process_outside_the_target_gets_stacks_once_it_is_waited_for():
    front, back = server(), server(BACK)
    tracer = watch("-p", front.pid, "--interval", "200ms")
    client = Client()

    def names_the_function():
        client.get(f"/call/{BACK}/nap/50")
        reports = map(json.loads, tracer.out.text().splitlines(keepends=True)[:-1])
        return any(row["pid"] == back.pid and "nap" in (row["frames"] or [])
                   for report in reports for row in report["tables"]["causes"])

    wait_until(names_the_function, "a stack of the callee")
    assert {row["port"] for row in tracer.stop().rows("services")} == {FRONT}


def test_a_long_poll_is_counted_and_is_no_cause():
    front = server()
    tracer = watch("-p", front.pid)
    Client().get("/listen/1000")
    Client().get("/nap/1000")
    result = stop_after_replies(tracer, front)
    assert (service_at(result)["long_polls"], service_at(result)["slow"]) == (1, 1)
    assert 0.9 <= seconds_in(causes_of(result, kind="sleep")) <= 1.1 * napped(front)


@pytest.mark.matrix
def test_requests_that_wait_at_the_start_or_at_the_end_are_explained():
    front, back = server(), server(BACK, "one")
    Client().send(f"/call/{BACK}/hold/600000")
    back.expect("holding")
    tracer = watch("-p", f"{front.pid},{back.pid}")
    Client(BACK).send("/now")
    time.sleep(0.5)
    result = tracer.stop()
    assert [service_at(result, port)["unanswered"] for port in (FRONT, BACK)] == [1, 2]
    old = causes_of(result)[0]
    assert (old["kind"], old["pid"], old["share"]) == ("sleep", back.pid, approx(1, abs=0.05))
    unread = causes_of(result, BACK, queued=True, function="hold")
    assert seconds_in(unread) >= 0.5
    assert not any(row["answered"] for row in result.rows("requests"))


@pytest.mark.guest("host", "6.1-amd64")
def test_a_client_that_gives_up_on_a_hung_server_has_an_error_with_its_cause():
    front = server()
    tracer = watch("-p", front.pid)
    client, began = Client(), time.monotonic()
    client.send("/hold/600000")
    front.expect("holding")
    wait_until_asleep(front.pid)
    time.sleep(0.5)
    client.socket.close()
    waited = time.monotonic() - began
    time.sleep(0.5)
    result = tracer.stop()
    assert (service_at(result)["errors"], service_at(result)["unanswered"]) == (1, 0)
    assert 0.45 <= seconds_in(causes_of(result, kind="sleep", pid=front.pid)) <= waited


def test_a_client_that_gives_up_on_a_unix_socket_has_an_error_with_its_cause():
    front = server("front")
    tracer = watch("-p", front.pid)
    client, began = Client("front"), time.monotonic()
    client.send("/hold/600000")
    front.expect("holding")
    time.sleep(2)
    client.socket.close()
    waited = time.monotonic() - began
    time.sleep(2)
    result = tracer.stop()
    service = service_at(result, "front")
    assert (service["errors"], service["unanswered"]) == (1, 0)
    # asp polls for the close, so a stall of its own shortens the time that it can be sure of.
    assert 0.5 <= seconds_in(causes_of(result, "front", kind="sleep", pid=front.pid)) <= waited


@pytest.mark.guest("host", "6.1-amd64")
def test_a_server_that_reads_with_splice_is_not_hung():
    echo = Process(sys.executable, "-c", f"""if True:
        import os, socket
        listener = socket.create_server(("127.0.0.1", {FRONT}))
        print("ready", flush=True)
        client, (out, into) = listener.accept()[0], os.pipe()
        while size := os.splice(client.fileno(), into, 100):
            os.splice(out, client.fileno(), size)""")
    echo.expect("ready")
    tracer = watch("-p", echo.pid)
    client = Client().socket
    for _ in range(3):
        client.send(b"x")
        assert client.recv(1) == b"x"
        time.sleep(0.1)
    result = stop_after_replies(tracer, echo)
    assert not any(row["unanswered"] or row["slow"] for row in result.rows("services"))


def test_many_quick_calls_are_the_callers_fault_and_a_child_its_parents():
    front, back = server(), server(BACK)
    run_first(front, back)
    tracer = watch("-p", f"{front.pid},{back.pid}")
    Client().get(f"/repeat/{BACK}/nap/1")
    Client().get("/spawn/600")
    result = tracer.stop()
    # A call that had to wait for a CPU was not quick, and its sleep counts for the callee.
    quick = seconds_in(causes_of(result, kind="many-calls", pid=front.pid, function="call"))
    assert quick > 0.02
    assert quick + seconds_in(causes_of(result, kind="sleep", pid=back.pid)) > 0.9 * 0.2
    child = causes_of(result, kind="sleep", pid=front.pid, function="spawn")
    # The parent may still be on the run queue as the child falls asleep.
    assert seconds_in(child) > 0.3
    assert child[0]["chain"][0].startswith("waiting for its child sleep (")


def test_a_reply_held_for_a_delayed_ack_counts_until_it_is_sent():
    front = server()
    tracer = watch("-p", front.pid)
    Client().get("/split/0", times=12)
    # The first replies are acknowledged at once.
    held = causes_of(tracer.stop(), kind="retransmit")
    assert seconds_in(held) > 5 * 0.035 and "TCP_NODELAY" in held[0]["chain"][0]


def start_resolver(caller, seconds):
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    resolver.bind(("127.0.0.1", 53))
    defer(resolver.close)

    def answer():
        question, asker = resolver.recvfrom(512)
        wait_until_asleep(caller.pid)
        time.sleep(seconds)
        resolver.sendto(question, asker)

    threading.Thread(target=answer, daemon=True).start()


@pytest.mark.parametrize("labels", [[], pytest.param(["--labels"], marks=pytest.mark.matrix)])
def test_only_what_was_asked_for_is_taken_from_the_payload(labels):
    front = server()
    start_resolver(front, 0.3)
    tracer = watch("-p", front.pid, *labels)
    Client().get("/look_up/db.example/status/503?token=secret")
    wait_until_asleep(front.pid)
    result = tracer.stop()
    (request,), (lookup,) = result.rows("requests"), causes_of(result, kind="dns")
    assert (request["method"], request["status"], service_at(result)["errors"]) == ("GET", 503, 1)
    assert lookup["time_ns"] >= 0.29e9 and "look_up" in lookup["frames"]
    assert request["path"] == ("/look_up/db.example/status/503" if labels else None)
    assert lookup["object"] == ("db.example" if labels else "127.0.0.1:53")
    assert "secret" not in result.stdout and ("example" in result.stdout) == bool(labels)


def test_tls_needs_no_plain_text(tmp_path):
    pem = tmp_path / "both.pem"
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", "/CN=test", "-keyout", pem, "-out", pem)
    front = server(FRONT, "threads", pem)
    context = ssl.create_default_context(cafile=pem)
    tracer = watch("-p", front.pid)
    for _ in range(2):
        Client(wrap=lambda plain: context.wrap_socket(plain, server_hostname="test")).get(
            "/nap/200", times=2)
    result = stop_after_replies(tracer, front)
    slept = seconds_in(causes_of(result, kind="sleep", function="nap"))
    assert 0.9 * 0.8 <= slept <= 1.1 * napped(front)
    assert {row["method"] for row in result.rows("requests")} == {None}


def test_requests_that_overlap_are_said_to():
    front = server(style="loop")
    tracer = watch("-p", front.pid)
    client = Client()
    client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for _ in range(12):
        client.send("/hold/100")
        front.expect("holding")
        client.send("/nap/150").receive(2)
    result = tracer.stop()
    service = service_at(result)
    assert service["overlapping"] and service["requests"] is service["duration_ns"] is None
    assert seconds_in(causes_of(result, kind="sleep")) > 0.5


def explain_command(tmp_path, script):
    """Its seconds asleep by program. `nap` is another name for sleep."""
    (tmp_path / "nap").symlink_to(shutil.which("sleep"))
    asp("why", "--exact", "-o", tmp_path / "why.json", "--", "bash", "-c",
        f"PATH={tmp_path}:$PATH; {script}")
    tables = json.loads((tmp_path / "why.json").read_text())["tables"]
    (command,) = tables["services"]
    assert seconds_in(tables["causes"]) == approx(command["slow_ns"] / 1e9, rel=1e-6)
    assert sum(row["duration_ns"] for row in tables["segments"]
               if not row["depth"]) == command["slow_ns"]
    slept = [row for row in tables["causes"] if row["kind"] == "sleep"]
    return {comm: seconds_in([row for row in slept if row["comm"] == comm])
            for comm in {row["comm"] for row in slept}}


def test_a_command_is_explained_along_its_critical_path(tmp_path):
    """The nap ends one of the shell's waits, but the command would end no sooner without it."""
    slept = explain_command(tmp_path, "sleep 0.2; nap 0.3 & sleep 1.3; wait")
    assert slept.keys() == {"sleep"} and slept["sleep"] >= 1.4


def test_a_child_that_waits_for_its_parent_leads_back_to_it(tmp_path):
    slept = explain_command(tmp_path, "exec 3> >(cat; sleep 0.5); nap 1; exec 3>&-; wait $!")
    assert slept["nap"] >= 0.3


@pytest.mark.undisturbed(stolen_ms=60)  # a stall of 100 ms covers the only look it can pay for
@pytest.mark.unsanitized
def test_over_its_budget_it_follows_a_stated_share_of_the_time():
    front, client = server(), Client()
    client.get("/now")
    tracer = start_asp("why", "-p", front.pid, "--budget", "0.01", "--format", "json", "1m")
    end = time.monotonic() + 2 * SLOWDOWN
    sent = 0
    while time.monotonic() < end or sent < 6000:
        client.get("/now", times=100)
        sent += 100
    result = tracer.stop()
    (followed,) = result.rows("followed")
    assert 0 < followed["share"] < 0.6 and 0 < service_at(result)["requests"] < 0.8 * sent
    assert re.search(r"followed requests for [\d.]+% of the time", result.stderr)


def test_the_screen_fits_and_a_recording_keeps_the_chain(tmp_path):
    front, back = server(), server(BACK)
    watch_both = "-p", f"{front.pid},{back.pid}", "--exact"
    recorder = start_asp("record", *watch_both, "--interval", "500ms", "-o", tmp_path / "run.asp")
    Client().get(f"/call/{BACK}/nap/300", times=6)
    recorder.stop()
    merged = asp("report", tmp_path / "run.asp", "--only", "why", "--format", "json")
    for port in FRONT, BACK:
        rows = causes_of(merged, port)
        assert sum(row["share"] or 0 for row in rows) in (approx(1), 0)
        assert sum(row["typical_share"] or 0 for row in rows) in (approx(1), 0)
    finding = asp("report", tmp_path / "run.asp", "--format", "json").rows("findings")[0]
    assert (finding["kind"], finding["pid"]) == ("request-sleep", back.pid)
    assert "nap" in finding["frames"] and len(finding["chain"]) == 2
    screen = asp("report", tmp_path / "run.asp").stdout.split("\n== ")[1]
    assert re.search(r"\n  why:  waiting for python3 .*\n(.*\n)? {8}which was sleeping", screen)
    assert re.search(rf"\npython3 :{FRONT} .*/s ", screen)
    assert max(map(len, screen.splitlines())) <= 80


def test_only_a_port_without_requests_is_said_to_have_none():
    server()
    busy, idle = (start_asp("why", "--port", port, "1m") for port in (FRONT, BACK))
    Client().get("/now", times=5)
    assert "no request came" not in busy.stop().stderr
    assert f"no request came to port {BACK}" in idle.stop().stderr


def test_a_hostile_name_stays_text():
    evil = Process(sys.executable, "-c", """if True:
        import socket, time
        open("/proc/self/comm", "w").write("a\\x1b[2J\\nb")
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(b"\\0\\x1b[31m\\xff")
        listener.listen()
        print("ready", flush=True)
        client = listener.accept()[0]
        client.recv(9)
        time.sleep(0.1)
        client.send(b"x")
        input()""")
    evil.expect("ready")
    tracer = start_asp("why", "-p", evil.pid, "1m")
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(b"\0\x1b[31m\xff")
        client.send(b"x")
        client.recv(1)
        output = stop_after_replies(tracer, evil).stdout
    assert "a?[2J?b @?[31m?   " in output and "\x1b" not in output


def test_a_wait_that_was_lost_does_not_pass_for_running():
    front, flood = server(), ready("rally", 150_000, cpus=LAST_CPU)
    os.sched_setaffinity(front.pid, LAST_CPU)
    client, tracer = Client(), watch("-p", front.pid)
    with stopped(tracer):
        play(flood)
        client.get("/nap/500")
        wait_until_asleep(front.pid)
    result = tracer.stop()
    assert result.lost()["ring_full"] > 0
    assert seconds_in(causes_of(result, kind="unexplained")) >= 0.5
    assert not causes_of(result, kind="slow-code")
