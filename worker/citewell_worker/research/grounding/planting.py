"""A false claim that looks like any other, with which to test a judge."""

import random
import re

from citewell_worker.research.grounding.comparison import Comparison
from citewell_worker.research.grounding.reading import Sentence, read

# What to find, and what denies it. The match must be the sentence's own verb, so its first is taken.
_DENIALS = {
    "en": (re.compile(r"\b(is|are|was|were|will|must|should|can|has been|have been)\b(?= [a-z])"), r"\1 not"),
    "zh": (
        re.compile(r"(?<![但于於就还還或总總只可要若凡正而也都])(是|可以|需要|属于|屬於|位于|位於)"),
        r"并不\1",
    ),
}


def plant(passage: str, seed: int | str) -> str | None:
    """One of the passage's sentences with a figure changed or, lacking figures, denied."""
    chance = random.Random(seed)
    reading = read(passage)
    usable = [
        sentence
        for sentence in reading.sentences
        if not sentence.is_header
        and sentence.text[-1:] != "?"
        and 3 <= sum(token.weight for token in sentence.tokens) <= 45
        and not any(token.negation for token in sentence.tokens)
    ]
    chance.shuffle(usable)
    for sentence in usable:
        if claim := _with_changed_figure(passage, sentence, chance):
            return _tidy(claim)
    if reading.language in _DENIALS:
        verb, denial = _DENIALS[reading.language]
        for sentence in usable:
            text = passage[sentence.start : sentence.end]
            if not re.search(r"\b(?:[Ii]f|[Ss]ome|whether|may)\b|如果|有些|是否", text) and verb.search(text):
                claim = (
                    verb.sub(denial, text, count=1)
                    .replace(" been not", " not been")
                    .replace("can not", "cannot")
                )
                return _tidy(
                    claim.replace("并不", "並不") if sentence.text.count("为") > text.count("为") else claim
                )
    return None


def _with_changed_figure(passage: str, sentence: Sentence, chance: random.Random) -> str | None:
    text = passage[sentence.start : sentence.end]
    # "More than 40" does not make "more than 30" false.
    tokens = [
        t for t in sentence.tokens if t.figure and t.figure.bound in ("", "~") and not t.figure.is_label
    ]
    for token in chance.sample(tokens, len(tokens)):
        runs = list(re.compile(r"\d+").finditer(text, token.start, token.end))
        if not runs or not token.start or not token.figure or token.figure.kind in ("time", "period"):
            continue
        digits = max(runs, key=lambda run: len(run[0])) if token.figure.kind == "date" else runs[0]
        value = int(digits[0])
        if token.figure.is_year or (token.figure.kind == "date" and value > 31):
            changed = value - chance.randint(4, 15)
        elif token.figure.kind == "date" or re.match("st|nd|rd|th", text[digits.end() :]):
            continue
        else:
            changed = round(value * chance.uniform(0.3, 0.6)) if value > 9 else value + chance.randint(3, 6)
        claim = f"{text[: digits.start()]}{changed}{text[digits.end() :]}"
        if Comparison(claim, [passage]).figure_problem():
            return claim
    return None


def _tidy(claim: str) -> str:
    return " ".join(re.sub(r"\[\d+\]|\*\*|^[-*+•] ", "", claim).strip("| ").split())
