# SPDX-License-Identifier: MIT
"""Too few workers or connections. Each does ordinary work, and requests queue for them."""
from .. import servers
from ..incident import fault
from ..judge import POOL, Cause
from ..site import Site


@fault(slow_ms=80, share=0.4)
def flask_few_workers(site: Site) -> list[Cause]:
    """Two workers serve bursts of 15 ms requests."""
    servers.stock(site, delay_ms=15)
    shop = servers.gunicorn(site, workers=2)
    site.load("/availability", rate=50, burst=30)
    return [Cause(shop.pid, POOL, "check_availability")]


@fault(slow_ms=80, share=0.4)
def flask_small_pool(site: Site) -> list[Cause]:
    """32 threads share two connections to postgres."""
    servers.postgres(site)
    shop = servers.gunicorn(site, workers=1, threads=32, env={"POOL_SIZE": "2"})
    site.load("/pay", users=24, think=0.05, keep_alive=True)
    return [Cause(shop.pid, POOL, "take_payment")]


@fault(slow_ms=80, share=0.4)
def java_small_executor(site: Site) -> list[Cause]:
    """A dispatcher hands bursts of requests to two threads."""
    servers.stock(site, delay_ms=15)
    tickets = servers.java(site, "Tickets", 2)
    site.load("/reserve", rate=50, burst=30, keep_alive=True, warm_up=10)
    return [Cause(tickets.pid, POOL, "reserveSeat")]


@fault(slow_ms=80, share=0.4)
def go_small_pool(site: Site) -> list[Cause]:
    """Goroutines share two connections of database/sql."""
    servers.stock(site, delay_ms=15)
    meter = servers.go(site)
    site.load("/balance", users=24, think=0.05, keep_alive=True)
    return [Cause(meter.pid, POOL, "showBalance")]


@fault(slow_ms=80, share=0.4)
def php_few_children(site: Site) -> list[Cause]:
    """Bursts queue on php-fpm's Unix socket, behind nginx."""
    servers.stock(site, delay_ms=25)
    php = servers.php_fpm(site)
    servers.nginx(site)
    site.load("/blog.php?page=offers", rate=50, burst=40, keep_alive=True)
    return [Cause(php.pid, POOL, "show_offers")]
