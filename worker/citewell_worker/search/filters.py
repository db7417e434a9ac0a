"""Applies a query's operators to hits, since no provider has them all and some apply them loosely."""

import re
from collections.abc import Sequence

from citewell_worker.search.hits import Hit
from citewell_worker.search.provider import Provider
from citewell_worker.search.query import Query
from citewell_worker.search.urls import allowed
from citewell_worker.text.terms import fold

_SCRIPTS = {
    "ja": "\u3040-\u30ff",
    "ko": "\uac00-\ud7af",
    "zh": "\u4e00-\u9fff",
    "ru uk bg sr be mk kk": "\u0400-\u04ff",
    "ar fa ur": "\u0600-\u06ff",
    "he": "\u0590-\u05ff",
    "el": "\u0370-\u03ff",
    "th": "\u0e00-\u0e7f",
    "hi mr ne": "\u0900-\u097f",
}
_COMMON_WORDS = {
    "en": "the and of with that this from are which",
    "de": "der und das ist nicht mit für von eine",
    "fr": "les des est une dans pour avec sur du",
    "es": "el los las del una por con para y",
    "pt": "os não uma são com para em ao da",
    "it": "il della che di per sono gli nel è",
    "nl": "het een van voor niet zijn met ook wordt",
    "vi": "của và là các được trong những có không",
}


def keep(hits: Sequence[Hit], query: Query, provider: Provider, blocklist: Sequence[str]) -> list[Hit]:
    """A hit with no date, or whose language cannot be told, is kept."""
    excluded = [*query.not_sites, *blocklist]
    kept = [
        hit
        for hit in hits
        if (hit.private or allowed(hit.url, query.sites, excluded))
        and not (hit.published_at and query.after and hit.published_at < query.after)
        and not (hit.published_at and query.before and hit.published_at > query.before)
        and (not query.languages or _may_be_in(f"{hit.title} {hit.snippet}", query.languages))
        and not any(_holds(hit, text) for text in query.without)
    ]
    if provider.phrases == "exact" or not query.phrases:
        return kept
    shown = [hit for hit in kept if all(_holds(hit, phrase) for phrase in query.phrases)]
    # A snippet is only part of its page, so a provider that was given the phrase may still be right.
    return shown or (kept if provider.phrases == "passed" else [])


def _words(text: str) -> str:
    """Folded, with a space around each word and each character of a script that has no spaces."""
    return " ".join(["", *re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+[+#]*", fold(text)), ""])


def _holds(hit: Hit, text: str) -> bool:
    return any(_words(text) in _words(field) for field in (hit.title, hit.snippet, hit.text or ""))


def _may_be_in(text: str, languages: Sequence[str]) -> bool:
    wanted = {code.partition("-")[0] for code in languages}
    letters = sum(character.isalpha() for character in text)
    for codes, script in _SCRIPTS.items():
        if len(re.findall(f"[{script}]", text)) > letters * 0.15:
            # A Japanese title can be all Chinese characters.
            return bool(wanted & {*codes.split(), *(["ja"] if codes == "zh" and letters < 20 else [])})
    wanted -= {code for codes in _SCRIPTS for code in codes.split()}
    if not wanted or not wanted <= _COMMON_WORDS.keys():
        return bool(wanted)
    words = re.findall(r"\w+", text.lower())
    counts = {code: sum(word in common.split() for word in words) for code, common in _COMMON_WORDS.items()}
    return max(counts.values()) < max(counts[code] for code in wanted) + 2
