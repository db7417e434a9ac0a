"""The search index of collections. Postgres finds candidate chunks, and BM25 ranks them.

A document is indexed in chunks, and scores as its best one, so a manual's one relevant page is not
drowned by the rest.
"""

import heapq
import re
import struct
import zlib
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from citewell.store import collections as stored_collections
from citewell.store.db import Tx
from citewell_worker.text.ranking import idf, length_norm
from citewell_worker.text.terms import count_tokens, terms

_CHUNK_TOKENS = 800
_MOST_CHUNKS = 2000
# `chunks_holding` names a chunk by its document's number times this, plus its position.
_POSITIONS = 4096
# A term in more chunks than this says little, and is not followed to all of them.
_MOST_POSTINGS = 1000
_MOST_QUERY_TERMS = 120
_CANDIDATES = 150
_CANDIDATES_A_DOCUMENT = 4
# The index holds no counts, so a term that a chunk repeats this often gets a second key.
_PROMINENT = 3
# Every look-up reads the index's whole pending list, so it is kept short. But each emptying visits each
# distinct key, which makes a book several times quicker to index through a long one.
_PENDING_KB, _BOOK_PENDING_KB = 256, 16_384
_BOOK_CHUNKS = 100
_BREAK = re.compile(r"[\s。，！？]")


@dataclass(frozen=True, slots=True)
class Chunk:
    length: int
    keys: str
    """An array literal, which is much faster to send than a list."""
    counts: bytes


def chunks(collection_id: int, label: str, text: str) -> list[Chunk]:
    """Prepare a document for `index`. Each chunk is also found by `label`, the name and title."""
    found, common = [], terms(label)
    for start, end in stretches(text):
        counts = Counter(common + terms(text[start:end]))
        by_key = {_key(collection_id, term): count for term, count in counts.items()}
        keys = sorted(by_key)
        prominent = [~key for key in keys if by_key[key] >= _PROMINENT]
        packed = struct.pack(f"<{2 * len(keys)}i", *keys, *map(by_key.__getitem__, keys))
        found.append(Chunk(counts.total(), f"{{{','.join(map(str, keys + prominent))}}}", packed))
    return found


def index(tx: Tx, document_number: int, prepared: Sequence[Chunk]) -> None:
    is_book = len(prepared) >= _BOOK_CHUNKS
    tx.execute(
        "SELECT set_config('gin_pending_list_limit', %s, true), set_config('work_mem', '64MB', true)",
        (str(_BOOK_PENDING_KB if is_book else _PENDING_KB),),
    )
    tx.connection.cursor().executemany(
        "INSERT INTO chunks VALUES (%s, %s, %s, %s::integer[], %s)",
        [(document_number, n, chunk.length, chunk.keys, chunk.counts) for n, chunk in enumerate(prepared)],
    )
    if is_book:
        tx.execute("SELECT gin_clean_pending_list('chunks_keys_idx')")


def search(tx: Tx, owner: str, collections: Sequence[str], query: str, limit: int) -> list[str]:
    """Return the page ids of the best documents, best first. The pages stay until the transaction ends."""
    return list(best_chunks(tx, owner, collections, query, limit))


