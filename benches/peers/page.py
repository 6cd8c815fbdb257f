"""How soon the web board appears in headless Chromium. It needs chromedriver on the PATH."""

import http.client
import json
import os
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from box import Box, Figures
from daemon import run_cycles
from flows import MERGE

TICKETS, OPEN, RUN = 10_000, 2_000, 32
LOADS = 11
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync
    --disable-background-networking --disable-component-update --window-size=1440,900""".split()

# From the start of the navigation until a frame with cards has been drawn.
STOPWATCH = """window.appeared = new Promise((resolve) => new MutationObserver(() => {
  if (document.querySelector(".card"))
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
}).observe(document, { childList: true, subtree: true }))"""


class Browser:
    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        self.path = "/session"
        options = {"args": FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else [])}
        session = self.call("", capabilities={"alwaysMatch": {"goog:chromeOptions": options}})
        self.path += f"/{session['sessionId']}"

    def call(self, path: str, method: str = "POST", **body: object) -> Any:
        self.connection.request(method, self.path + path, json.dumps(body))
        response = self.connection.getresponse()
        value = json.load(response)["value"]
        if response.status != 200:
            raise RuntimeError(value)
        return value

    def load_ms(self, url: str) -> float:
        self.call("/url", url="about:blank")
        self.call("/url", url=url)
        return float(self.call("/execute/sync", script="return window.appeared", args=[]))


@contextmanager
def browser_in(box: Box) -> Iterator[Browser]:
    argv = ["chromedriver", "--port=0"]
    with subprocess.Popen(argv, env=box.env, stdout=subprocess.PIPE, text=True) as driver:
        try:
            started = next(line for line in driver.stdout or [] if "successfully on port" in line)
            browser = Browser(int(started.split()[-1].rstrip(".")))
            try:
                yield browser
            finally:
                browser.call("", "DELETE")
        finally:
            driver.terminate()


def web_board(box: Box) -> Figures:
    """10,000 tickets, of which 2,000 are open. The finished ones in sight have had real runs."""
    box.launch([box.builder(), MERGE], parallel=4)
    run_cycles(box, TICKETS - OPEN - RUN)
    files = [box.root / f"{number}.md" for number in range(OPEN)]
    for file in files:
        file.write_text(f"---\nname: Open ticket {file.stem}\n---\nDo it.\n")
    for number in range(RUN):
        box.product.post(f"t{number}")
    box.drain()
    box.product.call("post", "--manual", *map(str, files))

    url, head = box.product.call("ui")["url"], box.product.call("log", "head")["seq"]
    board = url.partition("?")[0]
    with browser_in(box) as browser:
        cdp = "Page.addScriptToEvaluateOnNewDocument"
        browser.call("/goog/cdp/execute", cmd=cdp, params={"source": STOPWATCH})
        figures = {"tickets": box.product.call("show")["recent_total"]}
        figures["first_ms"] = browser.load_ms(url)
        moments = (f"?at={head * (load + 1) // LOADS}" for load in range(LOADS))
        for name, queries in (("now", [""] * LOADS), ("past", moments)):
            times = [browser.load_ms(board + query) for query in queries]
            figures |= {f"{name}_ms": statistics.median(times), f"{name}_worst_ms": max(times)}
    return figures
