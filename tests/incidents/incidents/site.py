# SPDX-License-Identifier: MIT
"""The processes and files of one incident. All are gone when the harness's scope ends."""
import json
import shutil
import socket
from pathlib import Path
from typing import Any, NamedTuple

from harness import IN_GUEST, SLOWDOWN, Cgroup, Process, temporary_directory, wait_until

APPS = Path(__file__).resolve().parents[1] / "apps"
PORT = 8000  # of the service that takes the load


class Latencies(NamedTuple):
    """What a load measured. A request that is still unanswered counts with its age."""
    ms: list[float]  # sorted
    unanswered: int = 0
    failed: int = 0

    def percentile(self, percent: float) -> float | None:
        return self.ms[int(len(self.ms) * percent / 100)] if self.ms else None

    def share_over(self, limit_ms: float) -> float:
        return sum(ms >= limit_ms for ms in self.ms) / len(self.ms)


def prefer(cgroup: Cgroup) -> None:
    """Gives it the CPUs that it wants, whatever else the machine is doing."""
    cgroup.write(*(("cpu.weight", 10_000) if cgroup.version == 2 else ("cpu.shares", 262_144)))


def _descendants(pid: int) -> list[int]:
    found = [pid]
    for parent in found:
        try:
            for file in Path(f"/proc/{parent}/task").glob("*/children"):
                found += map(int, file.read_text().split())
        except (FileNotFoundError, ProcessLookupError):
            continue
    return found


def _accepts(address: int | Path) -> bool:
    if isinstance(address, Path):
        with socket.socket(socket.AF_UNIX) as probe:
            return not probe.connect_ex(str(address))
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", address))


class Site:
    """path    a copy of apps/ that any user may write to, and where every process starts
    cgroup  above every process; one that needs limits of its own starts in a child of it
    """

    def __init__(self) -> None:
        self.path: Path = temporary_directory() / "srv"
        shutil.copytree(APPS, self.path)
        self.path.chmod(0o777)
        self.cgroup = Cgroup()
        self.shared_cgroup = self.cgroup.child()
        self._processes: list[Process] = []
        self._loads: list[Process] = []
        self._cued: list[Process] = []

    def start(self, *argv: object, **options: Any) -> Process:
        """Takes the options of harness.Process."""
        process = Process(*argv, **{"cwd": self.path, "cgroup": self.shared_cgroup, **options})
        self._processes.append(process)
        return process

    def serve(self, address: int | Path, *argv: object, **options: Any) -> Process:
        """Starts a server, and waits for it to listen on that port or Unix socket."""
        server = self.start(*argv, **options)
        wait_until(lambda: server.popen.poll() is not None or _accepts(address), f"{address}")
        self.check_alive()
        return server

    def job(self, *argv: object, **options: Any) -> Process:
        """Starts a program, and waits for its first line."""
        process = self.start(*argv, **options)
        process.expect()
        return process

    def load(self, *requests: str, to: str = f"http://127.0.0.1:{PORT}", rate: float = 40,
             under: tuple[str, ...] = (), **flags: object) -> Process:
        """Starts apps/load.py with those flags. The first load is the one that is measured."""
        flags["rate"] = rate / SLOWDOWN
        if IN_GUEST:
            flags["limit"] = 3  # an emulated server that falls behind would never catch up
        words = [f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
                 for name, value in flags.items()]
        self._loads.append(self.job("./load.py", *words, to, *requests, under=under))
        return self._loads[-1]

    def cue(self, process: Process) -> None:
        """The process gets a line of input once asp is watching."""
        self._cued.append(process)

    def begin(self) -> None:
        for process in self._loads[0], *self._cued:
            process.send()

    def end(self) -> Latencies:
        self._loads[0].send()
        return Latencies(**json.loads(self._loads[0].expect("{")))

    def check_alive(self) -> None:
        for process in self._processes:
            assert process.popen.poll() is None, "\n".join(process.transcript())

    def ancestors(self) -> dict[int, int]:
        """For each living process, its ancestor that was started here, or else itself."""
        everyone = [int(path.name) for path in Path("/proc").glob("[0-9]*")]
        return {pid: pid for pid in everyone} | {
            pid: process.pid for process in self._processes for pid in _descendants(process.pid)}
