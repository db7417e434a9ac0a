"""Uploaded files. Each is read by an ingest step, after which only its text is kept."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from citewell.errors import Invalid, NotFound
from citewell.schemas.common import Listing
from citewell.schemas.documents import MAX_NAME_CHARS, Document, DocumentStatus, document_name
from citewell.store import collections, retention, steps
from citewell.store.db import Tx, new_id
from citewell.store.paging import part

INGEST = "document.ingest"

_SELECT = """SELECT d.id, d.name, c.name AS collection, status, error, title, kind, size, sha256,
                    page_id, updated_at
             FROM documents d LEFT JOIN collections c ON c.id = d.collection_id"""
_IS_UNUSED = """temporary
    AND NOT EXISTS (SELECT FROM document_uses WHERE document_id = documents.id
                    AND (job_id IS NOT NULL OR created_at > now() - interval '1 day'))
    AND NOT EXISTS (SELECT FROM batches
                    WHERE batches.owner = documents.owner AND options->'documents' ? documents.id)"""


@dataclass(frozen=True)
class Upload:
    name: str
    data: bytes
    content_type: str = ""


def add(
    tx: Tx, owner: str, uploads: Sequence[Upload], collection: str | None = None, *, temporary: bool = False
) -> list[Document]:
    """Stores files and queues their reading. Returns a document for each, in order.

    Safe to repeat: the same name and bytes give the same document, which is read again only if it failed.
    In a collection, other bytes under the same name replace the document.
    A document that was only ever uploaded as `temporary` goes with the last job that names it.
    """
    if temporary and collection is not None:
        raise Invalid("temporary: a collection keeps its documents. Send one of the two fields.")
    names = [_clean_name(upload.name) for upload in uploads]
    collection_id = None if collection is None else collections.id_of(tx, owner, collection, lock="KEY SHARE")
    digests = [hashlib.sha256(upload.data).hexdigest() for upload in uploads]
    if collection is not None:
        last = dict(zip(names, digests, strict=True))
        if twice := [name for name, digest in zip(names, digests, strict=True) if last[name] != digest]:
            raise Invalid(f"Two different files are named {twice[0]!r}, so one would replace the other.")
    ids = {}
    # Rows are locked in one order, so that two overlapping uploads cannot deadlock.
    for n in sorted(range(len(uploads)), key=lambda n: (names[n], digests[n])):
        ids[n] = _add(tx, owner, collection_id, names[n], digests[n], uploads[n], temporary)
    stored = (list(ids.values()),)
    if temporary:
        tx.execute(
            """INSERT INTO document_uses (document_id)
               SELECT id FROM documents WHERE id = ANY(%s) AND temporary""",
            stored,
        )
    else:
        tx.execute("UPDATE documents SET temporary = false WHERE id = ANY(%s) AND temporary", stored)
    rows = {row["id"]: row for row in tx.all(f"{_SELECT} WHERE d.id = ANY(%s)", stored)}
    return [Document(**rows[ids[n]]) for n in range(len(uploads))]


def get(tx: Tx, owner: str, document_id: str) -> Document:
    row = tx.first(f"{_SELECT} WHERE d.id = %s AND d.owner = %s", (document_id, owner))
    if not row:
        raise NotFound("There is no such document.")
    return Document(**row)


def reading_step(tx: Tx, document_id: str) -> int | None:
    step_id: int | None = tx.value("SELECT step_id FROM documents WHERE id = %s", (document_id,))
    return step_id


def listing(
    tx: Tx,
    owner: str,
    *,
    limit: int,
    after: str | None = None,
    collection: str | None = None,
    status: DocumentStatus | None = None,
) -> Listing[Document]:
    """Newest first."""
    collection_id = None if collection is None else collections.id_of(tx, owner, collection)
    wanted = {"d.owner =": owner, "d.id <": after, "collection_id =": collection_id, "status =": status}
    given = {test: value for test, value in wanted.items() if value}
    rows = tx.all(
        f"{_SELECT} WHERE {' AND '.join(f'{test} %s' for test in given)} ORDER BY d.id DESC LIMIT %s",
        (*given.values(), limit + 1),
    )
    return part([Document(**row) for row in rows], limit)


def delete(tx: Tx, owner: str, document_id: str) -> None:
    """The text that a job has read stays as long as that job, so that its citations still open."""
    row = tx.first(
        "DELETE FROM documents WHERE id = %s AND owner = %s RETURNING page_id", (document_id, owner)
    )
    if not row:
        raise NotFound("There is no such document.")
    if row["page_id"]:
        retention.drop_orphans(tx, [row["page_id"]])


def use(tx: Tx, job_id: str, ids: Sequence[str]) -> None:
    """Has the job, in place of their upload, keep those of the documents that are temporary."""
    tx.execute(
        """WITH awaited AS (
               DELETE FROM document_uses WHERE id IN (
                   SELECT id FROM document_uses WHERE document_id = ANY(%(ids)s) AND job_id IS NULL
                   FOR UPDATE SKIP LOCKED)
           )
           INSERT INTO document_uses (document_id, job_id)
           SELECT id, %(job)s FROM documents WHERE id = ANY(%(ids)s) AND temporary FOR KEY SHARE""",
        {"ids": list(ids), "job": job_id},
    )


def drop_unused(tx: Tx, among: Sequence[str] | None = None) -> int:
    """Deletes temporary documents that no job names and no upload of the last day has left waiting."""
    # Locking first lets the second statement see a use that was added meanwhile.
    locked = tx.value(
        f"""SELECT ARRAY(SELECT id FROM documents WHERE {"" if among is None else "id = ANY(%(ids)s) AND"}
                         {_IS_UNUSED} FOR UPDATE SKIP LOCKED)""",
        {"ids": list(among or ())},
    )
    rows = tx.all(f"DELETE FROM documents WHERE id = ANY(%s) AND {_IS_UNUSED} RETURNING page_id", (locked,))
    retention.drop_orphans(tx, [row["page_id"] for row in rows if row["page_id"]])
    return len(rows)


def check(tx: Tx, owner: str, ids: Sequence[str], collection_names: Sequence[str]) -> None:
    """Raises Invalid unless all of these documents and collections exist and are the owner's."""
    if ids:
        rows = tx.all("SELECT id FROM documents WHERE owner = %s AND id = ANY(%s)", (owner, list(ids)))
        if missing := set(ids) - {row["id"] for row in rows}:
            raise Invalid(
                f"documents: there is no document {min(missing)!r}. Upload it to /v1/documents first."
            )
    if collection_names and (
        missing := set(collection_names) - set(collections.ids(tx, owner, collection_names))
    ):
        raise Invalid(f"collections: there is no collection named {min(missing)!r}.")


