"""The little that the stand-ins know of language: counting, matching and rewording."""

import math
import re

import Stemmer

HAN = re.compile(r"[\u3400-\u9fff]+")
WORD = re.compile(r"[^\W_\u3400-\u9fff]+")
SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^a-z\s])|(?<=[。！？])(?![”」』])|\n+")
STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about an and are as at be been but by can did do does for from had has have he her his how in
        into is it its many much not of on or s she than that the their there they this to was were what
        when where which who whom whose why will with would""",
    )
)
SYNONYMS = {
    "about": "around",
    "also": "likewise",
    "because": "since",
    "began": "started",
    "built": "constructed",
    "but": "yet",
    "largest": "biggest",
    "often": "frequently",
    "only": "just",
    "shows": "indicates",
    "因为": "由于",
    "因為": "由於",
    "但是": "不过",
    "位于": "地处",
    "位於": "地處",
    "目前": "现在",
    "以及": "和",
}
# "About" means "around" only before a figure.
REPLACEABLE = re.compile(
    "|".join(
        r"\babout(?= \d)" if word == "about" else rf"\b{word}\b(?! of)" if word.isascii() else word
        for word in SYNONYMS
    )
)


def _han_count(text: str) -> int:
    return 0 if text.isascii() else sum(map(len, HAN.findall(text)))


def is_chinese(text: str) -> bool:
    return _han_count(text) * 5 > len(text)


def count_tokens(text: str) -> int:
    """A token is one Chinese character or four others."""
    han = _han_count(text)
    return han + math.ceil((len(text) - han) / 4)


def first_tokens(text: str, limit: int) -> str:
    """The longest start of the text that is at most `limit` tokens."""
    quarters = 0
    for index, character in enumerate(text):
        quarters += 4 if "\u3400" <= character <= "\u9fff" else 1
        if quarters > limit * 4:
            return text[:index]
    return text


def terms(text: str) -> list[str]:
    """Stems without stop words, then pairs of Chinese characters. Repeats are kept."""
    words = [word for word in WORD.findall(text.lower()) if word not in STOP_WORDS]
    pairs = [run[i : i + 2] for run in HAN.findall(text) for i in range(max(1, len(run) - 1))]
    # A stemmer is cheap to make and may not be shared between threads.
    return [*Stemmer.Stemmer("english", 0).stemWords(words), *pairs]


def overlap(a: str, b: str) -> float:
    """The share of a's distinct terms that occur in b, from 0 to 1."""
    wanted = set(terms(a))
    return len(wanted.intersection(terms(b))) / len(wanted) if wanted else 0.0


def sentences(text: str) -> list[str]:
    return [sentence for part in SENTENCE_END.split(text) if (sentence := part.strip())]


def reword(sentence: str) -> str:
    """The same statement, with its names and numbers, but never verbatim."""
    changed = REPLACEABLE.sub(lambda match: SYNONYMS[match[0]], sentence)
    if changed != sentence:
        return changed
    if is_chinese(sentence):
        return f"据悉，{sentence}"
    first, space, rest = sentence.partition(" ")
    return f"Reportedly, {first.lower() if first.lower() in STOP_WORDS else first}{space}{rest}"
