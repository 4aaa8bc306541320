# SPDX-License-Identifier: MIT
"""asp ends and leaves nothing attached, even while a FUSE server sits on one of its requests."""
import os
import signal
import subprocess
from pathlib import Path

import pytest
from footprint import bpf_exists, bpf_objects, helper_of, is_in_state, status_number
from harness import ASP, WORKLOADS, Process, defer, state_of, temporary_directory, wait_until
from mounts import OneFileFuse
from stack_tools import EVERY_SLEEP, ask, naps, ready, trace


def serve(content):
    point = temporary_directory() / "fuse"
    return OneFileFuse(point, content), point / "program"


def trace_into_pipe(target, server):
    """Returns asp and the reader of both of its outputs."""
    tracer = Process(ASP, *EVERY_SLEEP, "-p", target.pid, "--interval", "100ms",
                     stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    reader = Process("cat", stdin=tracer.popen.stdout)
    defer(server.close)
    reader.expect("Tracing")
    return tracer, reader


def end(tracer, reader, server, number):
    """Signals asp once the server sits on a request, and returns all that it has written."""
    wait_until(server.ignored.is_set, "a request from asp")
    held, helper = bpf_objects(tracer.pid), helper_of(tracer)
    os.killpg(tracer.pid, number)
    wait_until(lambda: tracer.popen.poll() is not None, "asp to end")
    wait_until(lambda: reader.popen.poll() is not None, "the pipe to close")
    wait_until(lambda: not any(bpf_exists(*name) for name in held), "the BPF objects to go")
    assert held and tracer.popen.returncode == (0 if number == signal.SIGINT else -number)
    wait_until(lambda: any(is_in_state(tid, "D") for tid in os.listdir(f"/proc/{helper}/task")),
               "the wait that no signal ends")
    server.close()
    wait_until(lambda: is_in_state(helper, "X"), "the helper to go")
    return reader.out.text()


@pytest.mark.unsanitized  # the search for leaks would miss the stuck thread
@pytest.mark.parametrize("request_name, number", [
    *((name, signal.SIGINT) for name in ["GETATTR", "STATFS", "OPEN", "READ", "FLUSH"]),
    ("READ", signal.SIGKILL)])
def test_request_about_a_mapped_file_is_never_answered(request_name, number):
    server, path = serve((WORKLOADS / "libstack_plugin.so").read_bytes())
    target = ready("stack_loader")
    tracer, reader = trace_into_pipe(target, server)
    unanswered = getattr(server, request_name)
    server.ignores = lambda opcode, tid: opcode == unanswered and tid != target.pid
    target.send(f"open {path}\nrun")
    assert ("hung mount" in end(tracer, reader, server, number)) or number == signal.SIGKILL


@pytest.mark.unsanitized
def test_page_of_a_sleepers_stack_is_never_served():
    server, path = serve(bytes(1 << 20))
    target = ready("stack_loader")
    ask(target, f"perch {path}")
    wait_until(lambda: state_of(target.pid) == "S", "the process to sleep")
    server.ignores = lambda opcode, tid: opcode == server.READ
    tracer, reader = trace_into_pipe(target, server)
    assert "hung mount" in end(tracer, reader, server, signal.SIGINT)


@pytest.mark.unsanitized
def test_asp_says_so_if_its_stuck_helper_is_killed():
    """Such a helper cannot be reaped."""
    server, path = serve((WORKLOADS / "libstack_plugin.so").read_bytes())
    target = ready("stack_loader")
    tracer, reader = trace_into_pipe(target, server)
    server.ignores = lambda opcode, tid: opcode == server.READ and tid != target.pid
    target.send(f"open {path}\nrun")
    wait_until(server.ignored.is_set, "a request from asp")
    os.kill(helper_of(tracer), signal.SIGKILL)
    tracer.send_signal(signal.SIGINT)
    assert "was killed" in reader.wait().stdout and tracer.popen.wait() == 1


def test_helper_has_none_of_asps_kernel_objects():
    tracer = trace(ready("stack_shapes"))
    held = {pid: Path(f"/proc/{pid}/maps").read_text() for pid in (tracer.pid, helper_of(tracer))}
    assert [pid for pid in held if "anon_inode:" in held[pid]] == [tracer.pid]
    assert not bpf_objects(helper_of(tracer))


def test_helper_does_not_outlive_asp():
    target = ready("stack_shapes")
    tracer = trace(target)
    helper = helper_of(tracer)
    os.kill(helper, signal.SIGUSR1)  # as by name, to have a flight recorder save
    ask(target, "three")
    assert naps(tracer.stop())
    wait_until(lambda: is_in_state(helper, "X"), "the helper to go")


def test_helper_has_room_for_descriptors_from_the_start():
    """Growing the table later would stall it for a grace period each time."""
    tracer = trace(ready("stack_shapes"))
    assert status_number(helper_of(tracer), "FDSize") == status_number(tracer.pid, "FDSize") > 64


def test_asp_says_so_if_its_helper_is_killed():
    target = ready("stack_shapes")
    tracer = trace(target)
    os.kill(helper_of(tracer), signal.SIGKILL)
    ask(target, "three")
    assert f"asp-helper-{tracer.pid % 10000:04} was killed" in tracer.stop(status=1).stderr
