"""A claim or a passage as sentences of tokens, which is what the checks compare."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from citewell_worker.research.grounding import words
from citewell_worker.research.grounding.amounts import named_scales
from citewell_worker.research.grounding.figures import Figure, figures
from citewell_worker.text.passages import sentences
from citewell_worker.text.terms import HAN, UNSPACED, fold, language_of

EDGE = "^"
CHARACTER_WEIGHT = 0.55
"""A Chinese character, against a word."""
_MAX_HEADER_LINES = 5
_HAN = re.compile(f"[{HAN}]")
_LETTER = rf"[^\W\d_{UNSPACED}]"
_TOKEN = re.compile(
    rf"(?P<run>[{UNSPACED}]+)|(?P<word>(?:[A-Z]\.){{2,}}|{_LETTER}+(?:(?<=n)'t|\+\+|#)?)"
    r"|[,;:|()、]|\[[\d, –-]+\]"
)
_NOT_NEGATION = re.compile(words.NOT_NEGATIONS, re.IGNORECASE)
_AFTER_NAME = re.compile(r"[A-Z][a-z]+ $")
_NAME_TAGS = ("nr", "ns", "nt", "nz")
_ORDINARY_ENDING = re.compile(
    r"...(?:ly|ing|ed|[st]ions?|ments?|ness|it(?:y|ies)|ists|[eo]rs|ive|ous|able|ful)$"
)


class _Plain(dict[int, str]):
    """Plain widths, quotation marks and Simplified Chinese, character for character so that spans hold."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        plain = fold(character) if _HAN.match(character) else unicodedata.normalize("NFKC", character)
        self[code] = plain if len(plain) == 1 else character
        return self[code]


_PLAIN = _Plain({ord("’"): "'", ord("‘"): "'", ord("‑"): "-", ord("‐"): "-", ord("\n"): " ", ord("*"): " "})


def plain(text: str) -> str:
    return text.translate(_PLAIN)


@dataclass(slots=True, eq=False)
class Token:
    key: str
    start: int
    end: int
    weight: float = 0
    """How much it says: 0 for punctuation and words of grammar."""
    figure: Figure | None = None
    name: bool = False
    sure: bool = False
    """A name by its spelling, not just by a guess, as at the start of a sentence."""
    noun: bool = False
    """Known for Chinese only."""
    negation: bool = False
    aside: bool = False
    """In brackets, which a claim often leaves out."""
    word: str = ""
    """As written. For a Chinese character, the word that it is part of."""
    place: float = 0
    """Its distance from the sentence's start, in words that say something, with punctuation as a gap."""


@dataclass(eq=False)
class Sentence:
    start: int
    end: int
    text: str
    """In plain form."""
    is_header: bool = False
    is_claim: bool = False
    """A claim's tokens are its own to change."""
    columns: "Sentence | None" = None
    """For a table's row, the header row."""

    @property
    def is_row(self) -> bool:
        return self.text.startswith("|") or (" | " in self.text and not self.is_header)

    @cached_property
    def tokens(self) -> list[Token]:
        """With an edge at each end."""
        return _tokens(self.text) if self.is_claim else _shared_tokens(self.text)

    @cached_property
    def places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for index, token in enumerate(self.tokens):
            places[token.key].append(index)
        return dict(places)

    @cached_property
    def names(self) -> list[tuple[int, int]]:
        """Runs of name tokens."""
        flags = "".join("n" if token.name else " " for token in self.tokens)
        return [run.span() for run in re.finditer("n+", flags)]

    @cached_property
    def cells(self) -> list[list[Token]]:
        cells: list[list[Token]] = [[]]
        for token in self.tokens[1:-1]:
            if token.key == "|":
                cells.append([])
            else:
                cells[-1].append(token)
        return cells[self.text.startswith("|") : len(cells) - self.text.endswith("|")]

    def rekey(self, index: int, key: str) -> None:
        self.tokens[index].key = key
        self.__dict__.pop("places", None)

    def written(self, first: int, last: int) -> str:
        return self.text[self.tokens[first].start : self.tokens[last - 1].end]


