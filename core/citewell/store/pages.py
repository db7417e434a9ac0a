"""Stored text. A page never changes; one with no owner is public and serves as the shared cache."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

from citewell.store.db import Tx, as_json, new_id


@dataclass(frozen=True)
class StoredPage:
    url: str
    title: str
    text: str
    published_at: date | None = None
    links: Sequence[Sequence[str]] = ()
    """Pairs of anchor text and address."""
    page_starts: Sequence[int] = ()
    id: str = field(default_factory=lambda: new_id("page"))


COLUMNS = "id, url, title, text, published_at, links, page_starts"


def add(tx: Tx, page: StoredPage, *, owner: str | None) -> None:
    tx.execute(
        f"INSERT INTO pages ({COLUMNS}, owner) VALUES (%s, %s, %s, %s, %s, %s, %s, %s)",
        (
            *(page.id, page.url, page.title, page.text, page.published_at),
            *(as_json(page.links), as_json(page.page_starts), owner),
        ),
    )


def load(tx: Tx, ids: Sequence[str]) -> list[StoredPage]:
    """In no particular order. The caller has checked who is asking."""
    rows = tx.all(f"SELECT {COLUMNS} FROM pages WHERE id = ANY(%s)", (list(ids),))
    return [StoredPage(**row) for row in rows]
