# SPDX-License-Identifier: MIT
"""Debug files from debuginfod's cache, and with --debuginfod from a server that the test runs."""
import http.server
import re
import threading
from pathlib import Path

import pytest
from harness import NOBODY, WORKLOADS, asp, run, start_asp, temporary_directory, wait_until
from source_calls import calls_marked_in, own_calls
from stack_tools import EVERY_SLEEP, assert_whole, install, naps, ready, trace_command

PROGRAM = WORKLOADS / "lines_c-split"
DEBUG_FILE, SHARED_FILE = "lines_c-split.debug", "lines_c-split.shared"


def build_id(name):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", WORKLOADS / name).stdout)[1]


class Server(http.server.ThreadingHTTPServer):
    """Has the program's debug files, and holds its answers back while `may_answer` is clear."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = {f"/buildid/{build_id(name)}/debuginfo": WORKLOADS / name
                      for name in (DEBUG_FILE, SHARED_FILE)}
        self.connections = 0
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.home = temporary_directory()
        self.env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{self.server_port}", "no_proxy": "*",
                    **home_at(self.home)}

    def verify_request(self, *_):
        self.connections += 1
        return True


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.server.files.get(self.path)
        body = path.read_bytes() if path else b""
        self.server.may_answer.wait()
        self.send_response(200 if path else 404)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)


def home_at(folder):
    """Whatever the environment of the tests themselves says."""
    return {"HOME": str(folder), "SUDO_UID": "", "SUDO_GID": ""}


@pytest.fixture(autouse=True)
def no_other_cache(monkeypatch):
    for name in "XDG_CACHE_HOME", "DEBUGINFOD_CACHE_PATH":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server():
    server = Server()
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.may_answer.set()
    server.shutdown()
    server.server_close()


def assert_offsets(result):
    (frames,) = naps(result)
    assert frames[0].startswith("lines_c-split+0x") and "checkout" not in frames


def cache(folder, name, program=DEBUG_FILE):
    return install(name, folder / build_id(program) / "debuginfo")


def asleep():
    process = ready(PROGRAM.name, "for good")
    wait_until(lambda: "nanosleep" in Path(f"/proc/{process.pid}/wchan").read_text())
    return process


@pytest.mark.parametrize("variable, below", [
    ("HOME", ".cache/debuginfod_client"), ("HOME", ".debuginfod_client_cache"),
    ("XDG_CACHE_HOME", "debuginfod_client"), ("DEBUGINFOD_CACHE_PATH", ".")])
def test_the_cache_is_used_by_default(variable, below):
    folder = temporary_directory()
    cache(folder / below, DEBUG_FILE)
    env = {**home_at(temporary_directory()), variable: str(folder)}
    assert_whole(naps(trace_command(PROGRAM, env=env)), "main", "checkout")


def test_a_cached_file_of_another_build_is_not():
    home = temporary_directory()
    cache(home / ".cache/debuginfod_client", "stack_once-split.debug")
    assert_offsets(trace_command(PROGRAM, env=home_at(home)))


def as_if_by_sudo(home):
    return {"HOME": str(temporary_directory()), "SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY),
            "SUDO_HOME": str(home)}


def test_under_sudo_the_users_cache_is_read_with_the_users_rights():
    home = temporary_directory()
    cached = cache(home / ".cache/debuginfod_client", DEBUG_FILE)
    assert_whole(naps(trace_command(PROGRAM, env=as_if_by_sudo(home))), "main", "checkout")
    cached.chmod(0o600)
    assert_offsets(trace_command(PROGRAM, env=as_if_by_sudo(home)))


def test_nothing_is_asked_without_the_option(server):
    assert_offsets(trace_command(PROGRAM, args=["--lines"], env=server.env))
    assert_offsets(asp(*EVERY_SLEEP, "--lines", "-p", asleep().pid, 0.1, env=server.env))
    assert server.connections == 0


def test_files_are_fetched_before_the_start_and_stay_in_the_cache(server):
    pid = asleep().pid
    result = asp(*EVERY_SLEEP, "--debuginfod", "--lines", "-p", pid, 0.1, env=server.env)
    assert own_calls(result, "lines_c.c") == [calls_marked_in("lines_c.c")]

    connections = server.connections
    result = asp(*EVERY_SLEEP, "--lines", "-p", pid, 0.1, env=server.env)
    assert own_calls(result, "lines_c.c") == [calls_marked_in("lines_c.c")]
    assert server.connections == connections > 0


def test_under_sudo_the_user_does_the_fetching(server):
    env = {**server.env, **as_if_by_sudo(server.home)}
    result = asp(*EVERY_SLEEP, "--debuginfod", "-p", asleep().pid, 0.1, env=env)
    assert_whole(naps(result), "main", "checkout")
    assert {path.stat().st_uid for path in server.home.rglob("*")} == {NOBODY}


def test_a_slow_server_does_not_stop_the_run_and_names_come_when_it_answers(server):
    server.may_answer.clear()
    tracer = start_asp(*EVERY_SLEEP, "--debuginfod", "--interval", "50ms", "--", "sh", "-c",
                       f"while :; do {PROGRAM}; done", env=server.env)
    wait_until(lambda: "lines_c-split+0x" in tracer.out.text(), "a stack of offsets")
    assert "before their debug file had arrived" in tracer.err.text()
    server.may_answer.set()
    wait_until(lambda: '"main","checkout"' in tracer.out.text(), "a named stack")


def test_a_file_that_the_server_lacks_gets_a_hint(server):
    server.files.clear()
    result = asp(*EVERY_SLEEP, "--debuginfod", "-p", asleep().pid, 0.1, env=server.env)
    assert_offsets(result)
    assert "could not be fetched" in result.stderr


def test_the_option_says_what_it_lacks(server):
    command = (*EVERY_SLEEP, "--debuginfod", "-p", asleep().pid, 0.1)
    assert "set DEBUGINFOD_URLS" in asp(*command, env={"DEBUGINFOD_URLS": ""}, status=1).stderr
    assert "install the package debuginfod" \
        in asp(*command, env={**server.env, "PATH": "/nowhere"}, status=1).stderr