@dataclass(eq=False)
class Reading:
    text: str
    sentences: list[Sentence] = field(default_factory=list)

    @cached_property
    def language(self) -> str:
        body = " ".join(sentence.text for sentence in self.sentences if not sentence.is_header)
        language = language_of(body).partition("-")[0]
        # A few Chinese words among names and figures make a Chinese row.
        return (
            "zh"
            if language == "en" and len(_HAN.findall(body)) > len(re.findall(r"\b[a-z]+", body)) * 2
            else language
        )

    @cached_property
    def keys(self) -> set[str]:
        return {key for sentence in self.sentences for key in sentence.places}

    @cached_property
    def plain(self) -> str:
        return plain(self.text)

    @cached_property
    def scales(self) -> set[float]:
        return named_scales(self.plain)

    @cached_property
    def spelling(self) -> str:
        return spelling(self.text)


def spelling(text: str) -> str:
    """The words and figures alone, each between spaces."""
    pattern = rf"[{UNSPACED}]|\d+(?:[.,]\d+)*|{_LETTER}+|[%$€£¥<>]"
    return f" {' '.join(re.findall(pattern, _unaccented(fold(text))))} "


@lru_cache(maxsize=256)
def read(text: str) -> Reading:
    """Reads a passage. Its first lines may be a title, a date, a heading and a table's header."""
    reading = Reading(text)
    at = 0
    while len(reading.sentences) < _MAX_HEADER_LINES and (line := _HEADER.match(text, at)):
        reading.sentences.append(Sentence(at, line.end(1), plain(line[1]), is_header=True))
        at = line.end()
    columns = None
    for start, end in _spans(text, at):
        sentence = Sentence(start, end, plain(text[start:end]))
        if not sentence.is_row:
            columns = None
        elif re.fullmatch(r"[-|: ]+", sentence.text):
            if reading.sentences:
                columns = reading.sentences[-1]
                columns.is_header, columns.columns = True, None
            continue
        elif columns:
            sentence.columns = columns
        elif not re.search(
            r"\| ?[$€£¥]?\d[\d.,%]* ?(?:\||$)", re.sub(r"\b(?:19|20)\d\d\b", "year", sentence.text)
        ):
            columns = sentence
        reading.sentences.append(sentence)
    return reading


# A page's label, or a short line that ends no sentence, is no row or list item, and is not wrapped.
_HEADER = re.compile(
    r"(\A[^|\n][^\n]{0,600}\)(?=\n)"
    r"|(?![-*+•|]|\d+[.)] )(?![^\n]* \| [^\n]* \| )[^\n]{1,400}(?<![.。!！;；,，|])(?=\n+[^a-z\n]))\n+"
)


def _spans(text: str, at: int) -> list[tuple[int, int]]:
    """Sentences, but a table's row is one whatever it holds."""
    spans = []
    for row in [*re.compile(r"^(?:\|.*|.* \| .*)$", re.MULTILINE).finditer(text, at), None]:
        end = row.start() if row else len(text)
        spans += [(at + first, at + last) for first, last in sentences(text[at:end])]
        if row:
            spans.append((row.start(), row.start() + len(row[0].rstrip())))
            at = row.end()
    return spans


def read_claim(claim: str) -> Sentence:
    return Sentence(0, len(claim), plain(claim).strip(), is_claim=True)


