"""Ranking by BM25, and telling repeated text from new."""

import heapq
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence

from citewell_worker.text.terms import UNSPACED, fold

K1 = 1.2
B = 0.75

_SKETCH_SIZE = 96
_SHINGLE_WORDS = 5
_SKETCH_CHARS = 200_000
_UNIT = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")


class Index:
    """BM25 over term lists. An index answers a few queries, so only the terms asked for are inverted."""

    def __init__(self, documents: Sequence[Sequence[str]]) -> None:
        self._counts = [Counter(document) for document in documents]
        average = sum(map(len, documents)) / max(len(documents), 1) or 1
        self._norms = [length_norm(len(document), average) for document in documents]
        self._weights: dict[str, list[tuple[int, float]]] = {}

    def scores(self, query_terms: Iterable[str]) -> list[float]:
        """Return a score for each document, in order: 0 when it shares no term with the query."""
        scores = [0.0] * len(self._counts)
        for term in dict.fromkeys(query_terms):
            for place, weight in self._postings(term):
                scores[place] += weight
        return scores

    def _postings(self, term: str) -> list[tuple[int, float]]:
        if term not in self._weights:
            found = [(place, counts[term]) for place, counts in enumerate(self._counts) if term in counts]
            rarity = idf(len(found), len(self._counts))
            self._weights[term] = [(place, rarity * n / (n + self._norms[place])) for place, n in found]
        return self._weights[term]


def idf(holding: int, total: int) -> float:
    """Return the weight of a term that `holding` of `total` documents hold. It is always above 0."""
    return math.log(1 + (max(total - holding, 0) + 0.5) / (holding + 0.5))


def length_norm(length: int, average: float) -> float:
    """Return the count at which a term earns half its weight in a document of this length."""
    return K1 * (1 - B + B * length / average)


def similarity(terms_a: Iterable[str], terms_b: Iterable[str]) -> float:
    """Return the share of terms that two passages have in common (Jaccard); near-duplicates pass 0.8."""
    a, b = set(terms_a), set(terms_b)
    shared = len(a & b)
    return shared / (len(a) + len(b) - shared) if shared else 0.0


def fingerprint(text: str) -> list[int]:
    """Return a small sample of a text's five-word runs: those with the lowest hashes, in order."""
    words = _UNIT.findall(fold(text[:_SKETCH_CHARS]))
    runs = zip(*(words[shift:] for shift in range(min(_SHINGLE_WORDS, len(words)))), strict=False)
    return heapq.nsmallest(_SKETCH_SIZE, {zlib.crc32(" ".join(run).encode()) >> 1 for run in runs})


def same_text(a: Sequence[int], b: Sequence[int]) -> bool:
    """Tell whether two fingerprints are of one article, whatever was put around it.

    A page that merely quotes the other, or shares a template with it, is not the same.
    """
    # Each sample is complete only up to its highest hash, so they are compared below the lower of the two.
    limit = min((sketch[-1] for sketch in (a, b) if len(sketch) == _SKETCH_SIZE), default=math.inf)
    smaller, larger = sorted(({value for value in sketch if value <= limit} for sketch in (a, b)), key=len)
    shared = len(smaller & larger)
    return shared > 0 and shared >= 0.8 * len(smaller) and shared >= 0.5 * len(larger)
