# SPDX-License-Identifier: MIT
"""The page's chains, map of calls and waterfalls, in Chromium."""
import re
import time

from pytest import approx

from harness import asp, start_asp
from html_incident import (MS, SECONDS, SPIKE, TABLES, WATERFALL, boxes, one_second, open_request,
                           requests_in, write_recording)
from test_html import HOSTILE
from why_support import BACK, FRONT, Client, server, service_at, stop_after_replies

pytest_plugins = "html_incident"


def test_the_first_screen_draws_the_chain(incident):
    assert incident.each(".finding .chain-picture div", "[...e.children].map(c => c.textContent)") \
        == [["web :80", "waiting for db (20) at 127.0.0.1:5432",
             "called from checkout (shop.py:44)"],
            ["db (20)", "waiting for a lock held by db (21)"],
            ["db (21)", "sleeping", "in export_rows (report.py:11)"]]
    first, second, third = boxes(incident, ".finding .chain-picture div")
    assert first["right"] < second["left"] < third["left"] and third["bottom"] < 450


def test_the_map_has_who_calls_whom_in_the_selected_time(incident, incident_page):
    layers = "[...e.querySelectorAll('.peer > b')].map(b => b.textContent)"
    assert incident.each(".call-map .layer", layers) == [
        ["web :80"], ["db :5432", HOSTILE], ["10.0.0.9:53"]]
    assert incident.each(".edge text") == ["15%", "8%", "10%"]
    assert incident.each(".edge.heavy text") == []
    incident.open(incident_page, f"#requests?time={SPIKE}-{SPIKE + 1}")
    assert incident.each(".edge.heavy text") == ["60%"]
    (arrow,), (web, db, *_) = boxes(incident, ".edge.heavy"), boxes(incident, ".peer")
    assert (arrow["left"], arrow["right"]) == approx((web["right"], db["left"]), abs=4)
    incident.open(incident_page, "#requests?time=0-2")
    assert incident.each(".call-map .layer", layers) == [["web :80"], [HOSTILE]]


def test_an_arrow_sums_the_calls_to_every_address_of_a_service(browser, tmp_path):
    second = requests_in(0)
    second["calls"] = [["web :80", None, address, 20, "db", 8 * MS, 12 * MS]
                       for address in ("127.0.0.1:5432", "[::1]:5432")]
    asp("report", write_recording(tmp_path / "two.asp", TABLES, [{"why": second}]),
        "-o", tmp_path / "two.html")
    browser.open(tmp_path / "two.html")
    assert browser.each(".edge", "[e.textContent, e.matches('.heavy')]") == [["40%", True]]


def test_a_waterfall_has_a_lane_for_each_thread_and_an_arrow_for_each_wake_up(incident):
    assert open_request(incident) == ["200 ms"]
    assert incident.each(".lane") == ["web 10/11", "db 20", f"{HOSTILE} 21"]
    (plot,), lanes = boxes(incident, ".segments"), boxes(incident, ".lane")

    def ms(x):
        return round((x - plot["left"]) / plot["width"] * 200)

    def lane(y):
        return next(nth for nth, box in enumerate(lanes) if box["top"] <= y < box["bottom"])

    assert [(lane(box["top"]), ms(box["left"]), ms(box["right"]))
            for box in boxes(incident, ".segment")] == [
        (0, 0, 10), (0, 10, 190), (1, 10, 160), (2, 10, 160), (1, 160, 190), (0, 190, 200)]
    assert [(ms(box["left"]), lane(box["bottom"]), lane(box["top"]))
            for box in boxes(incident, ".wake-up.up")] == [(190, 1, 0), (160, 2, 1)]
    assert incident.each("img") == []
    assert incident.each(".request .cause")[:2] == [
        "db: sleeping in export_rows (report.py:11)", "web: running"]


def test_a_request_does_not_run_while_another_thread_has_its_cpu(browser, tmp_path):
    second = requests_in(0)
    second["segments"] = [[1, 0, 20 * MS, depth, state, tid, tid, "web", None, None, None]
                          for depth, state, tid in [(0, "run-queue", 11), (1, "running", 40)]]
    asp("report", write_recording(tmp_path / "hog.asp", TABLES, [{"why": second}]),
        "-o", tmp_path / "hog.html")
    browser.open(tmp_path / "hog.html")
    color = "e.style.getPropertyValue('--state')"
    waiting, running = browser.each(".segment", color)
    assert browser.each(".outline i", color)[-1] == waiting != running


