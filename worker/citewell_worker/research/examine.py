"""The first half of verification: what code can tell of a claim, before any model is asked."""

import re
from collections.abc import Sequence
from itertools import pairwise

from citewell_worker.research.grounding.check import Check, best_support, check, tighten
from citewell_worker.research.library import Item, Library
from citewell_worker.research.state import Draft, Span, State
from citewell_worker.text.terms import terms, to_script

MOST_CITED = 8
_LEAST_TERMS = 4
_SAME_ORDER = 0.85


class Examiner:
    """`pool` holds the passages that a badly cited claim may be given instead."""

    def __init__(self, state: State, library: Library, pool: Sequence[Item], title: str = "") -> None:
        self.language, self.library, self.pool = state.language, library, pool
        self.context = f"{state.topic}\n{title}"

    def examine(self, draft: Draft) -> Draft:
        """Fails the claim, keeps it as verbatim, or leaves it for the judge."""
        if draft.kind == "code":
            return self._code(draft)
        self._keep_script(draft)
        cited = self.library.resolve(draft.cites)[:MOST_CITED]
        # A few words can be found in almost any passage, so finding them there would prove nothing.
        if not cited and not draft.cells and len(set(terms(draft.text))) < _LEAST_TERMS:
            return failed(draft, "It cites no passage, and says too little to find one by.")
        result = self._check(draft, cited) if cited else None
        if not result or result.problem or (result.strict is False and not draft.inference):
            cited, result = self._recite(draft, cited, result)
        if not result:
            return failed(draft, "No passage supports it.")
        if result.problem:
            return failed(draft, result.problem)
        draft.inference &= not result.verbatim
        draft.cites = [self.narrow(draft.text, item) for item in cited]
        draft.verbatim, draft.strict, draft.doubts = (
            result.verbatim,
            result.strict,
            list(result.doubts),
        )
        draft.verdict = "kept" if result.verbatim else "unjudged"
        return draft

    def follows_word_order(self, draft: Draft) -> bool:
        """A writer too weak to cite makes false statements from a passage's own words, put in a new order."""
        pairs = set(pairwise(terms(draft.text)))
        cited = set(pairwise(terms(" ".join(map(self.library.text, draft.cites)))))
        return len(pairs & cited) >= _SAME_ORDER * len(pairs)

    def narrow(self, text: str, item: Item) -> Span:
        start, end = tighten(text, item.text)
        return Span(item.span.page_id, item.span.start + start, item.span.start + end)

    def nearest(self, text: str) -> list[Item]:
        return [self.pool[place] for place in best_support(text, self._evidence(self.pool))]

    def _evidence(self, items: Sequence[Item]) -> list[str]:
        return [self.library.evidence(item) for item in items]

    def _check(self, draft: Draft, items: Sequence[Item]) -> Check:
        return check(draft.text, self._evidence(items), context=self.context, header=" | ".join(draft.header))

    def _recite(
        self, draft: Draft, cited: list[Item], result: Check | None
    ) -> tuple[list[Item], Check | None]:
        """Better passages for a claim whose own are missing, lack something, or are the wrong ones."""
        nearest = self.nearest(draft.text)
        if not nearest:
            return cited, result
        if result and not result.problem:
            other = None if nearest[0] in cited else self._check(draft, nearest[:1])
            return (nearest[:1], other) if other and other.strict else (cited, result)
        tries = [nearest[:1], nearest, list(dict.fromkeys([*cited, *nearest]))]
        checked = [(items, self._check(draft, items)) for items in tries]
        strict = [pair for pair in checked if pair[1].strict]
        sound = [pair for pair in reversed(checked) if not pair[1].problem]
        return next(iter([*strict, *sound]), (cited, result or checked[-1][1]))

    def _keep_script(self, draft: Draft) -> None:
        """Models drift into the script of their sources. Quotations and code stay as written."""

        def convert(text: str) -> str:
            parts = re.split(r"(`[^`]*`|“[^”]*”|「[^」]*」|\"[^\"]*\")", text)
            parts[::2] = [to_script(part, self.language) for part in parts[::2]]
            return "".join(parts)

        if self.language.startswith("zh"):
            draft.text, draft.header = convert(draft.text), [*map(convert, draft.header)]
            draft.cells = draft.cells and [*map(convert, draft.cells)]

    def _code(self, draft: Draft) -> Draft:
        pattern = re.compile(r"\s+".join(map(re.escape, draft.text.split())))
        for page_id in dict.fromkeys(item.span.page_id for item in self.pool):
            if found := pattern.search(self.library.books[page_id].page.text):
                draft.cites, draft.verbatim, draft.verdict = [Span(page_id, *found.span())], True, "kept"
                return draft
        return failed(draft, "The code is not in the sources as written.")


def failed(draft: Draft, reason: str) -> Draft:
    draft.verdict, draft.reason = "failed", f"{reason[0].upper()}{reason[1:].rstrip('.')}."
    return draft
