# SPDX-License-Identifier: MIT
"""Headless Firefox, driven through Marionette on the tests' own loopback."""
import json
import socket
from pathlib import Path
from typing import Any

from harness import Process, wait_until

PATIENCE = 45
ELEMENT = "element-6066-11e4-a52e-4f735466cecf"  # WebDriver's key for a reference to one


class Firefox:
    """Ends with the test that starts it."""

    def __init__(self, profile: Path) -> None:
        (profile / "user.js").write_text('user_pref("marionette.port", 0);\n')
        port = profile / "MarionetteActivePort"
        Process("firefox-esr", "--headless", "--marionette", "--profile", profile,
                env={"HOME": str(profile), "TMPDIR": str(profile)})
        wait_until(lambda: port.exists() and port.read_text(), "Marionette", 2 * PATIENCE)
        with socket.create_connection(("127.0.0.1", int(port.read_text())), PATIENCE) as peer:
            self._stream = peer.makefile("rwb")
        self._receive()
        self.call("NewSession")

    def _receive(self) -> Any:
        length = b""
        while (byte := self._stream.read(1)) != b":":
            assert byte, "Firefox has exited"
            length += byte
        return json.loads(self._stream.read(int(length)))

    def call(self, command: str, **params: Any) -> Any:
        request = json.dumps([0, 0, f"WebDriver:{command}", params]).encode()
        self._stream.write(b"%d:%s" % (len(request), request))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result.get("value")

    def each(self, selector: str, expression: str = "e.textContent") -> Any:
        """As Browser.each()."""
        return self.call("ExecuteScript", args=[selector], script=f"""
            return [...document.querySelectorAll(arguments[0])].map(e => {expression})""")

    def find(self, selector: str, text: str = "") -> str:
        """The first element that matches and holds `text`."""
        return str(next(element[ELEMENT] for element, own in self.each(
            selector, "[e, e.textContent]") if text in own))