def test_a_segment_opens_its_stack_and_has_an_address(incident, incident_page):
    functions = ".stack li > :first-child"
    assert incident.each(functions) == ["export_rows", "main"]
    incident.click(".segment", "calling 127.0.0.1:5432")
    assert incident.each(functions) == ["checkout", "main"]
    assert "180 ms, 90.0% of the request" in incident.each(".segment-detail")[0]
    incident.press("ArrowRight")
    assert "No stack was taken" in incident.each(".segment-detail")[0]
    assert incident.evaluate("document.activeElement.textContent") == "waiting for a lock"
    incident.back()
    incident.open(incident_page, incident.evaluate("location.hash"))
    assert incident.each(functions) == ["checkout", "main"]
    incident.click(".segment-detail a")
    assert incident.evaluate("document.activeElement.id") == "off-cpu"
    assert "export_rows" not in incident.each("#off-cpu .frame")


def test_a_range_or_a_click_on_an_outlier_picks_the_requests(incident):
    heat_map = "#request-latency .service:first-child .plot"
    assert incident.each("#request-latency h4") == ["web :80", "db :5432"]
    incident.drag(".track", 0.02, 0.28)
    assert incident.each(".request b") == ["20.0 ms"] * 3
    incident.click("header button", "Show all")
    incident.click(".request", "at 2.3 s")
    assert incident.each(".lane") == ["web 10/11"]

    box = incident.hover(heat_map)
    at = {"x": box["x"] + 72 + (box["width"] - 86) * (SPIKE + 0.5) / SECONDS, "y": box["y"] + 12}
    incident.call("Input.dispatchMouseEvent", type="mouseMoved", **at)
    assert "A click opens: 200 ms" in incident.each(".tooltip")[0]
    for kind in "mousePressed", "mouseReleased":
        incident.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **at)
    assert open_request(incident) == ["200 ms"]
    assert incident.evaluate("document.activeElement.id") == WATERFALL[1:]


def test_one_interval_has_a_histogram_for_each_service(browser, tmp_path):
    asp("report", write_recording(tmp_path / "one.asp", TABLES, [one_second(SPIKE)]),
        "-o", tmp_path / "one.html")
    browser.open(tmp_path / "one.html")
    assert browser.each("#request-latency .figures div:first-child b") == ["50", "9"]


def test_a_rate_counts_the_time_before_the_first_request(browser, tmp_path):
    front = server()
    tracer = start_asp("why", "--exact", "-p", front.pid, "--interval", "100ms", "-o",
                       tmp_path / "run.asp")
    time.sleep(1)
    Client().get("/now", times=20)
    stop_after_replies(tracer, front)
    result = asp("report", tmp_path / "run.asp", "--only", "why", "--format", "json")
    rate = 20e9 / result.rows("followed")[0]["time_ns"]
    assert service_at(result)["requests_per_second"] == approx(rate)
    asp("report", tmp_path / "run.asp", "-o", tmp_path / "run.html")
    browser.open(tmp_path / "run.html")
    (shown,) = re.findall(r"([\d.]+)/s", " ".join(browser.each("#request-services td")))
    assert float(shown) == approx(rate, rel=0.01)


def test_a_real_request_is_followed_from_its_finding_to_its_stack(browser, tmp_path):
    front, back = server(), server(BACK)
    tracer = start_asp("record", "--only", "why", "--exact", "-p", f"{front.pid},{back.pid}",
                       "-o", tmp_path / "run.html")
    Client().get(f"/call/{BACK}/nap/400", times=2)
    tracer.stop()
    browser.open(tmp_path / "run.html")
    assert browser.each(".finding .chain-picture b")[:2] == [
        f"python3 :{FRONT}", f"python3 ({back.pid})"]
    assert browser.each(".peer > b") == [f"python3 :{FRONT}", f"python3 :{BACK}"]
    browser.click(".finding a", "The slowest requests")
    assert all(f":{FRONT}" in text for text in browser.each(".request"))
    assert f"python3 {back.pid}/" in browser.each(".segment-detail h4")[0]
    assert "nap" in browser.each(".stack li > :first-child") and browser.each(".wake-up")
