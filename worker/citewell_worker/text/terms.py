"""Text as search terms, and what language and length it has."""

import operator
import re
import string
import threading
import unicodedata
from functools import cache, lru_cache
from typing import Any

import Stemmer

HAN = "\u3005\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
KANA = "\u3041-\u3096\u30a1-\u30fa\u30fc"
HANGUL = "\uac00-\ud7a3"
THAI = "\u0e01-\u0e4e"
# Scripts whose words are not set apart by spaces, or carry their particles, are indexed by character.
UNSPACED = HAN + KANA + HANGUL + THAI
# Vowel signs and accents that have no composed form: `\w` alone would cut a word at each.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0970-\u0dff"

_RUN = re.compile(f"([{UNSPACED}]+)")
_HAN_RUN = re.compile(f"[{HAN}]+")
_WORD = re.compile(rf"v?\d+(?:[.,]\d+)+|[\w{_MARKS}]+(?:\+\+|#(?!\w))?")
_THOUSANDS = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_DIGITS = string.digits.encode()
_PUNCTUATION = string.punctuation.encode() + b"\n"

# "us", "may" and "will" are kept: they are also a country, a month and a noun.
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about also am an and any are as at be been being but by can could did do does for from had has
        have he her his how i if in into is it its me my of on or our s she should so such t than that the
        their them then there these they this those to was we were what when where which who whom whose why
        with would you your""",
    )
)
_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_lock = threading.Lock()


def terms(text: str) -> list[str]:
    """Return the terms that `text` is indexed or searched by, in order."""
    found: list[str] = []
    for place, part in enumerate(_RUN.split(fold(text))):
        if place % 2:
            found += part
            found += map(operator.add, part, part[1:])
        else:
            for word in _WORD.findall(part):
                found += _word_terms(word)
    return found


def fold(text: str) -> str:
    """Remove differences of width, case and Chinese script. The result is for comparing, not showing."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKC", text).casefold()
    return text.translate(_simplified()) if _HAN_RUN.search(text) else text


def to_script(text: str, language: str) -> str:
    """Write Chinese in the script of `language` (zh-Hans or zh-Hant); other languages change nothing."""
    primary, *subtags = language.lower().replace("_", "-").split("-")
    if primary != "zh" or not subtags:
        return text
    traditional = "hans" not in subtags and not {"hant", "tw", "hk", "mo"}.isdisjoint(subtags)
    # Text already in the wanted script is left alone: converting it again would turn 皇后 or 么 into others.
    standard = "big5" if traditional else "gb2312"
    converter = _converter("s2tw" if traditional else "tw2s")
    return _HAN_RUN.sub(lambda run: converter.convert(run[0]) if _missing(run[0], standard) else run[0], text)


def count_tokens(text: str) -> int:
    """Estimate a model's token count, erring a little high. Many tokenizers spend a token on each digit."""
    data = text.encode(errors="replace")
    digits = len(data) - len(data.translate(None, _DIGITS))
    punctuation = len(data) - len(data.translate(None, _PUNCTUATION))
    wide = len(data) - len(text)
    return (25 * len(text) + 40 * wide + 75 * digits + 45 * punctuation + 99) // 100


def language_of(text: str) -> str:
    """Return the BCP 47 tag of the language that `text` is written in; English when nothing says otherwise.

    Grammar decides, not names: "What does 内卷 mean?" is English, and "PostgreSQL 的 WAL 是什么" is Chinese.
    """
    text = unicodedata.normalize("NFKC", text[:4000])
    words = _LATIN_WORD.findall(text)
    latin, function_words = _latin_language(words)
    language, letters = max(
        ((tag, "".join(script.findall(text))) for tag, script in _SCRIPTS.items()), key=lambda s: len(s[1])
    )
    if 0.5 * len(letters) + 3 * len(_CJK_GRAMMAR.findall(letters)) <= 3 * function_words + 0.4 * len(words):
        return latin
    if language == "zh":
        if len(re.findall(f"[{KANA}]", letters)) * 10 > len(letters):
            return "ja"
        return "zh-Hant" if _missing(letters, "gb2312") > _missing(letters, "big5") else "zh-Hans"
    if language == "ru" and re.search("[іїєґ]", letters):
        return "uk"
    if language == "ar" and re.search("[پچژگکی]", letters):
        return "fa"
    return language