def _add(
    tx: Tx, owner: str, collection_id: int | None, name: str, digest: str, upload: Upload, temporary: bool
) -> str:
    identity = (
        "(collection_id, name)" if collection_id else "(owner, name, sha256) WHERE collection_id IS NULL"
    )
    document_id: str | None = tx.value(
        f"""WITH changed AS (
                INSERT INTO documents AS d (id, owner, collection_id, name, size, sha256, temporary)
                VALUES (%s, %s, %s, %s, %s, %s, %s)
                ON CONFLICT {identity} DO UPDATE
                SET size = excluded.size, sha256 = excluded.sha256, status = 'pending', error = NULL,
                    updated_at = now()
                WHERE d.sha256 <> excluded.sha256 OR d.status = 'failed'
                RETURNING id
            )
            INSERT INTO uploads SELECT id, %s, %s FROM changed
            ON CONFLICT (document_id) DO UPDATE SET content_type = excluded.content_type, data = excluded.data
            RETURNING document_id""",
        (
            new_id("doc"),
            owner,
            collection_id,
            name,
            len(upload.data),
            digest,
            temporary,
            upload.content_type,
            upload.data,
        ),
    )
    if document_id is None:
        place = (
            "collection_id = %(collection)s"
            if collection_id
            else "collection_id IS NULL AND owner = %(owner)s"
        )
        return str(
            tx.value(
                f"SELECT id FROM documents WHERE {place} AND name = %(name)s AND sha256 = %(digest)s",
                {"collection": collection_id, "owner": owner, "name": name, "digest": digest},
            )
        )
    # Filling a collection is bulk work; a loose file has someone waiting to ask about it.
    priority = steps.BATCH if collection_id else steps.INTERACTIVE
    step_id = steps.add(
        tx, INGEST, {"document_id": document_id, "sha256": digest}, owner=owner, priority=priority, label=name
    )
    tx.execute("UPDATE documents SET step_id = %s WHERE id = %s", (step_id, document_id))
    return document_id


def _clean_name(name: str) -> str:
    name = document_name(name)
    if not 0 < len(name) <= MAX_NAME_CHARS:
        raise Invalid(f"name: each file needs a name of 1 to {MAX_NAME_CHARS} characters.")
    return name
