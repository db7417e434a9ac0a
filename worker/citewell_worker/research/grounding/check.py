"""What code alone can say of a claim and the passages that it cites."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from citewell_worker.research.grounding import quotations, wording
from citewell_worker.research.grounding.comparison import Comparison
from citewell_worker.research.grounding.figures import figures
from citewell_worker.research.grounding.planting import plant
from citewell_worker.research.grounding.reading import Sentence, plain

__all__ = ["Check", "best_support", "check", "plant", "tighten"]

MAX_CLAIM_CHARACTERS = 2000
MAX_CLAIM_FIGURES = 40
_LIKELIEST = 6
_DECORATION = re.compile(r"""^\s*(?:[-+•>]|\d{1,3}[.)]) |\[\d+\]|[\s`"'“”「」]""")


@dataclass(frozen=True)
class Check:
    problem: str | None
    """Why the claim is rejected, whatever any judge says."""
    doubts: list[str]
    """What the judge should look at: names that the evidence lacks, which may be translations, figures that
    may be the writer's arithmetic, and figures or names that the evidence says of something else."""
    verbatim: bool
    """It is a whole sentence or row of the evidence, and needs no judge."""
    cross_language: bool
    strict: bool | None
    """The verdict where no judge is trusted. None where wording cannot be compared, as across languages."""


def check(claim: str, evidence: Sequence[str], *, context: str = "", header: str = "") -> Check:
    """`evidence` is the cited passages, each after its page's title, date, heading and table header on lines
    of their own. `context` is the user's question and the section's title. `header` is the column names
    of a claim that is a table row, joined by " | ".
    """
    if _is_too_long(claim):
        return Check("it is too long to be checked as one claim", [], False, False, False)
    compared = Comparison(claim, evidence, context, header)
    if not compared.sentences:
        return Check("it cites no text", [], False, False, False)
    if _is_verbatim(compared):
        return Check(None, [], True, False, True)
    translated = any(compared.foreign)
    problem, terms = quotations.altered(claim, compared.readings, compared.context, translated)
    problem = problem or compared.figure_problem() or compared.name_problem()
    strict: bool | None = not problem and compared.holds_strictly()
    doubted = [
        slot
        for slot in compared.absent_names
        if any(token.sure for token in slot.tokens)
        or compared.takes_a_names_place(slot)
        or (translated and not compared.claim.is_row)
    ]
    if not problem and not strict:
        doubted += compared.reckoned
        if not translated:
            doubted += compared.misplaced()
        elif not compared.reckoned:
            strict = None
    # Spans in the plain form are spans in the claim as written.
    shift = len(claim) - len(claim.lstrip(" \n\t*"))
    doubts = [claim[shift + slot.tokens[0].start : shift + slot.tokens[-1].end] for slot in doubted]
    return Check(problem, list(dict.fromkeys(doubts + terms)), False, translated, strict)


def _is_too_long(claim: str) -> bool:
    return len(claim) > MAX_CLAIM_CHARACTERS or len(figures(plain(claim))) > MAX_CLAIM_FIGURES


def _is_verbatim(compared: Comparison) -> bool:
    def bare(sentence: Sentence) -> str:
        return _DECORATION.sub("", sentence.text).strip("|").rstrip(".。").casefold()

    claim = bare(compared.claim)
    return bool(claim) and any(not s.is_header and bare(s) == claim for s in compared.sentences)


def best_support(claim: str, passages: Sequence[str], limit: int = 2) -> list[int]:
    """The places of the passages that carry most of a claim, best first. Each adds something to the last."""
    if _is_too_long(claim):
        return []
    compared = Comparison(claim, passages)
    left = [token for token in compared.claim.tokens if token.weight]
    whole = sum(token.weight for token in left)
    # Only the likeliest few are worth reading sentence by sentence.
    shared = [sum(token.weight for token in left if token.key in r.keys) for r in compared.readings]
    likeliest = sorted(range(len(passages)), key=lambda place: -shared[place])[:_LIKELIEST]
    carried = {place: wording.carriers(compared.claim, [compared.readings[place]]) for place in likeliest}

    def gain(place: int) -> float:
        reading = compared.readings[place]
        close = {key for sentence in carried.get(place, ()) for key in sentence.places}
        return sum(
            token.weight * (2 if token.figure or token.sure else 1) * (1 if token.key in close else 0.4)
            for token in left
            if token.key in reading.keys
        )

    chosen: list[int] = []
    while passages and len(chosen) < limit:
        best = max(range(len(passages)), key=gain)
        if gain(best) < max(1.5, 0.15 * whole):
            break
        chosen.append(best)
        left = [token for token in left if token.key not in compared.readings[best].keys]
    return chosen


def tighten(claim: str, passage: str) -> tuple[int, int]:
    """The span of the whole sentences or rows that carry a claim, or all of the passage where unsure."""
    if _is_too_long(claim):
        return 0, len(passage)
    compared = Comparison(claim, [passage])
    chosen = list(compared.carriers)
    if not chosen or (any(compared.foreign) and not _is_verbatim(compared)):
        return 0, len(passage)
    shared = [token for token in compared.claim.tokens if token.key in compared.readings[0].keys]
    # The span must show each figure and name that the passage is cited for.
    for token in shared:
        if token.weight and (token.figure or token.name) and not any(token.key in s.places for s in chosen):
            holders = [sentence for sentence in compared.sentences if token.key in sentence.places]
            chosen.append(min(holders, key=lambda sentence: abs(sentence.start - chosen[0].start)))
    shown = chosen + compared.headers
    carried = sum(token.weight for token in shared if any(token.key in s.places for s in shown))
    whole = sum(token.weight for token in compared.claim.tokens)
    if carried < 0.8 * sum(token.weight for token in shared) or carried < 0.35 * whole:
        return 0, len(passage)
    return min(sentence.start for sentence in chosen), max(sentence.end for sentence in chosen)