_LATIN_WORD = re.compile("[A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ]+|[¿¡]")
_CJK_GRAMMAR = re.compile("[的是吗嗎呢么麼哪谁誰何与與和请請些怎はのをがかに]")
_SCRIPTS = {
    tag: re.compile(f"[{letters}]+")
    for tag, letters in {
        "zh": HAN + KANA,
        "ko": HANGUL,
        "th": THAI,
        "ru": "\u0400-\u04ff",
        "el": "\u0370-\u03ff",
        "he": "\u05d0-\u05ea",
        "ar": "\u0620-\u06d3",
        "hi": "\u0900-\u097f",
        "bn": "\u0980-\u09ff",
        "ta": "\u0b80-\u0bff",
    }.items()
}
# For each language in Latin letters: its telling letters, then its commonest function words.
_LATIN = {
    tag: (frozenset(letters), frozenset(words.split()))
    for tag, (letters, words) in {
        "en": ("", "the of and is are was were what how why which who when where does do did in to for with "
               "on a an as by from that this it be can should has have between about compare best vs"),
        "es": ("ñ¿¡áíóú", "el la los las de del y en es son un una que qué cómo cuál cuáles quién por para "
               "con se al entre sobre más dónde fue"),
        "fr": ("èêçœùûîéà", "le la les de des du et en est sont un une que qu quel quelle quels quelles qui "
               "comment pourquoi pour avec dans sur au aux ce entre l d"),
        "de": ("äöüß", "der die das den dem des und ist sind ein eine einer was wie warum welche welcher wer "
               "wo für mit von zu im in auf zwischen nicht sich wird"),
        "pt": ("ãõçêáíóú", "o a os as de do da dos das e em é são um uma que como qual quais quem por para "
               "com no na entre sobre não foi"),
        "it": ("ìòèàù", "il lo la gli le di del della dei e è sono un una che cosa come qual quale quali chi "
               "perché per con in nel tra non"),
        "nl": ("", "de het een van en is zijn wat hoe waarom welke wie voor met op in tussen niet wordt"),
        "sv": ("åäö", "och är en ett av vad hur varför vilka vilken för med på som att det mellan"),
        "pl": ("ąćęłńśźż", "w z na jest są co jak jakie jaki dlaczego czy się nie dla oraz między"),
        "tr": ("ğışçöü", "ve bir bu nedir nasıl neden hangi nelerdir için ile mi arasındaki"),
        "id": ("", "yang dan di apa bagaimana mengapa siapa adalah untuk dengan dari ini itu antara"),
        "vi": ("ăđơưĩũ" + "".join(map(chr, range(0x1EA1, 0x1EFA))),
               "là gì của và có không các những nào như thế cho với trong về tại sao"),
    }.items()
}  # fmt: skip


def _latin_language(words: list[str]) -> tuple[str, int]:
    """Return the likeliest language of these words, and how many of its function words they hold."""
    # Names keep their accents in any language.
    accented = [
        word.lower() for n, word in enumerate(words) if not (word.isascii() or (n and word.istitle()))
    ]
    words = [word.lower() for word in words]
    best, best_score, best_count = "en", 0.0, 0
    for tag, (letters, common) in _LATIN.items():
        count = sum(word in common for word in words)
        score = count + 0.6 * sum(not letters.isdisjoint(word) for word in accented)
        # Vietnamese marks most syllables, where other languages mark a few words.
        if tag == "vi" and len(words) > 2 and len(accented) >= 0.6 * len(words):
            score += 0.5 * sum(len(word) <= 5 for word in accented)
        # One foreign-looking word is usually a name: "Los Angeles rents", "Nestlé revenue".
        if score > best_score and (tag == "en" or score > 1):
            best, best_score, best_count = tag, score, count
    return best, best_count


def _missing(letters: str, encoding: str) -> int:
    """Count the characters outside a script's standard set: GB 2312 is Simplified, Big5 Traditional."""
    return letters.encode(encoding, "replace").count(b"?")


@lru_cache(maxsize=50_000)
def _word_terms(word: str) -> tuple[str, ...]:
    if word in _STOP_WORDS or len(word) > 64:
        return ()
    if word[0] == "v" and word[1:2].isdigit():
        return word, word[1:]
    if "_" in word:
        # An identifier is found whole and by its parts.
        parts = [term for part in word.split("_") if part for term in _word_terms(part)]
        return (word.strip("_"), *parts) if "_" in word.strip("_") else tuple(parts)
    if "," in word:
        return (word.replace(",", ""),) if _THOUSANDS.fullmatch(word) else tuple(word.split(","))
    with _stemmer_lock:
        return (_stemmer.stemWord(word),)


@cache
def _converter(conversion: str) -> Any:
    import opencc

    return opencc.OpenCC(conversion)


@cache
def _simplified() -> dict[int, str]:
    """Map single characters, so that a word folds the same way whatever stands beside it."""
    characters = [chr(code) for code in range(0x3400, 0xA000)]
    converted = _converter("t2s").convert(" ".join(characters)).split(" ")
    pairs = {old: new for old, new in zip(characters, converted, strict=True) if old != new} | {"著": "着"}
    return {ord(old): pairs.get(new, new) for old, new in pairs.items()}
