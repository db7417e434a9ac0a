"""A job's pages as passages, and how they are shown to a model."""

import asyncio
import re
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from sys import intern

from citewell.store import pages
from citewell.store.pages import StoredPage
from citewell_worker.engine.contract import Attempt
from citewell_worker.research.state import Source, Span, State
from citewell_worker.search import urls
from citewell_worker.text import passages
from citewell_worker.text.ranking import similarity
from citewell_worker.text.terms import count_tokens, terms

_CACHED_CHARS = 4_000_000
_NEAR_DUPLICATE = 0.8
_LABEL_TOKENS = 8
# A page's own footnote marks would be taken for passage numbers.
_FOOTNOTE = re.compile(r"(?<=[.,;:!?”\"\u3000-\u9fff\uff00-\uffef])(?:\[\d{1,3}\])+")
_OWN_TAG = re.compile(r"<(/?(?:passages|claims|results|links)\b)", re.IGNORECASE)
_OWN_NUMBER = re.compile(r"^\[(\d+)\]", re.MULTILINE)


@dataclass(eq=False)
class Item:
    """A passage, ready to rank and show."""

    span: Span
    text: str
    heading: str
    table_header: str
    block: int | None
    terms: list[str]
    tokens: int


def material(text: str) -> str:
    """Outside text, made unable to pose as part of a prompt's frame."""
    return _OWN_NUMBER.sub(r"(\1)", _OWN_TAG.sub(r"‹\1", _FOOTNOTE.sub("", text)))


class Book:
    """A page and its passages."""

    def __init__(self, page: StoredPage) -> None:
        self.page = page

    @cached_property
    def items(self) -> list[Item]:
        page, title = self.page, terms(self.page.title)
        items = []
        for part in passages.split(page.text):
            text = page.text[part.start : part.end]
            heading = "" if part.heading == page.title else part.heading.removeprefix(f"{page.title} > ")
            labelled = f"{heading}\n{part.table_header}\n{text}"
            words = [*title, *map(intern, terms(labelled))]
            span = Span(page.id, part.start, part.end)
            size = count_tokens(labelled) + _LABEL_TOKENS
            items.append(Item(span, text, heading, part.table_header, part.block, words, size))
        return items

    def item_at(self, offset: int) -> Item:
        return self.items[max(0, bisect_right(self.items, offset, key=lambda item: item.span.start) - 1)]


class Shelf:
    """The pages that this process used last. A page never changes, so nothing here goes stale."""

    def __init__(self) -> None:
        self._books: OrderedDict[str, Book] = OrderedDict()
        self._chars = 0

    def put(self, page: StoredPage) -> Book:
        if page.id not in self._books:
            self._books[page.id] = Book(page)
            self._chars += len(page.text)
        book = self._books[page.id]
        while self._chars > _CACHED_CHARS and len(self._books) > 1:
            self._chars -= len(self._books.popitem(last=False)[1].page.text)
        return book

    async def get(self, attempt: Attempt, ids: Sequence[str]) -> dict[str, Book]:
        books = {id: self._books[id] for id in ids if id in self._books}
        for id in books:
            self._books.move_to_end(id)
        if missing := [id for id in ids if id not in books]:
            books |= {page.id: self.put(page) for page in await attempt.store.run(pages.load, missing)}
        return {id: books[id] for id in ids if id in books}


class Library:
    def __init__(self, books: dict[str, Book], sources: dict[str, Source]) -> None:
        self.books, self.sources = books, sources

    @classmethod
    async def open(cls, attempt: Attempt, state: State, only: Iterable[str] | None = None) -> "Library":
        """The job's evidence: all of it, or some of its pages."""
        left_out = attempt.step.input.get("leave_out")
        sources = {id: source for id, source in state.evidence.items() if id != left_out}
        ids = sources if only is None else dict.fromkeys(only)
        books = await attempt.shared(Shelf).get(attempt, [id for id in ids if id in sources])
        for book in books.values():
            if "items" not in book.__dict__:
                await _cut_into_passages(book)
        return cls(books, sources)

    @cached_property
    def items(self) -> list[Item]:
        return [item for book in self.books.values() for item in book.items]

    def promise(self, item: Item) -> float:
        return self.sources[item.span.page_id].promise

    def resolve(self, spans: Iterable[Span]) -> list[Item]:
        """The passages that hold the spans, once each. Pages no longer in evidence are passed over."""
        found = (self.books[span.page_id].item_at(span.start) for span in spans if span.page_id in self.books)
        return list(dict.fromkeys(found))

    def text(self, span: Span) -> str:
        return self.books[span.page_id].page.text[span.start : span.end]

    def label(self, page_id: str) -> str:
        source = self.sources[page_id]
        notes = [urls.site(source.url)] if source.kind != "document" else ["the user's file"]
        notes += [f"published {source.published_at}"] if source.published_at else []
        notes += ["search snippet"] if source.kind == "snippet" else []
        return material(" ".join(f"{source.title} ({', '.join(notes)})".split()))

    def evidence(self, item: Item) -> str:
        """Everything that the writer saw of a passage, which is what a claim is checked against."""
        lines = [self.label(item.span.page_id), item.heading, item.table_header, item.text]
        return material("\n".join(filter(None, lines)))

    def show(self, items: Sequence[Item], first: int = 1) -> str:
        """Numbered in the order given; `in_reading_order` saves repeating a page's label."""
        lines, last = [], None
        for number, item in enumerate(items, first):
            if not last or item.span.page_id != last.span.page_id:
                lines.append(f"\n# {self.label(item.span.page_id)}")
                last = None
            lines.append(f"[{number}] {_shown(item, last)}")
            last = item
        return "\n".join(lines).strip()

    def fit(self, items: Iterable[Item], tokens: int) -> list[Item]:
        """As many as can be shown in `tokens`, in the order given, without near-duplicates."""
        chosen: list[Item] = []
        labelled: set[str] = set()
        misses = 0
        for item in dict.fromkeys(items):
            page_id = item.span.page_id
            size = item.tokens + (0 if page_id in labelled else count_tokens(self.label(page_id)))
            if size > tokens:
                misses += 1
                if misses > 5:
                    break
            elif not any(_repeats(item, other) for other in chosen[-60:]):
                chosen.append(item)
                labelled.add(page_id)
                tokens -= size
        return chosen

    def whole_block(self, item: Item) -> list[Item]:
        """The table or list that a passage is part of."""
        if item.block is None:
            return [item]
        return [other for other in self.books[item.span.page_id].items if other.block == item.block]


async def _cut_into_passages(book: Book) -> None:
    """Lets other steps run between pages, and during a long one."""
    if len(book.page.text) > 100_000:
        await asyncio.to_thread(lambda: book.items)
    elif book.items:
        await asyncio.sleep(0)


def _shown(item: Item, last: Item | None) -> str:
    heading = f"({item.heading}) " if item.heading and not (last and last.heading == item.heading) else ""
    header = f"\n{item.table_header}\n" if item.table_header else "\n" if item.text.startswith("|") else ""
    return material(heading + header + item.text)


def _repeats(item: Item, other: Item) -> bool:
    """Passages that differ in a figure disagree, however alike their words."""
    if abs(item.tokens - other.tokens) * 3 > item.tokens or item.block is not None:
        return False
    if similarity(item.terms, other.terms) <= _NEAR_DUPLICATE:
        return False
    return set(re.findall(r"\d+", item.text)) <= set(re.findall(r"\d+", other.text))
