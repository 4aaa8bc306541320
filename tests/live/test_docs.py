# SPDX-License-Identifier: MIT
"""The manual is true: its commands run, its links lead somewhere, and it has every option."""
import concurrent.futures
import contextlib
import gzip
import json
import os
import re
import shutil
import signal
import time

import pytest

from disks import loop_disk
from harness import ASP, ROOT, Cgroup, Process, asp, defer, run, temporary_directory, wait_until
from manual import COLLECTORS, COMMANDS, NAME, PAGES, help_text, prose, reference, shown_commands
from pprof_support import PPROF
from stack_tools import FLAMEGRAPH

pytestmark = pytest.mark.unsanitized  # for time: asp starts some 200 times

# Every command shown is of one of these four sorts, or test_every_command_has_a_sort fails.
RUN_HERE = re.compile(rf"(?:\w+=\S+ )*(?:sudo )?(?:{NAME}|pprof|zcat|setpriv)(?: |$)")
# The tests themselves are built and started by these, so here they only have to exist.
BUILD_STEP = re.compile(r"(?:sudo )?make\b|scripts/|\.ci/run")
RUN_ELSEWHERE = {
    "systemctl enable --now asp-export": "tests/vm/service-check",
    "systemctl enable --now asp-record": "tests/vm/record-service-check",
    "systemctl kill --kill-who=main --signal=USR1 asp-record": "tests/vm/record-service-check",
    "ln -s /run/asp-export/asp.prom /var/lib/prometheus/node-exporter/": "tests/vm/service-check",
    "sudo apt install ./asp-tools_*.deb": "scripts/fresh-root",
    "sudo tar -xf asp-*.tar.gz -C /usr/local --strip-components=1 --no-overwrite-dir":
        "tests/live/install/test_packages.py",
}
NOT_RUN = {
    "asp-profile -e STALL_BACKEND_MEM -- sleep .01": "needs the PMU of an AmpereOne",
}

# What a reader would put in place of the manual's own process, disk, cgroup and so on.
PLACEHOLDERS = {
    r"\bsudo ": "",
    r"-p (\d+|PID)\b": "-p {pid}",
    r"--comm nginx": "--comm redis-server",
    r"--port 8000": "--port 6379",
    r"-d (nvme0n1|vda|loop0)": "-d {disk}",
    r"--cgroup /\S+": "--cgroup {cgroup}",
    r"-o (/var/lib/prometheus/node-exporter|/var/tmp)": "-o .",
    r"--from \d+ --to \d+": "--from 0.2 --to 0.6",
    r"^asp (ARGS\.\.\.|COMMAND|NAME)$": "asp use",
    r"-e EVENT": "-e page-faults",
    r"--metrics FILE": "--metrics own.pmu",
    r"-- (make|\./server|\./job|\./counted)\b": "-- job",
    r" \| less": "",
    r"^zcat \|": "zcat run.asp |",
    r"tid=\d+": "comm=redis-server",
}

JOB = "dd if=/dev/zero of=/dev/null bs=1M count=3000 status=none; sleep 0.1"
AT_ONCE = 12
# How long a command runs before Ctrl-C. It gets the next if it has seen nothing by then.
SECONDS = [0.7, 3, 10]

IS_WHOLE = {
    ".asp": lambda data: gzip.decompress(data).endswith(b'{"type":"end"}\n'),
    ".folded": lambda data: re.search(rb";.* \d+$", data, re.M),
    ".gz": lambda data: b"asp " in gzip.decompress(data),
    ".html": lambda data: b"</script>" in data,
    ".json": lambda data: data and all(json.loads(line)["tables"] for line in data.splitlines()),
    ".pftrace": lambda data: data.startswith(b"\n"),  # the tag of a packet
    ".prom": lambda data: b"# TYPE asp_" in data,
    ".svg": lambda data: b"<title>all (" in data,
}


def start_server(cgroup):
    """A redis-server that computes and syncs, and every eighth of whose replies is lost."""
    disk, folder = loop_disk(), temporary_directory()
    run("mkfs.ext4", "-q", disk.path)
    run("mount", disk.path, folder)
    defer(run, "umount", "--lazy", folder)
    server = Process("redis-server", "--bind", "127.0.0.1", "--dir", folder, "--save", "",
                     "--appendonly", "yes", "--appendfsync", "always", cgroup=cgroup)
    wait_until(lambda: "PONG" in run("redis-cli", "ping", status=None).stdout, "redis-server")
    run("nft", "add table ip docs { chain in { type filter hook input priority 0;"
        " tcp sport 6379 tcp flags & psh == psh numgen inc mod 8 == 7 drop; }; }")
    defer(run, "nft", "delete table ip docs")
    Process("sh", "-c", 'while :; do redis-cli -r 10 -i 0.02 eval "$0" 0; done',
            "for i = 1, 500000 do end return redis.call('incr', 'n')")
    return server


