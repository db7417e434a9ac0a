import shutil
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

PHONE = {"width": 360, "height": 740}
expect.set_options(timeout=20_000)


def launch(playwright):
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    return playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


class Visitor:
    def __init__(self, browser, url, key=None, **options):
        self.url = url
        self.faults = []
        self.page = page = browser.new_context(base_url=url, **{"locale": "en-US"} | options).new_page()
        page.on("console", lambda line: line.type == "error" and self.faults.append(line.text))
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: url in request.url or self.faults.append(request.url))
        if key:
            page.request.post("/sign-in", form={"key": key}, headers={"Origin": url}, max_redirects=0)

    @contextmanager
    def refused(self):
        """Chromium logs each failed request as an error, also one that the page expects and explains."""
        yield
        self.faults[:] = [
            fault for fault in self.faults if not fault.startswith(("Failed to load", "WebSocket"))
        ]

    def audit(self):
        """No serious finding by axe, and nothing that makes the page wider than the window."""
        # Preloading would have axe make requests of its own.
        found = Axe().run(self.page, options={"resultTypes": ["violations"], "preload": False}).response
        serious = [
            (violation["id"], node["html"][:200], node["failureSummary"])
            for violation in found["violations"]
            if violation["impact"] in ("serious", "critical")
            for node in violation["nodes"]
        ]
        assert serious == [], self.page.url
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth"), self.page.url


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def press(page, control):
    """Reaches a control with Tab alone and presses Enter on it."""
    expect(control).to_be_visible()
    for _ in range(120):
        if control.evaluate("control => control === document.activeElement"):
            return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    raise AssertionError(f"The keyboard cannot reach {control}")
