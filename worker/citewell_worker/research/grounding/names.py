"""Whether the evidence has a claim's names."""

import re
from collections.abc import Sequence

from citewell_worker.research.grounding import words
from citewell_worker.research.grounding.numerals import CURRENCIES, UNITS
from citewell_worker.research.grounding.reading import Reading, Sentence, Token, spelling

_PEOPLE_ENDING = re.compile("(?:ese|ians?|ans?|ns?|ish|ic|is?)$")
_SITE = re.compile(r"\(([a-z\d.-]+)\.[a-z]{2,}[,)]")
_IDENTIFIER = re.compile(r"(?<![A-Za-z\d])[A-Z][A-Za-z]*-?\d[A-Za-z\d]*")


def missing(claim: Sentence, first: int, last: int, readings: Sequence[Reading]) -> list[Token]:
    """The tokens of a name that no reading has, in any form."""
    run = claim.tokens[first:last]
    if not run[0].word.isascii() and run[0].weight < 1:
        # The tagger may take a word of grammar next to a name for part of it.
        return [
            t for t in run if not any(t.word.strip("于在的是与和由为将也曾") in r.plain for r in readings)
        ]
    absent = [token for token in run if not any(token.key in reading.keys for reading in readings)]
    if not absent:
        return []
    initials = "".join(token.word[0] for token in run).lower()
    joined = "".join(token.word for token in run).lower()
    for reading in readings:
        if len(run) > 1 and (f" {initials} " in reading.spelling or f" {joined} " in reading.spelling):
            return []
    return [token for token in absent if not any(_has_variant(reading, token) for reading in readings)]


def _has_variant(reading: Reading, token: Token) -> bool:
    word = token.word.lower()
    text = reading.spelling
    # A unit is part of the figure that it follows, in any spelling.
    if unit := UNITS.get(token.word):
        tokens = (other for sentence in reading.sentences for other in sentence.tokens)
        if any(other.figure and (other.figure.unit, other.figure.size) == unit for other in tokens):
            return True
    # A source named from its address: "The Verge" from theverge.com.
    if len(word) > 3 and any(word in site for site in _SITE.findall(reading.plain[:700])):
        return True
    if place := words.PLACES.get(word):
        others = [other for other, same in words.PLACES.items() if same == place]
        if any(
            f" {other} " in text and (other != "us" or re.search(r"U\.?S", reading.plain)) for other in others
        ):
            return True
    if len(letters := token.word.removesuffix("s")) > 1 and letters.isupper():
        spelled_out = r"\w* (?:(?:of|and|for|the|on|s) )*".join(map(re.escape, letters.lower()))
        # Two initials are met by chance, so they must be a name's or a well-known abbreviation's.
        if re.search(f" {spelled_out}", text) and (
            len(letters) > 2 or re.search(rf"{letters[0]}\w+ (?:of )?{letters[1]}", reading.plain)
        ):
            return True
        return f" {letters.lower()} " in text or f" {letters.lower()}s " in text
    root = _PEOPLE_ENDING.sub("", word)
    if len(root) >= 4 and re.search(rf" {re.escape(root)}(?:a|ia|e|y|o|ese|ians?|ans?|ns?|ish|ic|i)? ", text):
        return True
    # "Postgres" for "PostgreSQL", and "Chat GPT" for "ChatGPT".
    return len(word) >= 6 and (
        f" {word}" in text or bool(re.search(f" {' ?'.join(map(re.escape, word))} ", text))
    )


def is_everyday(token: Token) -> bool:
    return token.word.lower().removesuffix("s") in words.GENERIC or token.word.lower() in words.GENERIC


def is_measure(token: Token) -> bool:
    """A unit such as kWh, whose capital makes it look like a name."""
    return token.word in UNITS and UNITS[token.word][0] not in CURRENCIES


def altered_identifier(claim: Sentence, readings: Sequence[Reading]) -> str | None:
    """A name such as H5N1 or A100, whose letters and digits are there only apart."""
    for identifier in _IDENTIFIER.findall(claim.text):
        if re.fullmatch(r"(?:Q|H|FY|USD|EUR|RMB|GBP|CNY|CO)\d+\w?|[A-Z][a-z]+-\d+", identifier):
            continue
        pattern = re.escape(spelling(identifier).rstrip()) + "[ .]"
        if not any(re.search(pattern, reading.spelling) for reading in readings):
            return str(identifier)
    return None