def start_writer():
    disk = loop_disk()
    Process("fio", "--name=writer", f"--filename={disk.path}", "--rw=write", "--bs=8M",
            "--direct=1", "--thinktime=150ms", "--time_based", "--runtime=1h", "--thread")
    return disk


def make_programs():
    """asp says its PID first, so that Ctrl-C can go to it and spare the rest of a pipeline."""
    folder = temporary_directory()
    scripts = {link.name: f'echo "pid $$" >&2; exec {link} "$@"'
               for link in ASP.parent.glob("asp*")}
    scripts |= {"job": JOB, "flamegraph.pl": f'exec perl {FLAMEGRAPH} "$@"',
                "pprof": f'exec {PPROF} "$@"'}
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return folder


def make_inputs(pid):
    """The files that commands read, by their endings."""
    folder = temporary_directory()
    asp("record", "-p", pid, "--interval", "200ms", "-o", "in.asp", 1.5, cwd=folder)
    for name in "in.folded", "in.gz":
        asp("report", "in.asp", "--only", "offcpu", "-o", name,
            "--format", "pprof" if name == "in.gz" else "folded", cwd=folder)
    (folder / "in.pmu").write_text("metric faults in per_second = page-faults / seconds\n")
    return {file.suffix: file for file in folder.iterdir()}


class Desk:
    """All that the manual's commands take for granted."""

    def __init__(self):
        cgroup = Cgroup()
        pid = start_server(cgroup).pid
        self.values = {"pid": pid, "cgroup": cgroup.path, "disk": start_writer().name}
        self.path = f"{make_programs()}:{os.environ['PATH']}"
        self.inputs = make_inputs(pid)

    def fill_in(self, line):
        for placeholder, value in PLACEHOLDERS.items():
            line = re.sub(placeholder, value.format(**self.values), line)
        return line

    def folder_for(self, line):
        folder = temporary_directory()
        written = re.findall(r"(?:-o|>) (\S+)", line)
        for word in set(line.split()) - set(written):
            if re.fullmatch(r"[\w.]+", word) and (folder / word).suffix in self.inputs:
                shutil.copy(self.inputs[(folder / word).suffix], folder / word)
        return folder

    def type_in(self, line, seconds):
        """Returns the result, and what each new file held when it was last seen."""
        folder = self.folder_for(line)
        given, files = set(folder.iterdir()), {}

        def keep_files():
            files.update({file: file.read_bytes() for file in set(folder.iterdir()) - given
                          if file.suffix in IS_WHOLE})

        shell = Process("bash", "-o", "pipefail", "-ec", line, cwd=folder, env={"PATH": self.path})
        shell.popen.stdin.close()
        while not ends_within(shell, 0.05):
            if " -- " in line or not shell.err.next_line("Tracing"):
                shell.err.lines_seen = 0
                continue
            if not ends_within(shell, seconds):
                keep_files()  # asp-export removes its own
                pid = int(re.findall(r"^pid (\d+)", shell.err.text(), re.M)[-1])
                with contextlib.suppress(ProcessLookupError):  # its own time has just run out
                    os.kill(pid, signal.SIGINT)
            break
        result = shell.wait(status=None)
        keep_files()
        return result, files

    def fault_in(self, line):
        for seconds in SECONDS:
            result, files = self.type_in(line, seconds)
            bad = [file.name for file, data in files.items() if not IS_WHOLE[file.suffix](data)]
            wants_file = re.search(r" (-o|>) ", line)
            if not result.status and not bad and (files if wants_file else result.stdout or files):
                return None
            if result.status and "flamegraph.pl" not in line:
                break
        return f"status {result.status}, no output or bad files {bad}: {result.stderr[-300:]}"


def ends_within(process, seconds):
    deadline = time.monotonic() + seconds
    while process.popen.poll() is None and time.monotonic() < deadline:
        time.sleep(0.05)
    return process.popen.poll() is not None


@pytest.mark.timeout(300)
def test_every_command_shown_runs():
    desk = Desk()
    places = {desk.fill_in(line): place for line, place in shown_commands().items()
              if RUN_HERE.match(line) and line not in NOT_RUN}
    assert len(places) > 100
    pool = concurrent.futures.ThreadPoolExecutor(AT_ONCE)
    defer(pool.shutdown, wait=False, cancel_futures=True)
    faults = [f"{places[line]}: {line}\n{fault}"
              for line, fault in zip(places, pool.map(desk.fault_in, places)) if fault]
    assert not faults, "\n".join(faults)


def test_every_command_has_a_sort():
    assert not [f"{place}: {line}" for line, place in shown_commands().items()
                if not RUN_HERE.match(line) and not BUILD_STEP.match(line)
                and line not in RUN_ELSEWHERE | NOT_RUN]


