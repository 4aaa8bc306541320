# SPDX-License-Identifier: MIT
"""Runs asp, workloads and other commands, and parses what they print."""
import collections
import contextlib
import fcntl
import json
import os
import shlex
import signal
import subprocess
import time
from typing import NamedTuple

from . import scope
from .place import ASP, NOBODY, SLOWDOWN, WORKLOADS


def wait_until(condition, what="the condition", seconds=30):
    """Polls until condition() is true, and returns that value."""
    deadline = time.monotonic() + seconds * SLOWDOWN
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01 * SLOWDOWN)
    return value


class Result(NamedTuple):
    status: int  # negative for a signal
    stdout: str
    stderr: str

    def __repr__(self):
        return f"<exit status {self.status}>"

    def reports(self):
        """Each line of JSON."""
        return [json.loads(line) for line in self.stdout.split("\n") if line]

    def report(self):
        """The only line of JSON."""
        (report,) = self.reports()
        return report

    def rows(self, table):
        """A table's rows, from all lines."""
        return [row for report in self.reports() for row in report["tables"].get(table, [])]

    def lost(self):
        """Lost events by cause, from all lines; causes that lost nothing are left out."""
        return sum((collections.Counter(report["lost"]) for report in self.reports()),
                   collections.Counter())

    def folded(self):
        """Folded stacks as {(comm, root, ..., leaf): value}."""
        stacks = collections.Counter()
        for line in filter(None, self.stdout.split("\n")):
            frames, value = line.rsplit(" ", 1)
            stacks[tuple(frames.split(";"))] += int(value)
        return stacks


class Output:
    """Kept in memory and not in a pipe, so that a writer never blocks and touches no disk."""

    def __init__(self):
        self.fd = os.memfd_create("output")
        fcntl.fcntl(self.fd, fcntl.F_SETFL, os.O_APPEND)
        self.lines_seen = 0

    def text(self):
        return os.pread(self.fd, os.fstat(self.fd).st_size, 0).decode(errors="surrogateescape")

    def next_line(self, prefix):
        for line in self.text().split("\n")[self.lines_seen:-1]:
            self.lines_seen += 1
            if line.startswith(prefix):
                return line
        return None


def _setpriv(caps, uid):
    granted = ",".join(["-all"] + [f"+{cap}" for cap in caps])
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups",
            f"--bounding-set={granted}", f"--inh-caps={granted}", f"--ambient-caps={granted}"]


class Process:
    """A command in the background, in a process group that is killed when the test ends.

    caps     run as `uid` with only these capabilities, such as ["bpf", "perfmon"]
    cgroup   start in this Cgroup
    cpus     start on these CPUs
    disable  features to hide from asp, which forces a fallback
    env      variables to add
    under    a command to run it through, such as ["unshare", "--net"]
    Other keywords go to subprocess.Popen.
    """

    def __init__(self, *argv, caps=None, uid=NOBODY, cgroup=None, cpus=None, disable=None,
                 env=None, under=(), **popen):
        def enter():
            if cgroup:
                cgroup.add(os.getpid())
            if cpus is not None:
                os.sched_setaffinity(0, cpus)

        drop = [] if caps is None else _setpriv(caps, uid)
        self.argv = [str(word) for word in (*under, *drop, *argv)]
        self.out, self.err = Output(), Output()
        env = {**os.environ, **({"ASP_DISABLE": disable} if disable else {}), **(env or {})}
        popen = {"stdin": subprocess.PIPE, "stdout": self.out.fd, "stderr": self.err.fd,
                 "preexec_fn": enter if cgroup or cpus is not None else None, **popen}
        self.popen = subprocess.Popen(self.argv, env=env, bufsize=0, start_new_session=True,
                                      **popen)
        self.pid = self.popen.pid
        scope.adopt(self)

    def expect(self, prefix="", stderr=False):
        """Waits for the next line that starts with prefix, and returns it."""
        def found():
            ended = self.popen.poll() is not None
            line = (self.err if stderr else self.out).next_line(prefix)
            assert line is not None or not ended, f"ended without printing {prefix!r}"
            return line is not None and [line]

        return wait_until(found, f"{prefix!r} from {self.argv[0]}", seconds=60)[0]

    def send(self, line=""):
        self.popen.stdin.write(f"{line}\n".encode())

    def send_signal(self, number):
        self.popen.send_signal(number)

    def wait(self, status=0):
        """Closes its input and waits for it to end with that status; None accepts any."""
        if self.popen.stdin:
            self.popen.stdin.close()
        result = Result(self.popen.wait(), self.out.text(), self.err.text())
        assert status in (None, result.status), f"{shlex.join(self.argv)}: {result.stderr[-500:]}"
        return result

    def stop(self, number=signal.SIGINT, status=0):
        self.send_signal(number)
        return self.wait(status)

    def transcript(self):
        text = f"status: {self.popen.poll()}\n"
        for name, output in ("stdout", self.out), ("stderr", self.err):
            text += f"{name}: {output.text()[-2000:]}\n"
        return shlex.join(self.argv), text.encode(errors="backslashreplace").decode()

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait(status=None)
        os.close(self.out.fd)
        os.close(self.err.fd)


def run(*argv, status=0, **options):
    """Runs any command to its end."""
    return Process(*argv, **options).wait(status)


def asp(*args, status=0, **options):
    """Runs asp to its end."""
    return run(ASP, *args, status=status, **options)


def start_asp(*args, **options):
    """Starts asp, and returns once its probes are live."""
    process = Process(ASP, *args, **options)
    process.expect("Tracing", stderr=True)
    return process


def workload(name, *args, **options):
    """Starts one of tests/workloads."""
    return Process(WORKLOADS / name, *args, **options)


def state_of(pid):
    with open(f"/proc/{pid}/stat") as stat:
        return stat.read().rpartition(")")[2].split()[0]


def only_child(pid):
    """Of asp, its command: the helper is started later."""
    with open(f"/proc/{pid}/task/{pid}/children") as children:
        return int(children.read().split()[0])


@contextlib.contextmanager
def stopped(process):
    """Holds a process still: asp, say, so that it sees what happens only once it is over."""
    os.kill(process.pid, signal.SIGSTOP)
    wait_until(lambda: state_of(process.pid) == "T", "the process to stop")
    try:
        yield
    finally:
        os.kill(process.pid, signal.SIGCONT)
