# SPDX-License-Identifier: MIT
"""A real server for each language runtime. NAME.py describes one to bench_runtimes, as SERVER."""
import collections
from pathlib import Path
from typing import Callable, Iterable, NamedTuple, Optional, Sequence

PORT = 8000

Place = tuple[str, str]  # a function without its class, and the last part of its file's name
Samples = collections.Counter[Place]  # by innermost function of the language


def place(function: str, file: str) -> Place:
    return function.replace("::", ".").replace("#", ".").split(".")[-1], Path(file).name


class Peer(NamedTuple):
    """Another profiler of the language."""
    program: str  # looked for in PATH
    # Called with a PID and seconds, while asp profiles the same worker.
    sample: Callable[[int, int], Samples]
    sees_native: bool = True  # if not, only samples in the language's own code are compared
    has_files: bool = True  # if not, a place is a function's whole name, and ""


class Server(NamedTuple):
    title: str
    # For that many workers: commands that serve HTTP, the first at 127.0.0.1:PORT. All that
    # they start is traced, so a proxy goes in `front`.
    commands: Callable[[int], Iterable[Sequence[object]]]
    computes: str  # the path of a handler that computes
    waits: str  # and of one that waits
    waiting_function: str  # as asp names it, somewhere in the stack of that wait
    mark: str  # the frame that stands for a function with no name
    # With "on" or "off" added, the command for the protocol of tests/live/runtime_checks.py.
    split: Sequence[object]
    split_functions: tuple[str, str]  # those with 70% and 30%, as asp names them
    many: int = 50  # workers, for the measurement of memory
    processes: Callable[[int], int] = lambda workers: workers + 1  # once all have started
    warm_up_seconds: float = 1
    front: Sequence[object] = ()
    peer: Optional[Peer] = None
