"""A false claim that looks like any other, with which to test a judge.

A careful judge must be sure to catch it, or it would lose our trust unfairly. So the change goes to the point
of a short sentence.
"""

import random
import re
from itertools import accumulate

from citewell_worker.research.grounding.comparison import Comparison
from citewell_worker.research.grounding.reading import Reading, Sentence, Token, read
from citewell_worker.text.terms import language_of, to_script

SHORT_WORDS, LONG_WORDS = 14, 28
"""Of the words that say something."""
_DENIALS = {
    "en": [
        (r"\b(is|are|was|were|will|must|should)(?= [a-z])", r"\1 not"),
        (r"\b(has|have) been\b", r"\1 never been"),
        (r"\bcan(?= [a-z])", "cannot"),
        (r"(?<=[a-z] )(?<!be )(?<!been )([a-z]{3,}ed)(?= (?:the|an?|in|his|her|its|their)\b)", r"never \1"),
    ],
    "zh": [
        (r"(?<![但于於就还還或总總只可要若凡正而也都])(是|可以|需要|属于|屬於|位于|位於)", r"不\1"),
        (r"曾[经經]|已[经經]", "从未"),
        (r"(?<=[）》])[为為]", "不是"),
    ],
}
_INVENTIONS = {
    "en": "After {count} hearings, a court ruled in {year} as follows: {words}",
    "zh": "经过{count}次听证，法院在{year}年作出如下裁定：{words}",
}
# "Some are open" and "some are not open" can both be true.
_UNSURE = re.compile(r"\b(?:if|when|some|whether|may|might)\b|如果|有些|是否|可能", re.IGNORECASE)
_REFERENCE = re.compile(
    r"(?:\b(?:section|chapter|table|fig(?:ure)?|page|appendix|note|step|example|ref|see)"
    r"s?\.?|[§第图表见]) ?$",
    re.IGNORECASE,
)


def plant(passage: str, seed: int | str) -> str | None:
    """One of the passage's sentences with a figure changed or, lacking figures, denied.

    Where no sentence lends itself to that, one of them is credited to an invented ruling.
    """
    chance = random.Random(seed)
    reading = read(passage)
    usable = [
        sentence
        for sentence in reading.sentences
        if not sentence.is_header
        and not sentence.text.endswith(("?", ":"))
        and 3 <= _words(sentence) <= LONG_WORDS
        and not any(token.negation for token in sentence.tokens)
    ]
    chance.shuffle(usable)
    usable.sort(key=lambda sentence: _words(sentence) > SHORT_WORDS)
    for sentence in usable:
        if claim := _with_changed_figure(passage, sentence, chance):
            return _tidy(claim)
    for sentence in usable:
        if sentence.is_row or _UNSURE.search(sentence.text):
            continue
        for pattern, denial in _DENIALS.get(reading.language, []):
            claim, changes = re.subn(pattern, denial, _tidy(passage[sentence.start : sentence.end]), count=1)
            if changes:
                return to_script(claim, language_of(passage))
    return _invented(reading, chance)


def _invented(reading: Reading, chance: random.Random) -> str | None:
    """The passage's own words stay, or a judge that only matches words would pass the test."""
    said = [sentence for sentence in reading.sentences if _words(sentence) >= 2]
    chance.shuffle(said)
    said.sort(key=lambda sentence: (sentence.is_header, _words(sentence) > SHORT_WORDS))
    invention = _INVENTIONS.get(reading.language, _INVENTIONS["en"])
    for sentence in said[:3]:
        ends = accumulate(token.weight for token in sentence.tokens)
        cut = next((t.start for t, n in zip(sentence.tokens, ends, strict=True) if n > LONG_WORDS), None)
        words = _tidy(reading.text[sentence.start : sentence.end][:cut])
        claim = invention.format(count=chance.randint(23, 97), year=chance.randint(1971, 2009), words=words)
        if Comparison(claim, [reading.text]).figure_problem():
            return to_script(claim, language_of(reading.text))
    return None


def _words(sentence: Sentence) -> float:
    return sum(token.weight for token in sentence.tokens)


def _is_a_point(token: Token, sentence: Sentence) -> bool:
    """Whether a token is a figure that the sentence states, as opposed to a name, reference or bound."""
    figure = token.figure
    if not figure or figure.kind not in ("number", "date") or figure.is_label or token.aside:
        return False
    # "More than 40" does not make "more than 30" false.
    return figure.bound in ("", "~") and not _REFERENCE.search(sentence.text[: token.start][-12:])


def _with_changed_figure(passage: str, sentence: Sentence, chance: random.Random) -> str | None:
    text = passage[sentence.start : sentence.end]
    tokens = [token for token in sentence.tokens if _is_a_point(token, sentence)]
    for token in chance.sample(tokens, len(tokens)):
        runs = list(re.compile(r"\d{1,12}").finditer(text, token.start, token.end))
        if (
            not runs
            or not token.figure
            or (re.match(r"\d+[.)、]\s", text[token.start :]) and not token.start)
        ):
            continue
        is_date = token.figure.kind == "date"
        digits = max(runs, key=lambda run: len(run[0])) if is_date else runs[0]
        value = int(digits[0])
        if token.figure.is_year or (is_date and value > 31):
            changed = value - chance.randint(4, 15)
        elif is_date or token.figure.may_be_day:
            continue
        else:
            changed = round(value * chance.uniform(0.3, 0.6)) if value > 9 else value + chance.randint(3, 6)
        claim = f"{text[: digits.start()]}{changed}{text[digits.end() :]}"
        if Comparison(claim, [passage]).figure_problem():
            return claim
    return None


def _tidy(claim: str) -> str:
    return " ".join(re.sub(r"\[\d+\]|\*\*|^[-*+•] ", "", claim).strip("| ").split())
