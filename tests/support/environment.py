import atexit
import functools
import os
import socket
import time
from pathlib import Path

from citewell.settings import Settings

ROOT = Path(__file__).parents[2]


def is_setting(name):
    return name.startswith(("CITEWELL_", "OPENAI_")) or name in {
        field.alias for field in Settings.model_fields.values()
    }


@functools.cache
def no_search():
    """A search provider that refuses connections. With none at all, keyless search would go outside."""
    reserved = socket.socket()
    reserved.bind(("127.0.0.1", 0))
    atexit.register(reserved.close)
    return {"SEARXNG_URL": f"http://127.0.0.1:{reserved.getsockname()[1]}"}


def clean_environment(extra=None):
    """This process's variables without its settings. A value of None in `extra` removes the variable."""
    values = {name: value for name, value in os.environ.items() if not is_setting(name)}
    values |= no_search() | (extra or {})
    return {name: str(value) for name, value in values.items() if value is not None}


def eventually(check, timeout=30):
    """Returns the first true value of `check()`."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        assert time.monotonic() < deadline, f"Still {value!r} after {timeout} s"
        time.sleep(0.03)
    return value
