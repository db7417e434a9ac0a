import asyncio
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from citewell_worker.parsing import Parser
from citewell_worker.text.document import Unreadable
from citewell_worker.text.extract import extract

SLOW = b"a,b,c\n" * 3_000_000


def readers(parent=None):
    found = []
    for child in psutil.Process(parent).children():
        if alive(child) and "citewell_worker.parsing_child" in child.cmdline():
            found.append(child)
    return found


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def busy_reader(parent=None):
    return until(lambda: [one for one in readers(parent) if one.memory_info().rss > 80e6])[0]


def read(parser, data, name="a.txt"):
    return asyncio.run(parser.read(data, name=name))


def test_a_child_gives_what_extract_gives_and_knows_no_secret(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    data, name = b"---\ndate: 2025-01-02\n---\nSee [this](/a).", "https://example.com/文档.md"
    with closing(Parser()) as parser:
        assert not readers()
        assert read(parser, data, name) == extract(data, name=name)
        with pytest.raises(Unreadable) as raised:
            read(parser, b"")
        assert raised.value.code == "empty"
        [child] = readers()
        assert "OPENAI_API_KEY" not in child.environ()
    assert not readers()


@pytest.mark.parametrize(
    ("limit", "code"), [({"cpu_seconds": 0.5}, "timeout"), ({"memory_bytes": 90_000_000}, "too_large")]
)
def test_passing_a_limit_fails_that_document_only(limit, code):
    async def both(parser):
        readings = parser.read(SLOW, name="a.csv"), parser.read(b"fine", name="b.txt")
        return await asyncio.gather(*readings, return_exceptions=True)

    with closing(Parser(processes=1, **limit)) as parser:
        failed, fine = asyncio.run(both(parser))
    assert (failed.code, fine.text) == (code, "fine")


@pytest.mark.parametrize("cause", ["crash", "cancel"])
def test_a_crash_or_a_cancellation_ends_that_reading_only(cause):
    async def interrupt(parser):
        reading = asyncio.create_task(parser.read(SLOW, name="a.csv"))
        child = await asyncio.to_thread(busy_reader)
        child.kill() if cause == "crash" else reading.cancel()
        with pytest.raises(Unreadable if cause == "crash" else asyncio.CancelledError):
            await reading
        return child

    with closing(Parser(processes=1)) as parser:
        child = asyncio.run(interrupt(parser))
        assert read(parser, b"fine").text == "fine"
        assert not alive(child)


def test_an_idle_child_ends_and_another_takes_over():
    with closing(Parser(idle_seconds=0.05)) as parser:
        assert read(parser, b"one").text == "one"
        until(lambda: not readers())
        assert read(parser, b"two").text == "two"


PARENT = """
import asyncio, sys
from citewell_worker.parsing import Parser
parser = Parser()
parser.warm()
asyncio.run(parser.read(b"<html><p>Hello</p>", name="a.html"))
print({"trafilatura", "pypdfium2", "lxml", "anydoc"} & set(sys.modules), flush=True)
input()
"""


def test_the_parent_loads_no_reader_and_its_death_ends_even_a_stuck_child():
    with subprocess.Popen(
        [sys.executable, "-c", PARENT], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        assert parent.stdout.readline() == b"set()\n"
        children = readers(parent.pid)
        # Holding its input open keeps the child from noticing by itself, as if it were in native code.
        with open(f"/proc/{children[0].pid}/fd/0", "wb"):  # noqa: PTH123
            parent.kill()
            until(lambda: not any(map(alive, children)))