def test_the_build_steps_shown_exist():
    steps = "\n".join(filter(BUILD_STEP.match, shown_commands()))
    makefiles = [ROOT / "Makefile", *ROOT.glob("*/*.mk"), *ROOT.glob("tests/*/*.mk")]
    rules = re.findall(r"^([\w -]+):(?!=)", "".join(file.read_text() for file in makefiles), re.M)
    targets = set(re.findall(r"\bmake(?: -\S+| \w+=\S+)* ([a-z][\w-]*)", steps))
    assert len(targets) > 10
    unknown = targets - set(" ".join(rules).split())
    assert not unknown
    assert not [script for script in re.findall(r"^(?:scripts|\.ci)/\S+", steps, re.M)
                if not os.access(ROOT / script, os.X_OK)]


def test_no_exception_or_placeholder_is_stale():
    shown = shown_commands()
    assert not set(RUN_ELSEWHERE | NOT_RUN) - set(shown)
    assert not [each for each in PLACEHOLDERS if not any(re.search(each, line) for line in shown)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / file).resolve() if file else page, anchor


def test_links_resolve():
    assert not [f"{page.name}: {target.name}#{anchor}"
                for page in PAGES for target, anchor in links(page)
                if not target.exists() or anchor and anchor not in anchors(target)]


def test_the_readme_links_to_every_page():
    assert not set(PAGES[1:]) - {target for target, _ in links(PAGES[0])}


def test_the_source_files_named_exist():
    paths = {path for page in PAGES for path in re.findall(
        r"`((?:bpf|deploy|docs|packaging|scripts|tests|user)/[a-z0-9_./-]*)[` ]", prose(page))}
    assert len(paths) > 20
    assert not [path for path in paths if not (ROOT / path).exists()]


def options_in(texts):
    return set(re.findall(r"(?<![\w-])--?[A-Za-z46][\w-]*", " ".join(texts)))


def options_of(command):
    return options_in(re.findall(r"^  (?:    |-\S, )--[\w-]+", help_text(command), re.M))


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_has_the_options_of_help_and_no_others(command):
    page = reference("options.md", f"asp-{command}")
    offered = options_of(command)
    tables = "".join(re.findall(r"^\| option \|.*\n((?:\|.*\n)+)", page, re.M))
    missing = offered - options_in([page, reference("options.md", "Shared options")])
    unknown = options_in(re.findall(r"^\|([^|]*)", tables, re.M)) - offered
    assert len(offered) > 5
    assert not missing and not unknown


@pytest.mark.parametrize("command", COMMANDS)
def test_a_page_names_only_options_that_its_command_has(command):
    named = options_in(re.findall(r"`(-[^`]+)`", prose(ROOT / f"docs/{command}.md")))
    # A recording is made to be read by asp-report.
    assert named <= options_of(command) | (options_of("report") if command == "record" else set())


def test_every_kind_of_finding_is_explained():
    checks = asp("triage", "--only", "use", "--format", "json", "10ms").rows("checks")
    for page in "triage.md", "reference/findings.md":
        table = re.search(r"^\| kind \|.*\n(?:\|.*\n)+", prose(ROOT / "docs" / page), re.M)[0]
        assert set(re.findall(r"^\| `(.*?)`", table, re.M)) == {row["kind"] for row in checks}


# With these, a command has all of its tables and fields.
EVERYTHING = {
    "alloc": ["--leaks --comm nonesuch"],
    "biolat": ["--stacks --slower 1s"],
    "files": ["--stacks"],
    "offcpu": ["--wakers"],
    "pmu": ["--topdown"],
    "profile": ["--pmu -e page-faults", "--wall"],
    "runqlat": ["--blame --slower 1s"],
    "tcpretrans": ["--drops --sequence"],
    "tsa": ["--locks"],
    "use": ["--cgroup /"],
    "wss": ["--comm nonesuch"],
}


@pytest.mark.parametrize("command", COLLECTORS)
def test_the_reference_has_every_table_and_field(command, tmp_path):
    """A recording defines its tables even if they have no rows."""
    names = set()
    for options in EVERYTHING.get(command, [""]):
        asp(command, *options.split(), "--duration", "10ms", "--force", "-o", tmp_path / "run.asp")
        for line in map(json.loads, gzip.open(tmp_path / "run.asp")):
            if line["type"] == "table" and line["command"] == command:
                names |= {line["table"], *(column["name"] for column in line["columns"])}
    page = reference("json.md", f"asp-{command}").replace("/s`", "_per_second`")
    page += reference("json.md", "asp-pmu") if "--pmu" in str(EVERYTHING.get(command)) else ""
    assert names
    missing = names - set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", page))))
    assert not missing
