# SPDX-License-Identifier: MIT
"""Headless Chromium, driven through the DevTools protocol over a pair of pipes."""
import base64
import json
import os
import select
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

PATIENCE = 45
# Chromium takes commands on descriptor 3 and answers on 4. As root it has no sandbox.
LAUNCH = ('exec chromium --headless --remote-debugging-pipe --no-sandbox --disable-gpu '
          '--disable-dev-shm-usage --disable-background-networking --no-first-run '
          '--hide-scrollbars --user-data-dir="$1" about:blank 3<&0 4>&1 </dev/null >/dev/null')
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27}  # of keys that the browser itself acts on
SETTLED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
READY = """new Promise(function check(done) {
    document.querySelector('body.ready') ? done() : setTimeout(check, 10, done) })"""


class Browser:
    """One tab. `problems` has its errors and dialogs, and its requests for anything else."""

    def __init__(self, width: int = 1280, height: int = 900) -> None:
        self.problems: list[Any] = []
        self._profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._process = subprocess.Popen(
            ["sh", "-c", LAUNCH, "sh", self._profile.name], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True,
            env={**os.environ, "HOME": self._profile.name, "TMPDIR": self._profile.name})
        self._unread = b""
        self._calls = 0
        self._session: dict[str, str] = {}
        self._url = ""
        self._loaded = False
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in "Page", "Runtime", "Log", "Network":
            self.call(f"{domain}.enable")
        self.resize(width, height)

    def close(self) -> None:
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._profile.cleanup()

    def _receive(self) -> Any:
        assert self._process.stdout
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], PATIENCE)[0], "Chromium hangs"
            more = os.read(self._process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has exited"
            self._unread += more
        text, self._unread = self._unread.split(b"\0", 1)
        message = json.loads(text)
        self._note(message.get("method"), message.get("params"))
        return message

    def _note(self, event: str, details: Any) -> None:
        if event == "Page.loadEventFired":
            self._loaded = True
        elif event == "Network.requestWillBeSent":
            url = details["request"]["url"]
            if url not in (self._url, "data:,") and not url.startswith("blob:"):
                self.problems.append(url)
        elif event in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded",
                       "Page.javascriptDialogOpening"):
            self.problems.append(details)

    def call(self, method: str, **params: Any) -> Any:
        assert self._process.stdin
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (answer := self._receive()).get("id") != self._calls:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def evaluate(self, expression: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=expression, awaitPromise=True,
                           returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def resize(self, width: int, height: int) -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def prefer(self, scheme: str) -> None:
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])

    def open(self, path: Path, fragment: str = "") -> None:
        """Returns once the page is drawn."""
        if fragment and self._url == path.as_uri():  # or else only the fragment would change
            self._load("about:blank")
        self._load(path.as_uri(), fragment)
        self.evaluate(READY)
        self.evaluate(SETTLED)

    def reload(self) -> None:
        self._loaded = False
        self.call("Page.reload")
        while not self._loaded:
            self._receive()
        self.evaluate(READY)
        self.evaluate(SETTLED)

    def back(self) -> None:
        self.evaluate("""new Promise(done => {
            addEventListener('popstate', () => done(), {once: true}); history.back() })""")
        self.evaluate(SETTLED)

    def _load(self, url: str, fragment: str = "") -> None:
        self._url, self._loaded = url, False
        self.call("Page.navigate", url=url + fragment)
        while not self._loaded:
            self._receive()

    def each(self, selector: str, expression: str = "e.textContent") -> Any:
        """The value of `expression` for each element `e` that matches."""
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})")

    def _mouse(self, kind: str, box: Any, across: float, **more: Any) -> None:
        self.call("Input.dispatchMouseEvent", type=kind, x=box["x"] + box["width"] * across,
                  y=box["y"] + box["height"] / 2, **more)

    def hover(self, selector: str, text: str = "", across: float = 0.5) -> Any:
        """Points at the first element that matches and holds `text`, and returns its box."""
        box = self.evaluate(f"""(e => (e.scrollIntoView({{block: 'center'}}),
            e.getBoundingClientRect().toJSON()))([...document.querySelectorAll(
            {json.dumps(selector)})].find(e => e.textContent.includes({json.dumps(text)})))""")
        self.evaluate(SETTLED)
        self._mouse("mouseMoved", box, across)
        return box

    def drag(self, selector: str, start: float, end: float, text: str = "") -> None:
        """From one fraction of an element's width to another."""
        box = self.hover(selector, text, start)
        self._mouse("mousePressed", box, start, button="left", clickCount=1)
        self._mouse("mouseMoved", box, end, button="left")
        self._mouse("mouseReleased", box, end, button="left", clickCount=1)
        self.evaluate(SETTLED)

    def click(self, selector: str, text: str = "") -> None:
        self.drag(selector, 0.5, 0.5, text)

    def type(self, selector: str, text: str) -> None:
        self.click(selector)
        self.call("Input.insertText", text=text)

    def press(self, *keys: str) -> None:
        """Each is a name such as "Escape", "h" or "Shift+ArrowRight"."""
        for chord in keys:
            key = chord.removeprefix("Shift+")
            event = {"key": key, "modifiers": 8 * (key != chord),
                     "windowsVirtualKeyCode": KEY_CODES.get(key, 0)}
            text = "\r" if key == "Enter" else key if len(key) == 1 else ""
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)
        self.evaluate(SETTLED)

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def choose(self, selector: str, nth: int) -> None:
        self.each(selector, f"(e.selectedIndex = {nth}, e.dispatchEvent(new Event('change')))")
        self.evaluate(SETTLED)
