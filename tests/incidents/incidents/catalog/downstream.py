# SPDX-License-Identifier: MIT
"""A service that is slow because of what it calls."""
import signal

from .. import servers
from ..incident import chain, fault
from ..judge import DNS, REMOTE_PEER, SLEEP, STOPPED, Cause
from ..site import PORT, Site


@fault(slow_ms=200, share=0.2)
def flask_slow_downstream(site: Site) -> list[Cause]:
    """One page calls a service that sleeps."""
    stock = servers.stock(site, delay_ms=200)
    servers.gunicorn(site, workers=4)
    site.load(*["/about"] * 3, "/availability", rate=24)
    return [Cause(stock.pid, SLEEP, "count_shelves")]


@fault(slow_ms=150, share=0.2)
def nginx_slow_upstream(site: Site) -> list[Cause]:
    """nginx, with TLS, is in front of a service that sleeps."""
    stock = servers.stock(site, delay_ms=150)
    servers.nginx(site)
    site.load(*["/index.html"] * 3, "/stock", to="https://127.0.0.1:8443", keep_alive=True)
    return [Cause(stock.pid, SLEEP, "count_shelves")]


@fault(slow_ms=150, share=0.2)
def node_slow_downstream(site: Site) -> list[Cause]:
    """An event loop awaits a service that sleeps."""
    stock = servers.stock(site, delay_ms=150)
    servers.node(site)
    site.load(*["/profile"] * 3, "/wishlist", keep_alive=True)
    return [Cause(stock.pid, SLEEP, "count_shelves")]


@fault(slow_ms=150, share=0.2)
def go_slow_downstream(site: Site) -> list[Cause]:
    """A goroutine calls a service that sleeps."""
    stock = servers.stock(site, delay_ms=150)
    servers.go(site)
    site.load(*["/count"] * 3, "/allowance", keep_alive=True)
    return [Cause(stock.pid, SLEEP, "count_shelves")]


@fault(slow_ms=1000, share=0.1)
def go_stopped_downstream(site: Site) -> list[Cause]:
    """The service that it calls has been stopped by a signal."""
    stock = servers.stock(site, delay_ms=0)
    servers.go(site)
    site.load(*["/count"] * 3, "/allowance", rate=20, keep_alive=True)
    stock.send_signal(signal.SIGSTOP)
    return [Cause(stock.pid, STOPPED)]


@fault(slow_ms=120, share=0.2)
def flask_slow_dns(site: Site) -> list[Cause]:
    """Each call looks up a name, and the resolver is slow."""
    resolver = site.job("./resolver.py", "127.0.0.53", 120)
    servers.stock(site, delay_ms=0)
    (site.path / "resolv.conf").write_text("nameserver 127.0.0.53\n")
    bind = 'mount --bind resolv.conf /etc/resolv.conf && exec "$@"'
    shop = servers.gunicorn(site, workers=4, env={"STOCK_HOST": "stock.shop.test"},
                            under=["unshare", "--mount", "sh", "-c", bind, "sh"])
    site.load(*["/about"] * 3, "/availability", rate=24)
    return [Cause(shop.pid, DNS, "check_availability"), Cause(resolver.pid, DNS | SLEEP)]


@fault(slow_ms=160, share=0.2)
def flask_remote_peer(site: Site) -> list[Cause]:
    """One page calls a service that is 80 ms away."""
    wan = site.job("./wan.py", 40)
    servers.stock(site, delay_ms=0)
    shop = servers.gunicorn(site, workers=4, env={"STOCK_HOST": "10.8.0.2"})
    site.load(*["/about"] * 3, "/availability", rate=24)
    return [Cause(shop.pid, REMOTE_PEER, "check_availability"), Cause(wan.pid)]


@chain(total_ms=100)
def chain_50_30_20(site: Site) -> list[Cause]:
    """Three services in a row sleep 50, 30 and 20 ms."""
    last = site.serve(PORT + 2, "./stock.py", PORT + 2, 20)
    middle = site.serve(PORT + 1, "./stock.py", PORT + 1, 30, PORT + 2)
    first = site.serve(PORT, "./stock.py", PORT, 50, PORT + 1)
    site.load("/stock", rate=15, keep_alive=True, warm_up=1)
    return [Cause(service.pid, SLEEP, "count_shelves", ms)
            for service, ms in ((first, 50), (middle, 30), (last, 20))]
