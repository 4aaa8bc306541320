# SPDX-License-Identifier: MIT
"""What every command shares: usage, output, signals and "-- COMMAND"."""
import os
import pty
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import ASP, WORKLOADS, Process, asp, only_child, run, start_asp, state_of, wait_until
from waits import LAST_CPU, ready, threads_of, time_in


def commands():
    return sorted(link.name for link in ASP.parent.glob("asp-*"))


def test_every_link_is_a_command_with_help_and_examples():
    assert {"asp-offcpu", "asp-runqlat"} <= set(commands())
    listing = asp("--help").stdout
    for command in commands():
        name = command.removeprefix("asp-")
        text = run(ASP.parent / command, "--help").stdout
        assert text == asp(name, "--help").stdout == asp(name, "-h").stdout
        assert f"Examples:\n  {command}" in text
        assert f"\n  {name} " in listing
        assert max(map(len, (text + listing).splitlines())) <= 80
    assert asp("--version").stdout == asp("offcpu", "--version").stdout
    assert re.fullmatch(r"asp \d+\.\d+\.\d+\n", asp("--version").stdout)


@pytest.mark.parametrize("args, cause", [
    ("nosuch", "no command is called 'nosuch'"),
    ("offcpu -p abc", "bad --pid 'abc'"),
    ("offcpu -p 1,,x", "bad --pid"),
    ("offcpu -p 0", "bad --pid"),
    ("offcpu 10x", "bad DURATION '10x'"),
    ("offcpu 1 2", "goes after '--'"),
    ("offcpu --", "a command must follow"),
    ("offcpu -p 1 -- true", "not both"),
    ("offcpu -U -K", "-U and -K"),
    ("offcpu -u -k", "-u and -k"),
    ("offcpu -m 5 -M 4", "swap them"),
    ("offcpu --state busy", "io, sleep, preempted"),
    ("offcpu --budget 0", "above 0"),
    ("offcpu --stack-bytes 1G", "to 1.00 MiB"),
    ("offcpu --by cpu", "any of pid,"),
    ("report x --only none", ",use,why,wss,growth,containers\n"),
    ("offcpu --format xml", "no format is called 'xml'"),
    ("offcpu -o /no/such/waits.svg", "flamegraph.pl"),
    ("runqlat --format folded", "is for stacks"),
    ("runqlat 1ms", "at least 10.0 ms"),
    ("runqlat 1 0", "bad COUNT"),
    ("runqlat --exact", "unrecognized option"),
])
def test_bad_usage_names_its_cause(args, cause):
    result = asp(*args.split(), status=2)
    assert cause in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("args, cause", [
    ("offcpu -p 4194000", "no process 4194000"),
    ("offcpu --tid 4194000", "no thread 4194000"),
    ("runqlat -c /no/such", "no cgroup /no/such"),
    ("runqlat -o /no/such/file", "cannot write /no/such/file"),
    ("runqlat --btf /etc/passwd", "cannot read BTF from /etc/passwd"),
])
def test_a_failed_start_is_one_line(args, cause):
    (line,) = asp(*args.split(), status=1).stderr.splitlines()
    assert cause in line


def test_a_thread_given_as_a_process_is_pointed_to_tid():
    tid = threads_of(ready("deadlock").pid)[1]
    assert f"use --tid {tid}" in asp("offcpu", "-p", tid, status=1).stderr


def test_bccs_sizing_flags_and_long_names_are_accepted():
    target = ready("deadlock")
    assert asp("offcpu", "--pid", target.pid, "--folded", "--user-threads-only", "--delimited",
               "--min-block-time", 1, "--stack-storage-size", 4096, "--hash-storage-size", 1,
               "--perf-max-stack-depth", 127, 0.05).folded()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_gives_one_full_report_even_in_the_background(number):
    target = ready("deadlock")
    tracer = start_asp("offcpu", "-p", target.pid, "--format", "json",
                       under=["env", "--ignore-signal=INT"])
    assert time_in(tracer.stop(number).report()["tables"]["stacks"], "take_both") > 0


def test_under_nohup_it_outlives_a_hangup():
    tracer = start_asp("runqlat", "--format", "json", under=["nohup"])
    tracer.send_signal(signal.SIGHUP)
    time.sleep(1)
    assert tracer.popen.poll() is None
    assert tracer.stop().report()["command"] == "runqlat"


def test_a_second_signal_ends_it_while_the_reader_is_stuck():
    reader, writer = os.pipe()
    os.write(writer, bytes(65536))
    tracer = start_asp("runqlat", stdout=writer)
    tracer.send_signal(signal.SIGINT)
    wait_until(lambda: "pipe_write" in Path(f"/proc/{tracer.pid}/wchan").read_text())
    time.sleep(0.2)
    tracer.stop(status=128 + signal.SIGINT)
    os.close(reader)
    os.close(writer)


def test_a_reader_that_leaves_ends_it_quietly():
    result = run("bash", "-o", "pipefail", "-c", f"{ASP} runqlat --format json 20ms | head -1")
    assert result.report()["command"] == "runqlat"
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize("redirect", [">", "-o"])
def test_a_full_disk_is_an_error(redirect):
    result = run("sh", "-c", f"{ASP} runqlat 20ms {redirect} /dev/full", status=1)
    assert "No space left on device" in result.stderr.splitlines()[-1]


