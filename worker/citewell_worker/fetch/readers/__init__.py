"""Reader services: one file each, named as in the settings, with a `READER`."""

from contextlib import AbstractContextManager
from dataclasses import replace
from importlib import import_module

from citewell_worker.engine.contract import Attempt, Service
from citewell_worker.fetch.readers.reader import PAGE_SECONDS, Reader, page_failed
from citewell_worker.parsing import Parser
from citewell_worker.search.provider import day
from citewell_worker.text.document import Document, Unreadable
from citewell_worker.text.walls import is_wall
from citewell_worker.wire import Call


def _reader(name: str) -> Reader:
    reader: Reader = import_module(f"{__name__}.{name}").READER
    return reader


def service(attempt: Attempt, name: str) -> Service:
    return Service(f"reader:{name}", _reader(name).label, attempt.settings.keys_of(name))


async def read(
    attempt: Attempt, name: str, url: str, fresh: bool, timing: AbstractContextManager[None]
) -> Document:
    """`timing` times the call. The caller has checked that `url` is public and allowed."""
    reader = _reader(name)
    async with attempt.permit(service(attempt, name)) as permit:
        address = attempt.settings.address_of(name) or reader.url
        call = Call(attempt, name, reader.label, address, permit.key, PAGE_SECONDS + 10)
        with timing, call.reading():
            text = await reader.read(call, url, fresh)
            markdown = text.markdown.encode(errors="replace")
            title = " ".join((text.title or "").split())[:300]
    try:
        document = await attempt.shared(Parser).read(markdown, name=url, content_type="text/markdown")
    except Unreadable as error:
        raise page_failed(call, f": {error.message.rstrip('.')}") from error
    if document.needs_browser or is_wall(title, document.text, scripted=False):
        raise page_failed(call, ": it too was shown a challenge or a placeholder")
    return replace(
        document, title=title or document.title, published_at=day(text.published) or document.published_at
    )
