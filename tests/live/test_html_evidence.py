# SPDX-License-Identifier: MIT
"""Where the links under a finding lead, in Chromium."""
from harness import asp, wait_until
from html_incident import (EXPORT, FINDINGS, MS, SECONDS, SPIKE, TABLES, THAT_SECOND, boxes, hidden,
                           hist, one_second, open_request, write_recording)
from test_html import figure, key, rows

pytest_plugins = "html_incident"


def follow_evidence(browser, rank, label):
    browser.click(f".finding:nth-child({rank}) a", label)


def selected_time(browser):
    return browser.each(".range")[0].split(" · ")[0]


def test_evidence_is_of_the_findings_process_and_window(incident):
    incident.drag(".track", 0.02, 0.28)
    follow_evidence(incident, 2, "Resident memory")
    assert incident.each("#resident .legend span") == ["leaker 9"]
    assert selected_time(incident).startswith("Drag")
    incident.click("#resident .filter", "Only PID 9")
    assert len(incident.each("#resident .legend span")) == 8

    follow_evidence(incident, 3, "Deadlocks")
    assert rows(incident, "#deadlocks") == [["31", "second"]]

    follow_evidence(incident, 4, "Run-queue latency")
    assert selected_time(incident) == f"{SPIKE} s – {SPIKE + 1} s"
    assert incident.each("#run-queue .figures b")[:2] == ["3", "24.0 ms"]

    follow_evidence(incident, 5, "Off-CPU")
    assert incident.each("#off-cpu .frame")[-1] == "export_rows"
    assert "checkout" not in incident.each("#off-cpu .frame")

    follow_evidence(incident, 7, "Listeners")
    assert rows(incident, "#listeners") == [["81"]]


def test_evidence_is_of_the_findings_disk_and_of_its_heaviest_thread_then(browser, tmp_path):
    view, columns = TABLES["oracle.findings"]
    tables = {"offcpu.stacks": TABLES["offcpu.stacks"],
              "biolat.latency": ("hist", [key("disk"), figure("latency_ns", "ns", "hist", "sum")]),
              "oracle.findings": (view, [*columns, hidden("disk", "text")])}
    seconds = [{"offcpu": {"stacks": [[21, name, EXPORT, ms * MS] for name, ms in (
                    [("light", 1), ("heavy", 90)] if second == SPIKE else [("earlier", 900)])]},
                "biolat": {"latency": [["sda", hist(MS, 500)], ["sdb", hist(8 * MS, 3)]]}}
               for second in range(SECONDS)]
    finding = ["disk-wait", "db", 21, *[None] * 3, "tsa", "threads", *THAT_SECOND, EXPORT, "sdb"]
    asp("report", write_recording(tmp_path / "disk.asp", tables, seconds, [finding]),
        "-o", tmp_path / "disk.html")
    browser.open(tmp_path / "disk.html")
    follow_evidence(browser, 1, "Disk latency")
    assert browser.each("#disk-latency .figures b")[:2] == ["3", "24.0 ms"]
    for label in "Off-CPU", "Its stack":
        follow_evidence(browser, 1, label)
        assert browser.each("#off-cpu .status") == ["90.0 ms of 91.0 ms (98.9%)"]


def test_a_lock_finding_leads_to_its_totals_and_to_its_stack_off_the_cpu(incident):
    follow_evidence(incident, 6, "Thread states")
    assert incident.each("#states tfoot td")[:3] == ["Total", "", "10.0 s"]
    assert incident.each("#states .legend span") == ["user 2.00 s", "lock 8.00 s"]
    # The graph has that wait with other frames of the kernel.
    follow_evidence(incident, 6, "Its stack")
    assert incident.each("#off-cpu .zoomed") == ["export_rows"]


def test_a_request_finding_leads_to_its_service_and_a_request_with_its_cause(incident):
    incident.click(".request", "at 2.3 s")
    assert [row[-1] for row in rows(incident, "#request-causes")] == [
        "100.0%", "50.0%", "40.0%", "10.0%"]
    follow_evidence(incident, 1, "Where their time went")
    assert [row[-2:] for row in rows(incident, "#request-causes")] == [
        ["160 ms", "72.7%"], ["30.0 ms", "13.6%"]]
    assert incident.each("#request-causes tfoot td") == ["Total", "", "190 ms", "86.4%"]
    incident.click("#request-causes .filter", "Only one cause of web :80")
    assert len(rows(incident, "#request-causes")) == 4 and not incident.each("tfoot")
    follow_evidence(incident, 1, "The slowest requests")
    assert open_request(incident) == ["200 ms"]


def test_a_large_run_draws_a_table_or_graph_when_its_link_is_followed(browser, tmp_path):
    seconds = [one_second(second) for second in range(SECONDS)]
    for second in seconds:
        second["runqlat"]["latency"] += [[100 + n, "idler", hist(MS, 1)] for n in range(1000)]
    asp("report", write_recording(tmp_path / "large.asp", TABLES, seconds, FINDINGS),
        "-o", tmp_path / "large.html")
    browser.open(tmp_path / "large.html")
    assert browser.each(".unfilled", "e.id") == ["run-queue", "off-cpu"]
    follow_evidence(browser, 4, "Run-queue latency")
    wait_until(lambda: not browser.each("#run-queue.unfilled"))
    assert browser.each("#run-queue .figures b")[:2] == ["3", "24.0 ms"]
    assert 0 < boxes(browser, "#run-queue")[0]["top"] < 900
    browser.open(tmp_path / "large.html")
    follow_evidence(browser, 6, "Its stack")
    assert browser.each("#off-cpu .zoomed") == ["export_rows"]
    assert 0 < boxes(browser, "#off-cpu .zoomed")[0]["top"] < 900