def test_it_reports_and_stops_when_the_last_target_exits():
    first, second = ready("deadlock"), ready("deadlock")
    tracer = start_asp("offcpu", "-p", f"{first.pid},{second.pid}", "--by", "pid",
                       "--format", "json")
    first.wait()
    time.sleep(0.3)
    assert tracer.popen.poll() is None
    second.wait()
    assert {row["pid"] for row in tracer.wait().rows("stacks")} == {first.pid, second.pid}


def test_it_stops_when_a_thread_exits_that_nobody_reaps():
    target = ready("deadlock")
    tracer = start_asp("offcpu", "--tid", target.pid, "--format", "json")
    target.popen.stdin.close()
    wait_until(lambda: tracer.popen.poll() is not None, "asp to stop", seconds=10)
    assert time_in(tracer.wait().rows("stacks"), "await_line") > 0


def test_a_command_is_followed_and_gives_its_status():
    ready("spin", 0, "unrelated", cpus=LAST_CPU)
    result = asp("offcpu", "--", "sh", "-c", "echo chatter; (sleep 0.1); exit 3", status=3)
    assert {stack[0] for stack in result.folded()} == {"sh", "sleep"}
    assert "chatter" in result.stderr


def test_a_command_gives_its_status_though_sigchld_was_ignored():
    asp("runqlat", "--", "sh", "-c", "exit 3", under=["env", "--ignore-signal=CHLD"], status=3)


def test_a_command_keeps_stdout_when_asp_writes_a_file(tmp_path):
    result = asp("runqlat", "-o", tmp_path / "out.json", "--", "sh", "-c", "echo chatter; kill $$",
                 status=128 + signal.SIGTERM)
    assert result.stdout == "chatter\n"
    assert (tmp_path / "out.json").read_text().startswith('{"schema":1,"command":"runqlat"')


def test_a_dash_is_stdout(tmp_path):
    result = asp("runqlat", "--format", "json", "-o", "-", "--", "echo", "chatter", cwd=tmp_path)
    assert result.report()["command"] == "runqlat"
    assert not list(tmp_path.iterdir())


def test_a_command_that_cannot_run_leaves_the_old_file(tmp_path):
    (tmp_path / "old").write_text("precious")
    for name in "old", "new":
        result = asp("runqlat", "-o", tmp_path / name, "--", "no-such-program", status=1)
        assert "cannot run no-such-program" in result.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old": "precious"}


def test_a_signal_during_start_up_keeps_the_command_from_running(tmp_path):
    # Opening a FIFO holds asp between forking the command and letting it go.
    os.mkfifo(tmp_path / "out")
    tracer = Process(ASP, "runqlat", "-o", "out", "--", "touch", "ran", cwd=tmp_path)
    wait_until(lambda: len(threads_of(tracer.pid)) > 1, "it to watch for signals")
    child = only_child(tracer.pid)
    tracer.send_signal(signal.SIGTERM)
    wait_until(lambda: state_of(child) == "Z", "the command to end")
    assert (tmp_path / "out").read_text() == ""
    assert "a signal came before touch could start" in tracer.wait(status=1).stderr
    assert not (tmp_path / "ran").exists()


def test_a_command_ends_with_the_duration():
    result = asp("runqlat", "-P", "--format", "json", "--duration", 1, "--",
                 WORKLOADS / "waits", "spin", cpus=LAST_CPU)
    assert not any(Path(f"/proc/{row['pid']}").exists() for row in result.rows("latency"))
    assert result.rows("latency")


def test_a_recording_is_overwritten_only_with_force(tmp_path):
    path = tmp_path / "run.asp"
    path.write_text("precious" * 1000)
    assert "--force" in asp("runqlat", "-o", path, "10ms", 1, status=1).stderr
    assert path.read_text().startswith("precious")
    asp("runqlat", "-o", path, "--force", "10ms", 1)
    assert b"precious" not in path.read_bytes()
    renamed = path.rename(tmp_path / "yesterday")
    assert "--force" in asp("runqlat", "-o", renamed, "10ms", 1, status=1).stderr
    assert "usecs" in asp("report", renamed).stdout


@pytest.mark.unsanitized
@pytest.mark.parametrize("command", ["triage", "offcpu"])
def test_a_tracer_that_is_short_of_memory_says_so_and_fails(command):
    """None of these leaves room for the stacks of its threads, the kernel's BTF and its maps."""
    for mib in 16, 20, 28:
        result = asp(command, "50ms", under=["prlimit", f"--as={mib << 20}", f"--stack={8 << 20}"],
                     status=1)
        assert re.search("out of memory|Cannot allocate memory", result.stderr)


def test_a_terminal_gets_a_top_list_that_fits():
    target = ready("deadlock")
    master, terminal = pty.openpty()
    subprocess.run(["stty", "cols", "40"], stdin=terminal, check=True)
    Process(ASP, "offcpu", "-p", target.pid, 0.05, stdout=terminal).wait()
    text = os.read(master, 65536).decode()
    os.close(master)
    os.close(terminal)
    assert re.search(r"^33\.3%  .* ms  waits", text, re.M) or "66.7%" in text
    assert "    take_both" in text
    assert max(map(len, text.splitlines())) <= 40
