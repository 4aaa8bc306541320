# SPDX-License-Identifier: MIT
"""Long stalls, closed loops, few clients, and the servers' own tools as the load."""
import socket

from harness import Process, defer, run, wait_until

from .. import servers
from ..incident import control, fault
from ..judge import LOCK, POOL, REMOTE_PEER, RETRANSMIT, SLEEP, SLOW_CODE, Cause
from ..site import PORT, Site

PSQL = ["psql", "--host=127.0.0.1", "--username=postgres"]
REDIS = f"redis://127.0.0.1:{servers.REDIS_PORT}"


def _open_transaction(site: Site) -> Process:
    psql = site.start(*PSQL)
    psql.send("BEGIN; UPDATE products SET sold = 0 WHERE id = 1;")
    psql.expect("UPDATE")
    return psql


def _redis_benchmark(site: Site) -> None:
    site.start("sh", "-c", "exec redis-benchmark -l -q -t get,set >/dev/null")


@fault(slow_ms=1000, share=0.5)
def psql_open_transaction(site: Site) -> list[Cause]:
    """Someone has left psql in a transaction, and every worker waits for its row."""
    postgres = servers.postgres(site)
    servers.gunicorn(site, workers=4)
    site.load("/checkout/1", rate=10, warm_up=8)
    psql = _open_transaction(site)
    return [Cause(psql.pid, LOCK | SLEEP | REMOTE_PEER), Cause(postgres.pid, LOCK)]


@fault(slow_ms=500, share=0.3, seconds=6)
def psql_long_transactions(site: Site) -> list[Cause]:
    """A script keeps a transaction open for two seconds at a time."""
    postgres = servers.postgres(site)
    servers.gunicorn(site, workers=4)
    site.load("/checkout/1", rate=10, warm_up=8)
    (site.path / "job.sql").write_text(
        "BEGIN;\nUPDATE products SET sold = 0 WHERE id = 1;\n\\! sleep 2\nCOMMIT;\n"
        "\\! sleep 0.3\n" * 100)
    psql = site.start(*PSQL, "--file=job.sql")
    return [Cause(psql.pid, LOCK | SLEEP), Cause(postgres.pid)]


@fault(slow_ms=500, share=0.4, seconds=6)
def python_lock_for_seconds(site: Site) -> list[Cause]:
    """A thread holds a lock for 2.5 s at a time."""
    library = site.serve(PORT, "./library.py", PORT, 2.5)
    site.load("/search", rate=10, warm_up=0)
    return [Cause(library.pid, LOCK | SLEEP, "rebuild_index")]


@fault(slow_ms=500, share=0.4)
def python_cache_reload(site: Site) -> list[Cause]:
    """Every request waits on an event while a thread reloads a cache."""
    library = site.serve(PORT, "./library.py", PORT, "catalogue")
    site.load("/browse", rate=10, keep_alive=True, warm_up=0)
    return [Cause(library.pid, LOCK | SLEEP, "load_catalogue")]


@fault(slow_ms=300, share=0.7)
def python_slow_future(site: Site) -> list[Cause]:
    """Two clients, each of whose requests waits for a task in an executor."""
    library = site.serve(PORT, "./library.py", PORT)
    site.load("/cover", users=2, keep_alive=True, warm_up=0)
    return [Cause(library.pid, SLEEP, "render_cover")]


@fault(slow_ms=900, share=0.2)
def python_connect_timeout(site: Site) -> list[Cause]:
    """A firewall drops connections to a dependency, and each call times out."""
    run("nft", "add table ip wall; add chain ip wall in { type filter hook input priority 0; };"
               "add rule ip wall in tcp dport 8009 drop")
    defer(run, "nft", "delete table ip wall")
    library = site.serve(PORT, "./library.py", PORT)
    site.load("/search", "/archive", rate=12, warm_up=0)
    return [Cause(library.pid, REMOTE_PEER | RETRANSMIT, "ask_archive")]


@fault(slow_ms=100, share=0.3)
def java_synchronized_work(site: Site) -> list[Cause]:
    """Eight clients queue for a monitor, in which each request computes."""
    ledger = servers.java(site, "Ledger")
    site.load("/post", users=8, keep_alive=True)
    return [Cause(ledger.pid, LOCK | SLOW_CODE, "auditBooks"), Cause(ledger.pid, LOCK, "post")]


@fault(slow_ms=100, share=0.2)
def asyncio_blocking_call(site: Site) -> list[Cause]:
    """One handler blocks the event loop."""
    chat = site.serve(PORT, "./chat.py", PORT)
    site.load(*["/"] * 15, "/avatar", keep_alive=True)
    return [Cause(chat.pid, SLEEP, "resize_avatar")]


@fault(slow_ms=300, share=0.15)
def node_short_timer(site: Site) -> list[Cause]:
    """One page in four awaits a timer of 300 ms."""
    quotes = site.serve(PORT, "node", "quotes.js", PORT)
    site.load(*["/quote"] * 3, "/quote?ms=300", keep_alive=True)
    return [Cause(quotes.pid, SLEEP)]


@fault(slow_ms=1000, share=0.5)
def node_long_timer(site: Site) -> list[Cause]:
    """Every request awaits a timer of 1.2 s."""
    quotes = site.serve(PORT, "node", "quotes.js", PORT)
    site.load("/quote?ms=1200", rate=10, keep_alive=True, warm_up=0)
    return [Cause(quotes.pid, SLEEP)]


@fault(slow_ms=400, share=0.7)
def node_slow_body(site: Site) -> list[Cause]:
    """The headers go out at once, and the body 400 ms later."""
    quotes = site.serve(PORT, "node", "quotes.js", PORT)
    site.load("/stream?ms=400", rate=10, keep_alive=True, warm_up=0)
    return [Cause(quotes.pid, SLEEP)]


