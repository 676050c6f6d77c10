"""Headless Chromium, driven through a pipe by its DevTools protocol. It can resolve no host but loopback."""

import base64
import json
import subprocess
from itertools import count

from tests.consortium.lab import until

FLAGS = [
    *("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    *("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe"),
]


class Browser:
    def __init__(self, profile):
        # Chromium reads commands from descriptor 3 and writes to 4.
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *FLAGS]
        self._process = subprocess.Popen(
            [*command, f"--user-data-dir={profile}"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._numbers, self._unread, self._session, self.events = count(1), b"", {}, []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")
        self.resize(1180, 900)

    def call(self, method, **params):
        number = next(self._numbers)
        request = {"id": number, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while True:
            while b"\0" not in self._unread:
                piece = self._process.stdout.read1()
                assert piece, "Chromium has ended"
                self._unread += piece
            text, _, self._unread = self._unread.partition(b"\0")
            if (message := json.loads(text)).get("id") == number:
                return message.get("result", {})  # empty while a page is being left
            self.events.append(message)

    def close(self):
        self._process.terminate()
        self._process.communicate()

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)

    def value(self, expression):
        found = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        return found.get("result", {}).get("value")

    def open(self, url):
        self.call("Page.navigate", url=url)
        until(lambda: self.value("document.readyState") == "complete")

    def text(self, selector="body"):
        return self.value(f"document.querySelector({selector!r})?.innerText") or ""

    def shows(self, words, selector="body"):
        try:
            until(lambda: words in self.text(selector) and self.value("document.readyState") == "complete")
        except AssertionError:
            raise AssertionError(f"{words!r} is not in {self.text()!r}") from None

    def click(self, selector):
        assert self.value(f"document.querySelector({selector!r}).click() || true") is True, selector

    def type(self, selector, text):
        self.value(f"document.querySelector({selector!r}).select()")
        self.call("Input.insertText", text=text)

    def choose(self, selector, path):
        element = self.call("Runtime.evaluate", expression=f"document.querySelector({selector!r})")
        self.call("DOM.setFileInputFiles", files=[str(path)], objectId=element["result"]["objectId"])

    def picture(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]
