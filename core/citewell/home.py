"""The data folder, and what a local client finds in it."""

import contextlib
import json
import os
import secrets
import sys
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from citewell.settings import environment

ADMIN_KEY = "admin.key"
SECRET_KEY = "secret.key"
SERVER = "server"
LOOPBACK = ("localhost", "127.0.0.1", "::1")


def folder() -> Path:
    """May not exist yet."""
    values = environment()
    if chosen := values.get("CITEWELL_HOME"):
        return Path(chosen).expanduser().resolve()
    if sys.platform == "linux" and os.geteuid() == 0:
        # Postgres will not run as root, and other accounts cannot enter root's home.
        return Path("/var/lib/citewell")
    return Path(values.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "citewell"


def secret(home: Path, name: str, prefix: str = "") -> str:
    """Reads a key, making it on first use. Processes that race get the same one."""
    path = home / name
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=home) as draft:
            print(prefix + secrets.token_urlsafe(32), file=draft, flush=True)
            os.fsync(draft.fileno())
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text().strip()


def announced(home: Path, name: str = SERVER) -> dict[str, Any] | None:
    """What a running process wrote of itself. It holds the file's lock, so a stale file is never believed."""
    try:
        file = (home / "run" / f"{name}.json").open()
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    import fcntl

    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return dict(json.load(file))
    return None


def server_url() -> str | None:
    """`CITEWELL_URL`, or else the address of this data folder's running `citewell serve`."""
    return environment().get("CITEWELL_URL") or (announced(folder()) or {}).get("url")


def given_key() -> str | None:
    return environment().get("CITEWELL_API_KEY")


def admin_key(url: str) -> str | None:
    """This data folder's admin key, unless the server at `url` is on another machine."""
    server = announced(folder()) or {}
    if url != server.get("url") and urlsplit(url).hostname not in LOOPBACK:
        return None
    path = folder() / ADMIN_KEY
    return server.get("key") or (path.read_text().strip() if os.access(path, os.R_OK) else None)
