"""Putting passages in order."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from operator import mul

from citewell_worker.research.library import Item
from citewell_worker.text.ranking import Index
from citewell_worker.text.terms import terms

_PHRASE_BONUS = 0.5
"""For a passage that has all of a query's neighbouring words side by side."""
_NEIGHBOUR_SHARE = 0.25
"""An answer often runs on into the next passage, which names its subject only as "it"."""
_PROMISE_BONUS = 0.5
"""Among pages found for one subject, its words are common and count for little. The search knew better."""
_RERANKED = 60


class Ranker:
    """`promise` says, from 0 to 1, how well a passage's page did in the search."""

    def __init__(self, items: Sequence[Item], promise: Callable[[Item], float] = lambda item: 0) -> None:
        self._weights = [1 + _PROMISE_BONUS * promise(item) for item in items]
        self._items, self._index = items, Index([item.terms for item in items])

    def rank(self, queries: Sequence[str], floor: float = 0) -> list[Item]:
        """Those that match, each query taking its turn. `floor` is a share of that query's best score."""
        rankings = []
        for query in queries:
            scores = self._scores(terms(query))
            least = floor * max(scores, default=0)
            places = [place for place, score in enumerate(scores) if score > least]
            places.sort(key=scores.__getitem__, reverse=True)
            rankings.append([self._items[place] for place in places])
        return in_turn(rankings)

    def _scores(self, words: list[str]) -> list[float]:
        items, own = self._items, list(map(mul, self._index.scores(words), self._weights))
        best = heapq.nlargest(_RERANKED, range(len(own)), key=own.__getitem__)
        if pairs := set(pairwise(words)):
            for place in best:
                own[place] *= 1 + _PHRASE_BONUS * len(pairs.intersection(pairwise(items[place].terms))) / len(
                    pairs
                )
        scores = own.copy()
        for place in best:
            for beside in (place - 1, place + 1):
                if 0 <= beside < len(items) and _adjoin(items[place], items[beside]):
                    scores[beside] = max(scores[beside], own[beside] + _NEIGHBOUR_SHARE * own[place])
        return scores


def _adjoin(one: Item, other: Item) -> bool:
    gap = max(one.span.start, other.span.start) - min(one.span.end, other.span.end)
    return one.span.page_id == other.span.page_id and one.heading == other.heading and gap < 10


def rank(items: Sequence[Item], queries: Sequence[str], floor: float = 0) -> list[Item]:
    return Ranker(items).rank(queries, floor)


def in_turn(lists: Iterable[Sequence[Item]]) -> list[Item]:
    placed = ((place, item) for items in lists for place, item in enumerate(items))
    return list(dict.fromkeys(item for _, item in sorted(placed, key=lambda pair: pair[0])))


def in_reading_order(items: Sequence[Item]) -> list[Item]:
    """Pages in the order first met, and each page's passages as they stand."""
    order = {id: place for place, id in enumerate(dict.fromkeys(item.span.page_id for item in items))}
    return sorted(items, key=lambda item: (order[item.span.page_id], item.span.start))
