"""A false claim that looks like any other, with which to test a judge."""

import random
import re
from collections.abc import Callable

from citewell_worker.research.grounding.comparison import Comparison
from citewell_worker.research.grounding.reading import Sentence, read
from citewell_worker.text.terms import language_of, to_script

# Ways to deny a sentence, the most natural first. The last of each fits any sentence.
_DENIALS: dict[str, list[tuple[str, str | Callable[[re.Match[str]], str]]]] = {
    "en": [
        (r"\b(is|are|was|were|will|must|should)(?= [a-z])", r"\1 not"),
        (r"\b(has|have) been\b", r"\1 never been"),
        (r"(?<=[a-z] )(?<!be )(?<!been )([a-z]{3,}ed)(?= (?:the|an?|in|his|her|its|their)\b)", r"never \1"),
        (
            r"^(?:(?:The|An?|It|This|In|He|She|They)\b|(?=[A-Z]))",
            lambda m: f"It is untrue that {m[0].lower()}",
        ),
    ],
    "zh": [
        (r"(?<![但于於就还還或总總只可要若凡正而也都])(是|可以|需要|属于|屬於|位于|位於)", r"不\1"),
        (r"曾[经經]|已[经經]", "从未"),
        (r"(?<=[）》])[为為]", "不是"),
        (r"^(.*)。$", r"所谓\1，并不属实。"),
    ],
}
_UNSURE = re.compile(
    r"\b(?:if|some|whether|may|might|not|no|never)\b|如果|有些|是否|可能|[不没未无]", re.IGNORECASE
)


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
    ]
    chance.shuffle(usable)
    for sentence in usable:
        is_denial = any(token.negation for token in sentence.tokens)
        if not is_denial and (claim := _with_changed_figure(passage, sentence, chance)):
            return _tidy(claim)
    denials = _DENIALS.get(reading.language, [])
    for pattern, denial in denials:
        for sentence in usable:
            # "Some are open" and "some are not open" can both be true.
            if sentence.is_row or (_UNSURE.search(sentence.text) and pattern != denials[-1][0]):
                continue
            claim, changes = re.subn(pattern, denial, _tidy(passage[sentence.start : sentence.end]), count=1)
            if changes:
                return to_script(claim, language_of(passage))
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