def best_chunks(tx: Tx, owner: str, collections: Sequence[str], query: str, limit: int) -> dict[str, int]:
    """As `search`, with the position of each page's best chunk among its `stretches`."""
    collection_ids = list(stored_collections.ids(tx, owner, collections).values())
    wanted = list(dict.fromkeys(terms(query)))[:_MOST_QUERY_TERMS]
    totals = tx.all(
        "SELECT sum(chunks) AS chunks, sum(terms) AS terms FROM documents WHERE collection_id = ANY(%s)",
        (collection_ids,),
    )[0]
    if not wanted or not totals["terms"]:
        return {}
    keys = {collection_id: [_key(collection_id, term) for term in wanted] for collection_id in collection_ids}
    candidates, holding = _candidates(tx, keys, totals["chunks"], max(_CANDIDATES, 3 * limit))
    rows = tx.connection.execute(
        """SELECT d.page_id, d.collection_id, position, c.length, c.counts
           FROM unnest(%s::bigint[], %s::smallint[]) AS wanted (document, position)
           JOIN chunks c USING (document, position) JOIN documents d ON d.number = c.document
           WHERE d.collection_id = ANY(%s)""",
        ([n // _POSITIONS for n in candidates], [n % _POSITIONS for n in candidates], collection_ids),
        binary=True,
    ).fetchall()
    counts = [_counts(row["counts"], keys[row["collection_id"]]) for row in rows]
    for n, known in enumerate(holding):
        if known >= _MOST_POSTINGS and rows:
            # A common term had little say in the choice of candidates, so they are a fair sample for it.
            holding[n] = max(known, totals["chunks"] * sum(found[n] > 0 for found in counts) // len(rows))
    weights = [idf(known, totals["chunks"]) for known in holding]
    scores: dict[str, tuple[float, int]] = {}
    for row, found in zip(rows, counts, strict=True):
        norm = length_norm(row["length"], totals["terms"] / totals["chunks"])
        score = sum(weight * count / (count + norm) for weight, count in zip(weights, found, strict=True))
        scores[row["page_id"]] = max((score, row["position"]), scores.get(row["page_id"], (0, 0)))
    best = heapq.nlargest(limit, sorted(scores), key=scores.__getitem__)
    # A page that is locked is being deleted.
    kept = tx.all("SELECT id FROM pages WHERE id = ANY(%s) FOR KEY SHARE SKIP LOCKED", (best,))
    return {page_id: scores[page_id][1] for page_id in sorted((row["id"] for row in kept), key=best.index)}


def names(tx: Tx, owner: str, collections: Sequence[str], limit: int) -> list[str]:
    """Return the names of readable documents: all, or an even sample of them, in order."""
    rows = tx.all(
        """SELECT name FROM documents WHERE collection_id = ANY(%s) AND page_id IS NOT NULL
           ORDER BY sha256 LIMIT %s""",
        (list(stored_collections.ids(tx, owner, collections).values()), limit),
    )
    return sorted(row["name"] for row in rows)


def _candidates(tx: Tx, keys: dict[int, list[int]], total: int, most: int) -> tuple[list[int], list[int]]:
    """Return the most promising chunks, and how many chunks were seen to hold each term."""
    plain = [key for some in keys.values() for key in some]
    rows = tx.connection.execute(
        "SELECT key, chunks_holding(ARRAY[key], %s) AS found FROM unnest(%s::integer[]) AS key",
        (_MOST_POSTINGS, plain + [~key for key in plain]),
        binary=True,
    )
    postings: dict[int, list[int]] = {row["key"]: row["found"] for row in rows}
    holding = [sum(len(postings[key]) for key in same) for same in zip(*keys.values(), strict=True)]
    promise: dict[int, float] = defaultdict(float)
    for some in keys.values():
        common = [key for key in some if len(postings[key]) == _MOST_POSTINGS]
        for key, known in zip(some, holding, strict=True):
            weight = idf(known, total)
            # Lists that were cut short favour old documents, so they only break ties.
            for found, share in ((postings[key], 1), (postings[~key], 0.5)):
                gain = weight * share * (0.01 if len(found) == _MOST_POSTINGS else 1)
                for chunk in found:
                    promise[chunk] += gain
        if len(common) > 1:
            for chunk in tx.value("SELECT chunks_holding(%s::integer[], %s)", (common, _MOST_POSTINGS)):
                promise[chunk] += 1
    chosen: list[int] = []
    taken: Counter[int] = Counter()
    for chunk in sorted(promise, key=promise.__getitem__, reverse=True):
        taken[chunk // _POSITIONS] += 1
        if taken[chunk // _POSITIONS] <= _CANDIDATES_A_DOCUMENT:
            chosen.append(chunk)
            if len(chosen) == most:
                break
    return chosen, holding


def _counts(packed: bytes, wanted: list[int]) -> list[int]:
    numbers = memoryview(packed).cast("i")
    size = len(numbers) // 2
    places = ((key, bisect_left(numbers, key, 0, size)) for key in wanted)
    return [numbers[size + place] if place < size and numbers[place] == key else 0 for key, place in places]


def _key(collection_id: int, term: str) -> int:
    """Never negative, which leaves `~key` free to mean that the term is prominent."""
    return zlib.crc32(f"{collection_id} {term}".encode()) >> 1


def stretches(text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each chunk."""
    size = len(text) // min(count_tokens(text) // _CHUNK_TOKENS + 1, _MOST_CHUNKS) + 1
    start = 0
    while start < len(text):
        found = _BREAK.search(text, start + size, start + size + 100)
        end = found.end() if found else start + size
        yield start, min(end, len(text))
        start = end
