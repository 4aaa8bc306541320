# SPDX-License-Identifier: MIT
"""What the tests of unwinding and naming share."""
import os
import shutil

from footprint import helper_of
from harness import WORKLOADS, Process, asp, start_asp, stopped, workload

EVERY_SLEEP = ("offcpu", "--exact", "--state", "sleep", "--format", "json")
FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
MARKS = ("[truncated]", "[incomplete]")


def trace(*processes, args=(), **options):
    pids = ",".join(str(process.pid) for process in processes)
    return start_asp(*EVERY_SLEEP, "-p", pids, *args, **options)


def trace_command(*argv, args=(), **options):
    return asp(*EVERY_SLEEP, *args, "--", *argv, **options)


def trace_unwatched(script, **options):
    """Traces a shell script, which runs to its end while asp is held still."""
    tracer = start_asp(*EVERY_SLEEP, "--", "sh", "-c", f"read go; {script}; echo over", **options)
    with stopped(tracer):
        tracer.send()
        tracer.expect("over", stderr=True)
    return tracer.wait()


def ready(name, *args, **options):
    process = workload(name, *args, **options)
    process.expect("ready")
    return process


def container(directory, script):
    """Runs a script with its own PIDs, in a file system on the directory that only it sees."""
    return Process("unshare", "--pid", "--fork", "--mount", "sh", "-c",
                   f"mount -t tmpfs none {directory} && cd {directory} && {script}")


def stranded_threads(tracer):
    """The helper's threads but its first. One of them may be no more than idle."""
    return len(os.listdir(f"/proc/{helper_of(tracer)}/task")) - 1


def ask(process, *lines):
    """Has a workload obey each line, and returns its last answer."""
    for line in lines:
        process.send(line)
        answer = process.expect("done")
    return answer


def stacks(result, *names, comm=None):
    """The stacks that hold all of the names."""
    return [row["frames"] for row in result.rows("stacks")
            if set(names) <= set(row["frames"]) and comm in (None, row["comm"])]


def naps(result, comm=None):
    """The stacks of timed sleeps, known by their kernel side whatever became of the user side."""
    return [frames for frames in stacks(result, comm=comm)
            if any("sys_" in name and "nanosleep" in name for name in frames)]


def holds(frames, *run):
    """Whether the names follow one another in the stack, with nothing between them."""
    return any(tuple(frames[at:at + len(run)]) == run for at in range(len(frames)))


def assert_whole(found, *run):
    assert found
    for frames in found:
        assert frames[0] not in MARKS and holds(frames, *run), frames


def install(name, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(WORKLOADS / name, path)
    return path
