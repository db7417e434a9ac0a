"""Named sets of documents."""

from collections.abc import Sequence

from citewell.errors import NotFound
from citewell.schemas.common import Listing
from citewell.schemas.documents import Collection
from citewell.store import retention
from citewell.store.db import Tx
from citewell.store.paging import part

SEARCH = "collection.search"

_SELECT = """SELECT name, created_at, (
                 SELECT coalesce(jsonb_object_agg(status, n), '{}') FROM (
                     SELECT status, count(*) AS n FROM documents WHERE collection_id = c.id GROUP BY status
                 ) counted
             ) AS counts FROM collections c"""


def create(tx: Tx, owner: str, name: str) -> Collection:
    """Safe to repeat: an existing collection is returned as it is."""
    tx.execute("INSERT INTO collections (owner, name) VALUES (%s, %s) ON CONFLICT DO NOTHING", (owner, name))
    return get(tx, owner, name)


def get(tx: Tx, owner: str, name: str) -> Collection:
    return Collection.model_validate(tx.first(f"{_SELECT} WHERE id = %s", (id_of(tx, owner, name),)))


def listing(tx: Tx, owner: str, *, limit: int, after: str | None = None) -> Listing[Collection]:
    """By name."""
    rows = tx.all(
        f"{_SELECT} WHERE owner = %s AND name > %s ORDER BY name LIMIT %s", (owner, after or "", limit + 1)
    )
    return part([Collection(**row) for row in rows], limit, lambda one: one.name)


def delete(tx: Tx, owner: str, name: str) -> None:
    """Deletes its documents too. The text that a job has read stays as long as that job."""
    collection_id = id_of(tx, owner, name, lock="UPDATE")
    rows = tx.all("DELETE FROM documents WHERE collection_id = %s RETURNING page_id", (collection_id,))
    tx.execute("DELETE FROM collections WHERE id = %s", (collection_id,))
    retention.drop_orphans(tx, [row["page_id"] for row in rows if row["page_id"]])


def id_of(tx: Tx, owner: str, name: str, *, lock: str = "") -> int:
    found: int | None = tx.value(
        f"SELECT id FROM collections WHERE owner = %s AND name = %s {lock and f'FOR {lock}'}", (owner, name)
    )
    if found is None:
        raise NotFound(f"There is no collection named {name[:100]!r}.")
    return found


def ids(tx: Tx, owner: str, names: Sequence[str]) -> dict[str, int]:
    """The ids of those that exist, by name."""
    rows = tx.all(
        "SELECT name, id FROM collections WHERE owner = %s AND name = ANY(%s)", (owner, list(names))
    )
    return {row["name"]: row["id"] for row in rows}
