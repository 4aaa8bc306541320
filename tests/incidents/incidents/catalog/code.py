# SPDX-License-Identifier: MIT
"""Code that computes, or sleeps, while requests wait."""
from typing import Any

from harness import IN_GUEST

from .. import servers
from ..incident import fault
from ..judge import EXITED, GC, LOCK, MANY_CALLS, SLEEP, SLOW_CODE, Cause
from ..site import Site


@fault(slow_ms=140, share=0.1)
def python_backoff(site: Site) -> list[Cause]:
    """One request in five sleeps between retries."""
    # Under emulation, a request's own work takes as long as the usual sleeps.
    wiki = servers.python(site, env={"BACKOFF_SECONDS": "0.3" if IN_GUEST else "0.05"})
    # And a new thread for each request would fill its CPUs.
    flags: dict[str, Any] = {"keep_alive": True} if IN_GUEST else {}
    site.load("/invite", rate=20, **flags)
    return [Cause(wiki.pid, SLEEP, "send_with_backoff")]


@fault(slow_ms=10, share=0.5)
def python_gil_hog(site: Site) -> list[Cause]:
    """A background thread hogs the GIL."""
    wiki = servers.python(site, "index")
    site.load("/history", rate=15)
    return [Cause(wiki.pid, SLOW_CODE | LOCK, "rebuild_index")]


@fault(slow_ms=40, share=0.05)
def node_blocked_loop(site: Site) -> list[Cause]:
    """Logins hash a password on the event loop."""
    accounts = servers.node(site)
    site.load("/profile", rate=60, keep_alive=True)
    site.load("/login", rate=1.5, warm_up=0)
    return [Cause(accounts.pid, SLOW_CODE, "hashPassword")]


@fault(slow_ms=40, share=0.03)
def puma_slow_code(site: Site) -> list[Cause]:
    """A quadratic page, served over a Unix socket."""
    forum = servers.puma(site, site.path / "puma.sock")
    site.load(*["/latest"] * 19, "/related", to="unix:puma.sock", rate=30, keep_alive=True)
    return [Cause(forum.pid, SLOW_CODE, "related_posts")]


@fault(slow_ms=20, share=0.03)
def java_gc_pause(site: Site) -> list[Cause]:
    """Full collections of a large heap stop Jetty."""
    rates = servers.java(site, "Rates", "history")
    site.load("/", rate=80, keep_alive=True, warm_up=200)
    return [Cause(rates.pid, GC)]


@fault(slow_ms=15, share=0.04)
def redis_keys(site: Site) -> list[Cause]:
    """Another client's KEYS stalls the redis behind flask."""
    redis = servers.redis(site)
    sessions = site.job("./sessions.py")
    servers.gunicorn(site, workers=1, threads=8)
    site.load("/cart", rate=60, keep_alive=True)
    return [Cause(redis.pid, SLOW_CODE, "keysCommand"),
            Cause(sessions.pid, SLOW_CODE, "count_admins")]


@fault(slow_ms=20, share=0.08)
def postgres_table_scan(site: Site) -> list[Cause]:
    """One page's query can use no index."""
    postgres = servers.postgres(site)
    shop = servers.gunicorn(site, workers=4)
    site.load(*["/product/1"] * 9, "/orders/ada", rate=30, warm_up=10)
    return [Cause(postgres.pid, SLOW_CODE, "PortalRun"), Cause(shop.pid)]


@fault(slow_ms=20, share=0.08)
def flask_n_plus_one(site: Site) -> list[Cause]:
    """One page makes a thousand quick queries."""
    postgres = servers.postgres(site)
    shop = servers.gunicorn(site, workers=4)
    site.load(*["/product/1"] * 9, "/products", rate=25, warm_up=10)
    return [Cause(shop.pid, SLOW_CODE | MANY_CALLS, "list_products"), Cause(postgres.pid)]


@fault(slow_ms=150, share=0.15)
def flask_slow_child(site: Site) -> list[Cause]:
    """One page runs a script that sleeps."""
    shop = servers.gunicorn(site, workers=4)
    site.load(*["/about"] * 4, "/invoice", rate=25)
    return [Cause(shop.pid, SLEEP, "print_invoice"), Cause(EXITED, SLEEP)]


@fault(slow_ms=1000, share=0.05)
def go_long_sleep(site: Site) -> list[Cause]:
    """A handler sleeps for as long as a long poll might."""
    meter = servers.go(site)
    site.load(*["/count"] * 9, "/token", keep_alive=True)
    return [Cause(meter.pid, SLEEP, "renewToken")]


@fault(slow_ms=150, share=0.03)
def go_slow_worker(site: Site) -> list[Cause]:
    """A handler waits on a channel for a goroutine that sleeps."""
    meter = servers.go(site)
    site.load(*["/count"] * 19, "/bill", keep_alive=True)
    return [Cause(meter.pid, SLEEP, "addUpBills")]
