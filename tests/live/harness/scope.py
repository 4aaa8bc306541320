# SPDX-License-Identifier: MIT
"""Clean-up at the end of the running test, or of the module for a module's fixture."""
import contextlib
import shutil
import tempfile
from pathlib import Path

_open = []


class Scope(contextlib.ExitStack):
    def __enter__(self):
        self.processes = []
        _open.append(self)
        self.callback(_open.remove, self)
        return self


def defer(function, *args, **kwargs):
    """Calls the function when the scope ends; the last one deferred goes first."""
    _open[-1].callback(function, *args, **kwargs)


def adopt(process):
    _open[-1].processes.append(process)
    defer(process.close)


def processes():
    return [process for scope in _open for process in scope.processes]


def transcripts():
    return [process.transcript() for scope in _open for process in scope.processes[-8:]]


def temporary_directory():
    path = Path(tempfile.mkdtemp())
    path.chmod(0o777)
    defer(shutil.rmtree, path, ignore_errors=True)
    return path
