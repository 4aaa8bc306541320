# SPDX-License-Identifier: MIT
"""Services with nothing wrong, many of whose threads or clients wait for a long time."""
from http.client import HTTPConnection

from .. import servers
from ..incident import control
from ..judge import Cause
from ..site import PORT, Site

REDIS = f"redis://127.0.0.1:{servers.REDIS_PORT}"


@control
def healthy_python(site: Site) -> list[Cause]:
    """A thread for each connection."""
    servers.python(site)
    site.load("/page", "/history", rate=20)
    return []


@control
def healthy_flask_postgres(site: Site) -> list[Cause]:
    """Busy workers read and write postgres."""
    servers.postgres(site)
    servers.gunicorn(site, workers=4)
    site.load("/product/1", "/checkout/2", "/product/3", "/checkout/4", rate=150, warm_up=20)
    return []


@control
def healthy_idle_pool(site: Site) -> list[Cause]:
    """Threads and database connections idle after a rush."""
    servers.postgres(site)
    servers.gunicorn(site, workers=1, threads=16)
    rush = [HTTPConnection("127.0.0.1", PORT) for _ in range(32)]
    for connection in rush:
        connection.request("GET", "/pay")
    for connection in rush:
        connection.getresponse().read()
        connection.close()
    site.load("/product/1", rate=6, keep_alive=True)
    return []


@control
def healthy_busy_go(site: Site) -> list[Cause]:
    """1,500 requests a second share a mutex."""
    servers.go(site)
    site.load("/count", rate=1500, burst=4, keep_alive=True)
    return []


@control
def healthy_busy_redis(site: Site) -> list[Cause]:
    """3,000 commands a second."""
    servers.redis(site)
    site.load("INCR hits", "SET page home", to=REDIS, rate=3000, burst=6, keep_alive=True)
    return []


@control
def healthy_blpop(site: Site) -> list[Cause]:
    """Workers block in redis until there is a job."""
    servers.redis(site)
    site.job("./mailer.py")
    site.load(*["INCR hits"] * 19, "RPUSH mail hello", to=REDIS, keep_alive=True)
    return []


@control
def healthy_long_poll(site: Site) -> list[Cause]:
    """Clients of node wait for a message or a timeout."""
    servers.node(site)
    site.load(*["/profile"] * 44, "/announce", rate=30, keep_alive=True)
    site.load("/inbox", users=20, think=0.01, keep_alive=True, warm_up=0)
    return []


@control
def healthy_go_long_poll(site: Site) -> list[Cause]:
    """Goroutines wait on a channel for a message or a timeout."""
    servers.go(site)
    site.load("/count", rate=30, keep_alive=True)
    site.load("/alert", users=20, think=0.01, keep_alive=True, warm_up=0)
    return []


@control
def healthy_think_time(site: Site) -> list[Cause]:
    """Users of nginx and PHP pause on open TLS connections."""
    servers.php_fpm(site)
    servers.nginx(site)
    site.load("/index.html", "/blog.php", to="https://127.0.0.1:8443", users=40, think=0.7,
              keep_alive=True)
    return []


@control
def healthy_jetty(site: Site) -> list[Cause]:
    """A JVM that is still compiling, with its idle threads."""
    servers.java(site, "Rates")
    site.load("/", rate=200, keep_alive=True, warm_up=200)
    return []


@control
def healthy_puma(site: Site) -> list[Cause]:
    """Ruby threads wait on keep-alive connections."""
    servers.puma(site)
    site.load("/latest", rate=100, keep_alive=True)
    return []


@control
def healthy_beside_batch(site: Site) -> list[Cause]:
    """A batch job takes only the CPU time that is left over."""
    servers.go(site)
    site.load("/count", rate=100, keep_alive=True)
    site.job("./transcode.py", 1, under=["chrt", "--idle", "0"])
    return []
