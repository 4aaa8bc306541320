# SPDX-License-Identifier: MIT
"""Debian's servers, with default options but for where they listen and keep their files."""
import hashlib
import os
import shutil
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import BUILD, NOBODY, Process, defer, run

from .site import APPS, PORT, Site

STOCK_PORT = 8001
REDIS_PORT = 6379
JETTY = ":".join([f"/usr/share/java/jetty9-{part}.jar" for part in ("server", "http", "io", "util")]
                 + ["/usr/share/java/servlet-api.jar"])


def _cached(source: str, make: Callable[[Path], object], version: str = "") -> Path:
    """What `make` builds from a file of apps/, built again only when that changes."""
    digest = hashlib.sha256((APPS / source).read_bytes() + version.encode()).hexdigest()
    path: Path = BUILD / "incidents/cache" / f"{source}-{digest[:12]}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"draft-{os.urandom(4).hex()}")
        make(draft)
        draft.rename(path)
    return path


def _newest(pattern: str) -> Path:
    found = list(Path("/").glob(pattern))
    assert found, f"there is no /{pattern}: run scripts/install-packages incidents"
    return max(found)


def python(site: Site, *args: object, **options: Any) -> Process:
    """The standard library's threaded server, which guests have too."""
    return site.serve(PORT, "./wiki.py", PORT, *args, **options)


def stock(site: Site, delay_ms: int) -> Process:
    """A service for others to call."""
    return site.serve(STOCK_PORT, "./stock.py", STOCK_PORT, delay_ms)


def gunicorn(site: Site, workers: int, threads: int = 1, **options: Any) -> Process:
    return site.serve(PORT, "gunicorn", f"--bind=:{PORT}", f"--workers={workers}",
                      f"--threads={threads}", "--preload", "shop:app", **options)


def postgres(site: Site) -> Process:
    programs = _newest("usr/lib/postgresql/*/bin")
    data = site.path / "pgdata"
    as_nobody = {"caps": [], "cwd": site.path, "env": {"LC_ALL": "C"}}

    def initdb(path: Path) -> None:
        run(programs / "initdb", "--no-sync", "--auth=trust", "--username=postgres", data,
            **as_nobody)
        with open(APPS / "schema.sql") as schema:
            run(programs / "postgres", "--single", "-D", data, "-c", "exit_on_error=on", "postgres",
                stdin=schema, **as_nobody)
        shutil.move(data, path)

    run("cp", "-a", _cached("schema.sql", initdb, str(programs)), data)
    run("chown", "-R", f"{NOBODY}:{NOBODY}", data)
    server = site.start(programs / "postgres", "-D", data, "-k", site.path, **as_nobody)
    # Its children leave its process group, so it has to end them itself.
    defer(server.stop, signal.SIGQUIT, status=None)
    while "ready to accept connections" not in server.expect(stderr=True):
        pass
    return server


def redis(site: Site) -> Process:
    return site.serve(REDIS_PORT, "redis-server")


def node(site: Site) -> Process:
    return site.serve(PORT, "node", "accounts.js", PORT, env={"NODE_PATH": "/usr/share/nodejs"})


def java(site: Site, main: str, *args: object) -> Process:
    classes = _cached(f"{main}.java", lambda path: run("javac", "-cp", JETTY, "-d", path,
                                                       APPS / f"{main}.java"))
    server = site.serve(PORT, "java", "-cp", f"{classes}:{JETTY}", main, PORT, *args)
    # If killed, it would leave a file in /tmp.
    defer(server.stop, signal.SIGTERM, status=None)
    return server


def go(site: Site, *args: object, port: int = PORT) -> Process:
    built = _cached("meter.go", lambda path: run("go", "build", "-ldflags=-s -w", "-o",
                                                 path / "meter", APPS / "meter.go"))
    return site.serve(port, built / "meter", f"-listen=:{port}", *args)


def puma(site: Site, address: int | Path = PORT) -> Process:
    bind = f"unix://{address}" if isinstance(address, Path) else f"tcp://127.0.0.1:{address}"
    return site.serve(address, "puma", "--bind", bind, "forum.ru")


def php_fpm(site: Site) -> Process:
    program = _newest("usr/sbin/php-fpm*")
    return site.serve(site.path / "php.sock", program, "--nodaemonize", "--prefix", site.path,
                      "--fpm-config", site.path / "php-fpm.conf",
                      "-d", f"session.save_path={site.path}")


def nginx(site: Site) -> Process:
    """On PORT, and with TLS on 8443. It passes *.php to php-fpm, and /stock to that service."""
    def certify(path: Path) -> None:
        run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost",
            "-keyout", path, "-out", path)

    shutil.copy(_cached("nginx.conf", certify), site.path / "site.pem")
    return site.serve(PORT, "nginx", "-p", site.path, "-c", "nginx.conf", "-e", "stderr")