@fault(slow_ms=300, share=0.7)
def flask_closed_loop(site: Site) -> list[Cause]:
    """Eight clients share two workers, each of whose calls takes 100 ms."""
    stock = servers.stock(site, delay_ms=100)
    shop = servers.gunicorn(site, workers=2)
    site.load("/availability", users=8, warm_up=2)
    return [Cause(shop.pid, POOL, "check_availability"), Cause(stock.pid, SLEEP, "count_shelves")]


@fault(slow_ms=1000, share=0.5)
def flask_silent_client(site: Site) -> list[Cause]:
    """A client connects to the only worker, and says nothing."""
    shop = servers.gunicorn(site, workers=1)
    site.load("/about", rate=10)
    defer(socket.create_connection(("127.0.0.1", PORT)).close)
    return [Cause(shop.pid, POOL | REMOTE_PEER)]


@fault(slow_ms=200, share=0.2)
def flask_through_dnat(site: Site) -> list[Cause]:
    """A service that sleeps is in another network namespace, behind DNAT and masquerading."""
    stock = site.job("sh", "-c", "echo && read -r _ && exec ./stock.py 9001 200",
                     under=["unshare", "--net"])
    run("sh", "-ec", f"""
        ip link add outer type veth peer name inner netns {stock.pid}
        ip addr add 10.9.0.1/24 dev outer
        ip link set outer up
        ip route add 10.96.0.0/24 dev outer
        nsenter -t {stock.pid} -n sh -ec 'ip addr add 10.9.0.2/24 dev inner; ip link set inner up'
        """)
    run("nft", "add table ip cluster;"
               "add chain ip cluster out { type nat hook output priority -100; };"
               "add rule ip cluster out ip daddr 10.96.0.1 tcp dport 8001 dnat to 10.9.0.2:9001;"
               "add chain ip cluster post { type nat hook postrouting priority 100; };"
               "add rule ip cluster post oifname outer masquerade fully-random")
    defer(run, "nft", "delete table ip cluster")
    stock.send()
    wait_until(lambda: run("ss", "-Hltn", under=["nsenter", "-t", stock.pid, "-n"]).stdout, "9001")
    servers.gunicorn(site, workers=4, env={"STOCK_HOST": "10.96.0.1"})
    site.load(*["/about"] * 3, "/availability", rate=24)
    return [Cause(stock.pid, SLEEP, "count_shelves")]


@fault(slow_ms=500, share=0.2, seconds=10)
def flask_beside_busy_redis(site: Site) -> list[Cause]:
    """One page calls a service that sleeps, on a machine where redis is busy."""
    stock = servers.stock(site, delay_ms=500)
    servers.gunicorn(site, workers=4)
    servers.redis(site)
    _redis_benchmark(site)
    site.load(*["/about"] * 3, "/availability", rate=16)
    return [Cause(stock.pid, SLEEP, "count_shelves")]


@fault(slow_ms=1000, share=0.3, seconds=10)
def python_lock_beside_busy_redis(site: Site) -> list[Cause]:
    """A thread holds a lock for 2.5 s at a time, on a machine where redis is busy."""
    library = site.serve(PORT, "./library.py", PORT, 2.5)
    servers.redis(site)
    _redis_benchmark(site)
    site.load("/search", users=4, keep_alive=True, think=0.5, warm_up=0)
    return [Cause(library.pid, LOCK | SLEEP, "rebuild_index")]


@fault(slow_ms=1000, share=0.4, seconds=10)
def python_hang_beside_busy_redis(site: Site) -> list[Cause]:
    """A thread takes a lock as the run begins and keeps it, on a machine where redis is busy."""
    wiki = servers.python(site, "reload")
    servers.redis(site)
    _redis_benchmark(site)
    site.load("/page", rate=10)
    site.cue(wiki)
    return [Cause(wiki.pid, LOCK | SLEEP, "reload_settings"), Cause(wiki.pid, LOCK, "show_page")]


@control
def healthy_http_server(site: Site) -> list[Cause]:
    """python -m http.server, as fast as four clients can ask."""
    site.serve(PORT, "sh", "-c", f"exec /usr/bin/python3 -m http.server {PORT} 2>/dev/null")
    site.load("/index.html", users=4)
    return []


@control
def healthy_redis_benchmark(site: Site) -> list[Cause]:
    """redis-benchmark keeps redis saturated."""
    servers.redis(site)
    _redis_benchmark(site)
    site.load("INCR hits", to=REDIS, keep_alive=True)
    return []


@control
def healthy_pgbench(site: Site) -> list[Cause]:
    """pgbench reads on four connections, without a pause."""
    servers.postgres(site)
    servers.gunicorn(site, workers=2)
    (site.path / "bench.sql").write_text("SELECT name FROM products WHERE id = 7;")
    site.start("pgbench", *PSQL[1:], "--no-vacuum", "--time=600", "--client=4", "--file=bench.sql",
               "postgres")
    site.load("/product/1", rate=20, warm_up=8)
    return []


@control
def healthy_heartbeats(site: Site) -> list[Cause]:
    """As on websockets, clients send heartbeats and the server pushes news."""
    site.serve(PORT, "./chat.py", PORT)
    site.job("./listeners.py", PORT)
    site.load("/", keep_alive=True)
    return []


@control
def healthy_redis_blpop_timeout(site: Site) -> list[Cause]:
    """A worker polls an empty list, with a timeout of half a second."""
    servers.redis(site)
    site.start("sh", "-c", "exec redis-cli -r -1 BLPOP jobs 0.5 >/dev/null")
    site.load("INCR hits", to=REDIS, keep_alive=True)
    return []
