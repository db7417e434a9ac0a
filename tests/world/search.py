"""BM25 over the corpus, in SearXNG's form."""

import re
from typing import Any

import bm25s
import numpy as np

from tests.world.corpus import Document
from tests.world.words import terms

SECONDS = 0.8
HITS = 10
SNIPPET_CHARACTERS = 200
SITE = re.compile(r"(?<!\S)(-?)site:(\S+)")


class Index:
    def __init__(self, documents: dict[str, Document]) -> None:
        self.entries = [(url, document) for url, document in documents.items() if document.listed]
        self.bm25 = bm25s.BM25()
        if self.entries:
            self.bm25.index([terms(f"{d.title} {d.text}") for _, d in self.entries], show_progress=False)

    def search(self, query: str, page: int = 1) -> dict[str, Any]:
        wanted = terms(SITE.sub("", query))
        sites = [site for minus, site in SITE.findall(query) if not minus]
        barred = [site for minus, site in SITE.findall(query) if minus]
        scores = self.bm25.get_scores(wanted) if wanted and self.entries else np.zeros(0)
        hits: list[dict[str, Any]] = []
        for position in np.argsort(-scores, kind="stable"):
            if scores[position] <= 0 or len(hits) == page * HITS:
                break
            url, document = self.entries[position]
            if any(site in url for site in barred) or (sites and not any(site in url for site in sites)):
                continue
            hits.append(
                {
                    "url": url,
                    "title": document.title,
                    "content": " ".join(document.text[:SNIPPET_CHARACTERS].split()),
                    "publishedDate": document.published and f"{document.published}T00:00:00",
                    "engines": ["world"],
                    "score": 1 / (len(hits) + 1),
                }
            )
        empty = ("answers", "corrections", "infoboxes", "suggestions", "unresponsive_engines")
        return {"query": query, "results": hits[(page - 1) * HITS :]} | {name: [] for name in empty}
