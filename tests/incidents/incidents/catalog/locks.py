# SPDX-License-Identifier: MIT
"""A lock that is held too long. The cause is the holder's code, and not that of who waits."""
from harness import IN_GUEST

from .. import servers
from ..incident import fault
from ..judge import LOCK, SLEEP, Cause
from ..site import Site


@fault(slow_ms=100, share=0.05)
def postgres_row_lock(site: Site) -> list[Cause]:
    """An idle transaction holds a row that checkouts update."""
    postgres = servers.postgres(site)
    servers.gunicorn(site, workers=1, threads=16)
    site.load("/product/2", "/checkout/2", "/product/1", "/checkout/1", keep_alive=True)
    report = site.job("./report.py")
    return [Cause(report.pid, LOCK | SLEEP, "export_rows"), Cause(postgres.pid)]


@fault(slow_ms=300, share=0.03, seconds=12)
def postgres_one_bad_second(site: Site) -> list[Cause]:
    """A migration locks a table for one second in twelve."""
    postgres = servers.postgres(site)
    servers.gunicorn(site, workers=4)
    site.load("/product/1", warm_up=12)
    migration = site.job("./migrate.py")
    site.cue(migration)
    return [Cause(migration.pid, LOCK | SLEEP, "wait_for_replicas"), Cause(postgres.pid)]


@fault(slow_ms=100, share=0.1)
def java_synchronized(site: Site) -> list[Cause]:
    """A thread sleeps in a block that Jetty's handlers need."""
    rates = servers.java(site, "Rates", "refresh")
    site.load("/", keep_alive=True, warm_up=200)
    return [Cause(rates.pid, LOCK | SLEEP, "refreshRates")]


@fault(slow_ms=100, share=0.1)
def go_mutex(site: Site) -> list[Cause]:
    """A goroutine sleeps with the mutex that handlers need."""
    meter = servers.go(site, "-flush=300ms")
    site.load("/count", rate=60, keep_alive=True)
    return [Cause(meter.pid, LOCK | SLEEP, "flushUsage")]


@fault(slow_ms=1000, share=0.4)
def go_stuck_mutex(site: Site) -> list[Cause]:
    """A handler returns without unlocking."""
    meter = servers.go(site)
    site.load(*["/count"] * 9, "/reset", rate=10, keep_alive=True)
    return [Cause(meter.pid, LOCK, "countCall")]


@fault(slow_ms=100, share=0.1)
def php_session_lock(site: Site) -> list[Cause]:
    """A slow page keeps the session that others need."""
    php = servers.php_fpm(site)
    servers.nginx(site)
    site.load("/blog.php?page=dashboard", rate=10, keep_alive=True)
    site.load("/blog.php?page=dashboard&export", users=1, think=0.4, warm_up=0)
    return [Cause(php.pid, LOCK | SLEEP, "wait_for_export")]


@fault(slow_ms=100, share=0.1)
def python_file_lock(site: Site) -> list[Cause]:
    """A backup holds a file's lock for 300 ms at a time."""
    servers.python(site)
    site.load("/history", rate=20, keep_alive=True)
    # Under emulation, a request's own work can take as long as the usual wait.
    backup = site.job("./backup.py", 1.5 if IN_GUEST else 0.3)
    return [Cause(backup.pid, LOCK | SLEEP, "upload_snapshot")]


@fault(slow_ms=1000, share=0.2)
def python_stuck_file_lock(site: Site) -> list[Cause]:
    """A backup keeps a file's lock from before the run."""
    servers.python(site)
    site.load("/history", "/page", rate=16)
    backup = site.job("./backup.py", 3600)
    return [Cause(backup.pid, LOCK | SLEEP, "upload_snapshot")]


@fault(slow_ms=1000, share=0.4)
def python_stuck_mutex(site: Site) -> list[Cause]:
    """A thread takes a lock as the run begins, and keeps it."""
    wiki = servers.python(site, "reload")
    site.load("/page", rate=10)
    site.cue(wiki)
    # Nothing records who holds such a lock, so the code that waits for it will do.
    return [Cause(wiki.pid, LOCK | SLEEP, "reload_settings"), Cause(wiki.pid, LOCK, "show_page")]
