# SPDX-License-Identifier: MIT
"""The page's times and its timeline, and the weights of other tools' files, in Chromium."""
import gzip
import json
import re
from pathlib import Path

import pytest

from harness import asp, start_asp, state_of, wait_until
from profile_support import let_burn, start_burn

DATA = Path(__file__).parent / "data"
START = 1_700_000_000  # 2023-11-14 22:13:20 UTC
SECONDS, SPIKE = 1010, 996
# The height of what is drawn in each column of pixels, as a share of the strip's.
STRIP = """(({data, width, height}) => Array.from({length: width}, (_, x) => Array.from(
    {length: height}, (_, y) => data[4 * (y * width + x) + 3] / 255 / height)
    .reduce((a, b) => a + b)))(e.getContext('2d').getImageData(0, 0, e.width, e.height))"""


def show(browser, page, *args):
    asp("report", *args, "-o", page)
    browser.open(page)


def rows(browser, place):
    return browser.each(f"{place} tbody tr", "[...e.cells].map(cell => cell.textContent)")


@pytest.fixture
def recording(tmp_path):
    """10 samples in each second, but 40 in the one at SPIKE."""
    columns = [{"name": "comm", "type": "text", "merge": "key"},
               {"name": "frames", "type": "stack", "merge": "key"},
               {"name": "samples", "type": "int", "unit": "count", "merge": "sum", "sort": True}]
    lines = [{"type": "asp-recording", "version": 2}, {"type": "stack", "id": 0, "frames": []},
             {"type": "table", "command": "profile", "table": "stacks", "view": "stacks",
              "max_rows": 0, "columns": columns}]
    for second in range(SECONDS):
        lines += [{"type": "report", "command": "profile", "start_ns": (START + second) * 10**9,
                   "duration_ns": 10**9, "lost": {}, "tables": ["stacks"]},
                  {"type": "rows", "command": "profile", "table": "stacks",
                   "rows": [["app", 0, 40 if second == SPIKE else 10]]}]
    text = "".join(json.dumps(line) + "\n" for line in [*lines, {"type": "end"}])
    (tmp_path / "run.asp").write_bytes(gzip.compress(text.encode()))
    return tmp_path / "run.asp"


def samples(path, start, end):
    result = asp("report", path, "--from", start, "--to", end, "--format", "folded")
    return sum(result.folded().values())


def test_a_part_keeps_its_times_and_they_can_be_typed_back(browser, recording, tmp_path):
    show(browser, tmp_path / "part.html", recording, "--from", 990, "--to", 1000)
    assert browser.each(".chips span") == \
        ["2023-11-14 22:29:50 UTC", "16m 30s – 16m 40s of the recording"]
    heights = browser.each(".track canvas", STRIP)[0]
    assert [round(40 * height) for height in heights[30::60]] == [10] * 6 + [40] + [10] * 3
    browser.drag(".track", 0.62, 0.68)
    (label,) = browser.each(".timeline .range")
    assert label == "16m 36s – 16m 37s · 22:29:56 UTC"

    start, end, clock = re.split(" [–·] ", label)
    asp("report", recording, "--from", 990, "-o", tmp_path / "part.asp")
    for path in recording, tmp_path / "part.asp":
        assert samples(path, start, end) == samples(path, clock, "997 s") == 40
    assert samples(recording, "2023-11-14 22:29:56 UTC", "2023-11-14T22:29:57.000Z") == 40


def test_a_time_that_could_be_misread_is_refused(recording):
    assert "UTC" in asp("report", recording, "--from", "22:29:56", status=2).stderr
    assert "quotes" in asp("report", recording, "--from", "16m", "36s", status=2).stderr


def test_a_profile_in_intervals_has_a_timeline(browser, tmp_path):
    burn = start_burn("split", 300)
    tracer = start_asp("profile", "-p", burn.pid, "--interval", "100ms", "-o", tmp_path / "p.html")
    # Asleep both before the work and after it, asp has ended an interval in between.
    wait_until(lambda: state_of(tracer.pid) == "S")
    let_burn(burn)
    wait_until(lambda: state_of(tracer.pid) == "S")
    tracer.stop()
    browser.open(tmp_path / "p.html")
    assert max(browser.each(".track canvas", STRIP)[0]) == pytest.approx(1)
    assert browser.each("#activity h3") == ["Samples a second"]
    assert browser.each("#activity .legend") == ["burn"]
    browser.drag("#activity .plot", 0.1, 0.12)
    assert re.match(r"[\d.]+ s – [\d.]+ s", browser.each(".timeline .range")[0])


def test_perf_script_has_a_timeline_but_no_date(browser, tmp_path):
    show(browser, tmp_path / "p.html", DATA / "perf-script.txt", "--sample-type", "cpu-clock",
         "--from", 1)
    assert browser.each(".chips span") == ["event: cpu-clock/period=20000000/",
                                           "1 s – 2.93 s of the recording"]
    browser.drag(".track", 0.1, 0.2)
    assert browser.each(".timeline .range") == ["1 s – 2 s"]
    assert {row[3]: row[2] for row in rows(browser, "#functions")}["step"] == "2"


def test_a_pprof_profile_says_what_it_weighs(browser, tmp_path):
    show(browser, tmp_path / "p.html", DATA / "go-heap.pb.gz", "--sample-type", "alloc_space")
    assert browser.each("h1") == ["pprof profile"]
    assert browser.each(".chips span")[0] == "sample type: alloc_space"
    browser.hover(".frame", "main.scratch")
    assert browser.each(".tooltip .pair span") == ["6.25 MiB"]


@pytest.mark.parametrize("weights, shown", [(("0.45", "0.3"), ["0.45", "0.3"]),
                                            (("1500000", "1000000"), ["1,500,000", "1,000,000"])])
def test_folded_weights_are_not_called_samples(browser, tmp_path, weights, shown):
    (tmp_path / "in").write_text("app;main;render {}\napp;main;parse {}\n".format(*weights))
    show(browser, tmp_path / "p.html", tmp_path / "in")
    assert rows(browser, "#functions")[:2] == [["60.0%", "60.0%", shown[0], "render"],
                                               ["40.0%", "40.0%", shown[1], "parse"]]
    browser.hover(".frame", "render")
    text = browser.evaluate("document.body.innerText")
    assert text.count(shown[0]) > 1 and "sample" not in text.lower()
