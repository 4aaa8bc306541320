# SPDX-License-Identifier: MIT
"""The flight recorder's unit and DaemonSet. tests/vm/record-service-check runs the unit."""
import re
import signal
import sys

import yaml

from harness import ASP, ROOT, WORKLOADS, Process, asp, run, wait_until
from node_files import Node, new_id
from why_support import FRONT, Client

UNIT = ROOT / "deploy/asp-record.service"
_, DAEMON_SET = yaml.safe_load_all((ROOT / "deploy/asp-record-daemonset.yml").read_text())
(CONTAINER,) = DAEMON_SET["spec"]["template"]["spec"]["containers"]
CAPABILITIES = CONTAINER["securityContext"]["capabilities"]["add"]


def unit_setting(name):
    (value,) = re.findall(rf"^{name}=(.*)$", UNIT.read_text(), re.M)
    return value.split()


def test_systemd_accepts_the_unit_which_matches_the_daemon_set(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/usr/bin/", f"{ASP.parent}/"))
    assert UNIT.name not in run("systemd-analyze", "verify", "--man=no", unit).stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=35", unit)
    assert unit_setting("ExecStart")[1:-1] == CONTAINER["args"]
    for setting in "CapabilityBoundingSet", "AmbientCapabilities":
        assert unit_setting(setting) == [f"CAP_{name}" for name in CAPABILITIES]


def test_the_command_and_capabilities_explain_a_slow_pod_of_another_user():
    node = Node()
    server = Process(sys.executable, WORKLOADS / "slow_web.py", "one", FRONT, caps=[],
                     cgroup=node.pod(new_id(), "shop", "web-0", "app"))
    server.expect("ready")
    recorder = Process(ASP, *CONTAINER["command"][1:], *CONTAINER["args"], under=node.under,
                       uid=0, caps=[name.lower() for name in CAPABILITIES])
    recorder.expect("Tracing", stderr=True)
    client = Client()

    def is_explained():
        """Within its budget, asp may pass over any one request or stack."""
        client.get("/nap/400", times=2)
        recorder.send_signal(signal.SIGUSR1)
        path = recorder.expect("asp-record: saved ", stderr=True).split()[2].rstrip(",")
        report = asp("report", path, "--format", "json", under=node.under)
        return "web-0" in [row["pod"] for row in report.rows("findings") if row["service"]] \
            and any({"nap", "do_nanosleep"} <= set(row["frames"]) for row in report.rows("stacks"))

    wait_until(is_explained, "a save that has the pod, its code and the kernel's")
    assert "asp-record: without " not in recorder.stop(signal.SIGTERM).stderr