def _tokens(text: str) -> list[Token]:
    tokens = [Token(EDGE, 0, 0)]
    harmless = {at for found in _NOT_NEGATION.finditer(text) for at in range(*found.span())}
    at = 0
    for figure in [*figures(text), None]:
        for found in _TOKEN.finditer(text, at, figure.start if figure else len(text)):
            if found["run"]:
                tokens += _characters(found)
            elif found["word"]:
                tokens.append(_word(found, text))
            elif len(found[0]) == 1:
                tokens.append(Token(found[0], *found.span()))
        if figure:
            weight = 0 if figure.loose and figure.value == 1 else 1
            word = text[figure.start : figure.end]
            tokens.append(Token(figure.key, figure.start, figure.end, weight, figure, word=word))
            at = figure.end
    tokens.append(Token(EDGE, len(text), len(text)))
    place = 0.0
    asides = [found.span() for found in re.finditer(r"\([^()]*\)", text)]
    for token in tokens:
        token.aside = token.key != EDGE and any(start <= token.start < end for start, end in asides)
        token.negation &= token.start not in harmless
        place += (token.weight or {",": 1, ";": 3, "、": 1}.get(token.key, 0.25)) * (
            0.5 if token.aside else 1
        )
        token.place = place
    return tokens


# A passage is read both with its headers and without.
_shared_tokens = lru_cache(maxsize=1024)(_tokens)


def _word(found: re.Match[str], text: str) -> Token:
    word = found[0].replace(".", "")
    lower, key = _keys(word)
    token = Token(key, *found.span(), word=word)
    if lower in words.NEGATIONS or lower.endswith("n't"):
        token.key, token.negation = "not", True
        return token
    abbreviation = len(word) > 1 and not word[1:].islower()
    token.weight = 1 if lower not in words.FILLERS or (abbreviation and lower != "a") else 0
    # "United States" and "Atlantic Records" end in words that say nothing elsewhere.
    if (
        not token.weight
        and word.istitle()
        and len(word) > 4
        and _AFTER_NAME.search(text[max(0, found.start() - 20) : found.start()])
    ):
        token.weight = 1
    if len(word) == 1 and word.isupper() and text[found.end() : found.end() + 1].isdigit():
        token.weight = 1
    if token.weight and not word.islower() and word != word.lower():
        before = text[max(0, found.start() - 4) : found.start()].rstrip(" \"'“([_#>")
        opens = not before or before[-1] in ".!?:|•" or (before == "-")
        ordinary = key in words.ORDINARY or bool(_ORDINARY_ENDING.search(word))
        opens |= ordinary and text[: found.start()].endswith("(")
        token.sure = abbreviation or not opens
        token.name = token.sure or not ordinary
    return token


@lru_cache(maxsize=20_000)
def _keys(word: str) -> tuple[str, str]:
    lower = _unaccented(fold(word))
    if lower in words.FILLERS:
        return lower, lower
    # British and American spellings.
    spelled = re.sub(r"(?<=...)is(?=e|ation|ing)", "iz", lower)
    spelled = re.sub(r"(?<=...)our(?=s?$)", "or", spelled)
    return lower, words.key_of(lower if words.stem(lower) in words.SAME else spelled)


def _unaccented(text: str) -> str:
    return (
        text
        if text.isascii()
        else unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text)))
    )


def _characters(found: re.Match[str]) -> list[Token]:
    """Characters are compared one by one, as no two texts need be cut into the same words."""
    import rjieba

    tokens = []
    at = found.start()
    for word, tag in rjieba.tag(found[0]):
        is_filler = word in words.FILLERS
        name = not is_filler and word not in words.SAME and tag.startswith(_NAME_TAGS)
        # The tagger's dictionary has many ordinary words down as people or brands.
        sure = name and (tag in ("ns", "nt", "nrt") or bool(words.NAME_LIKE.search(word)))
        noun = tag[0] in "ntjs"
        for character in word:
            negation = character in words.NEGATIONS and not name
            weight = 0 if is_filler or negation else CHARACTER_WEIGHT
            key = "not" if negation else character
            tokens.append(
                Token(key, at, at + 1, weight, name=name, sure=sure, noun=noun, negation=negation, word=word)
            )
            at += 1
    return tokens
