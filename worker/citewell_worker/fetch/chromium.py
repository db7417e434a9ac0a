"""Finds and starts Chromium."""

import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from citewell.errors import Refused
from citewell.settings import Settings

if TYPE_CHECKING:
    from playwright.async_api import Browser, Playwright

_INSTALL = (
    "Install it with `apt install chromium-headless-shell` or `playwright install --with-deps chromium`, "
    "or set CITEWELL_CHROMIUM_PATH."
)
# The headless shell comes first, since it needs the least CPU and memory.
_PROGRAMS = (
    "chromium-headless-shell",
    "chrome-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_ARGUMENTS = [
    # Nothing may leave except through a tab's gate: no UDP, and no look-up of a name.
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-gpu",
    "--blink-settings=imagesEnabled=false",
    "--disable-remote-fonts",
    "--js-flags=--max-old-space-size=512",
]
# It runs strangers' code, so it is given no keys.
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "LD_LIBRARY_PATH", "FONTCONFIG_PATH")


class NoBrowser(Refused):
    code = "no_browser"


def _program(settings: Settings) -> str | None:
    """None leaves it to Playwright's own download."""
    names = [settings.chromium_path] if settings.chromium_path else _PROGRAMS
    return next(filter(None, map(shutil.which, names)), None)


def missing(settings: Settings) -> str | None:
    """Says how to install Chromium if it seems to be absent. It starts nothing."""
    if not settings.browser_pages or _program(settings):
        return None
    if settings.chromium_path:
        return f"CITEWELL_CHROMIUM_PATH is not a program. {_INSTALL}"
    caches = (os.environ.get("XDG_CACHE_HOME") or "~/.cache", "~/Library/Caches")
    folders = [os.environ.get("PLAYWRIGHT_BROWSERS_PATH"), *(f"{cache}/ms-playwright" for cache in caches)]
    if any(any(Path(folder).expanduser().glob("chromium*")) for folder in folders if folder):
        return None
    return f"Chromium is not installed, so pages that need JavaScript cannot be read. {_INSTALL}"


async def launch(playwright: "Playwright", settings: Settings) -> tuple["Browser", bool]:
    """Returns the browser, and whether it is sandboxed: that is impossible as root and in most containers."""
    from playwright.async_api import Error

    problem = ""
    for sandboxed in (True, False) if os.geteuid() else (False,):
        try:
            browser = await playwright.chromium.launch(
                executable_path=_program(settings),
                args=_ARGUMENTS,
                env={name: os.environ[name] for name in _INHERITED if name in os.environ},
                chromium_sandbox=sandboxed,
                # Chromium's calls to its maker go here, which is nowhere. Each tab has a proxy that works.
                proxy={"server": "http://nowhere.invalid"},
                handle_sigint=False,
                handle_sigterm=False,
                timeout=60_000,
            )
        except Error as error:
            problem = error.message.splitlines()[0][:200]
            if "sandbox" not in error.message.lower():
                break
        else:
            return browser, sandboxed
    raise NoBrowser(f"Chromium did not start ({problem}). {_INSTALL}")
