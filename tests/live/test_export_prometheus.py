# SPDX-License-Identifier: MIT
"""asp-export with what surrounds it: Prometheus, the alert rules, the unit and the manual."""
import contextlib
import json
import os
import re
import signal
import statistics
import time
import urllib.parse
import urllib.request

import pytest
from disks import loop_disk
from exposition import CAPABILITIES, Exporter
from harness import ASP, ROOT, Process, only_child, run, temporary_directory, wait_until
from network import Peer, abort, accept, connect, connect_unix, listen, listen_unix, receive, send

UNIT = ROOT / "deploy/asp-export.service"
ALERTS = ROOT / "deploy/asp-alerts.yml"
DATA = ROOT / "tests/live/data"
# These need something of the kernel.
OPTIONAL = {"asp_export_bpf_run_seconds_total", "asp_tcpretrans_flows_failed_total"}
NODE_EXPORTER, PROMETHEUS = "127.0.0.1:9100", "127.0.0.1:9090"


def unit_setting(name):
    (value,) = re.findall(rf"^{name}=(.*)$", UNIT.read_text(), re.M)
    return value.split()


def exchange(client, connection, delay):
    """Returns the seconds that the client waited."""
    began = time.monotonic()
    send(client)
    receive(connection)
    time.sleep(delay)
    send(connection)
    receive(client)
    return time.monotonic() - began


def service(peer, port):
    listener = peer(listen, port)
    return peer(connect, port), peer(accept, listener)


def ask_prometheus(path, **parameters):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url = f"http://{PROMETHEUS}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
    with contextlib.suppress(OSError), direct.open(url) as reply:
        return json.load(reply)["data"]


def query(expression):
    data = ask_prometheus("query", query=expression)
    return [float(sample["value"][1]) for sample in data["result"]] if data else []


def health_of_rules():
    return {rule["health"] for group in ask_prometheus("rules")["groups"]
            for rule in group["rules"]}


def test_histogram_quantile_finds_a_planted_delay():
    folder, textfiles = temporary_directory(), temporary_directory()
    (folder / "prometheus.yml").write_text(json.dumps({
        "global": {"scrape_interval": "200ms", "evaluation_interval": "500ms"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "node", "static_configs": [{"targets": [NODE_EXPORTER]}]}],
    }))
    Process("prometheus", f"--config.file={folder}/prometheus.yml",
            f"--storage.tsdb.path={folder}/data", f"--web.listen-address={PROMETHEUS}")
    Process("prometheus-node-exporter", "--collector.disable-defaults", "--collector.textfile",
            f"--collector.textfile.directory={textfiles}", f"--web.listen-address={NODE_EXPORTER}",
            caps=[], uid=65533)
    # As the unit has it: asp writes to a folder of its own, and node_exporter follows a link.
    (textfiles / "asp.prom").symlink_to(folder / "asp.prom")
    server = Peer("server")
    # A third listener will overflow, so node_exporter gets series that differ in their labels.
    Exporter("--only", "red,runqlat,accept", "-p", server.pid, "--max-series", 2,
             path=folder / "asp.prom", caps=CAPABILITIES, umask=0o077)
    slow, fast = service(server, 4000), service(server, 4001)
    wait_until(lambda: query("asp_red_services_requests_total") == [0, 0])
    server(listen, 4002)

    delay = 0.18  # its bucket is from 0.134 to 0.268
    waited = statistics.median(server(exchange, *slow, delay) for _ in range(7))
    for _ in range(7):
        server(exchange, *fast, 0)
    server(abort, [*slow, *fast])
    wait_until(lambda: query("asp_red_services_duration_seconds_count{port!=''}") == [7, 7])

    def median(port):
        buckets = f"asp_red_services_duration_seconds_bucket{{port='{port}'}}"
        (value,) = query(f"histogram_quantile(0.5, rate({buckets}[1m]))")
        return value

    assert 0.134 < median(4000) < (0.269 if waited < 0.268 else 2 * waited)
    assert median(4001) < delay / 10
    # A scrape that takes over 200 ms hides every series from an instant query.
    assert query("max_over_time(asp_red_services_requests_total{overflow='true'}[1m])") == [0]
    assert query("last_over_time(node_textfile_scrape_error[1m])") == [0]
    wait_until(lambda: "unknown" not in health_of_rules(), "every rule to be evaluated")
    assert health_of_rules() == {"ok"}


@pytest.mark.unsanitized  # the leak checker cannot run under strace
def test_metrics_are_those_promised_and_the_unit_allows_their_system_calls():
    calls = temporary_directory() / "calls"
    disk, peer = loop_disk(), Peer("peer")
    listener = peer(listen_unix, "\0service")
    exporter = Exporter("--all", "--accept-wait", caps=CAPABILITIES,
                        under=["strace", "-f", "-c", "-U", "name", "-o", calls])
    run("dd", f"if={disk.path}", "of=/dev/null", "count=8", "iflag=direct")
    client, connection = service(peer, 4000)
    peer(exchange, client, connection, 0)
    peer(send, client)
    peer(abort, connection)
    (client,) = peer(connect_unix, "\0service")
    peer(send, client, 500)
    peer(abort, [client, peer(accept, listener)])
    peer.drop("tcp dport 4000")
    peer(connect, 4000, wait=False)
    exporter.wait_for(lambda metrics: metrics.select("asp_tcpretrans_flows_segments_total"))
    metrics = exporter.settled().lint()

    promised = dict(line.split() for line in (DATA / "metrics.txt").read_text().splitlines())
    assert {**{name: promised[name] for name in OPTIONAL}, **metrics.types} == promised
    manual = (ROOT / "docs/reference/prometheus.md").read_text()
    assert dict(re.findall(r"^\| `(asp_\w+)` \| (\w+) \|", manual, re.M)) == promised
    rules = ALERTS.read_text()
    assert set(re.findall(r"\basp_\w+", rules)) <= {name for name, _ in metrics.samples}
    assert set(re.findall(r"\$labels\.(\w+)", rules)) <= {
        label for _, labels in metrics.samples for label, _ in labels}

    os.kill(only_child(exporter.process.pid), signal.SIGTERM)
    exporter.process.wait()
    made = set(re.findall(r"^(\w+)$", calls.read_text(), re.M)) - {"syscall", "total"}
    assert "bpf" in made
    assert made <= expand(unit_setting("SystemCallFilter"))


def expand(words):
    """The system calls that a filter of systemd's stands for."""
    groups = [word for word in words if word.startswith("@")]
    if not groups:
        return set(words)
    listing = run("systemd-analyze", "syscall-filter", *groups).stdout
    return set(words) | expand(re.findall(r"^ +([@\w-]+)$", listing, re.M))


def test_the_alerts_fire_when_they_should():
    run("promtool", "check", "rules", ALERTS)
    cases = DATA / "alerts-test.yml"
    run("promtool", "test", "rules", cases)
    assert (set(re.findall(r"alertname: (\w+)", cases.read_text()))
            == set(re.findall(r"alert: (\w+)", ALERTS.read_text())))


def test_systemd_accepts_the_unit_and_finds_it_confined():
    unit = temporary_directory() / UNIT.name
    unit.write_text(UNIT.read_text().replace("/usr/bin/", f"{ASP.parent}/"))
    assert UNIT.name not in run("systemd-analyze", "verify", "--man=no", unit).stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
    for setting in "CapabilityBoundingSet", "AmbientCapabilities":
        assert unit_setting(setting) == [f"CAP_{name.upper()}" for name in CAPABILITIES]
