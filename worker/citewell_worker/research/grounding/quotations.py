"""Quotations, code and addresses must stand in the evidence as they are."""

import re
from collections.abc import Sequence

from citewell_worker.research.grounding.reading import Reading, spelling

_CODE = re.compile(r"(`+)((?:(?!'').)+?)\1")
_QUOTED = re.compile(
    r"""“([^“”]+)”|「([^「」]+)」|『([^『』]+)』|(?<![A-Za-z\d])"([^"]+)"|"""
    r"""(?<!\w)['‘](?!s\b)(\w[^'‘’]* [^'‘’]+)['’](?!\w)"""
)
_OMISSION = re.compile(r"\.{3,}|…+|\[[^\]]*\]")
_ADDRESS = re.compile(
    r"(?i:https?://|\bwww\.)[!-~]+"
    r"|(?<![A-Za-z\d.-])(?:[a-z\d-]+\.)+(?:(?!js/)[a-z]{2,}/[!-~]+|(?:com|org|net|gov|edu|cn|io)(?![A-Za-z]))"
)
TERM_WORDS = 8
"""Up to this many words or characters in quotation marks are a term, which may be a translation."""


def altered(
    claim: str, readings: Sequence[Reading], context: Reading, translated: bool
) -> tuple[str | None, list[str]]:
    """What was altered, if anything, and the quoted terms that may be translations."""
    texts = [" ".join(reading.text.split()) for reading in readings]
    for _, code in _CODE.findall(claim):
        code = " ".join(code.split()).removesuffix("()")
        # Prose writes a keyword such as TRUNCATE in any case.
        flags = re.IGNORECASE if code.replace(" ", "").isalpha() else 0
        whole = re.compile(rf"(?<![A-Za-z\d_]){re.escape(code)}(?![A-Za-z\d_])", flags)
        if not any(
            whole.search(text.replace("\\_", "_")) or whole.search(text) for text in (*texts, context.text)
        ):
            return f"the code `{code}` is not in the cited text", []
    for address in _ADDRESS.findall(claim):
        address = address.rstrip(".,;:)`\"'").lower()
        if not any(address in text.lower() for text in (*texts, context.text)):
            return "it gives a web address that is not in the cited text", []
    terms = []
    for groups in _QUOTED.findall(_CODE.sub(_unquoted, claim)):
        quotation = "".join(groups)
        parts = [spelled for part in _OMISSION.split(quotation) if (spelled := spelling(part)).strip()]
        if any(_in_order(parts, reading.spelling) for reading in readings):
            continue
        is_term = len("".join(parts).split()) <= (TERM_WORDS if not quotation.isascii() else TERM_WORDS // 2)
        if is_term and _in_order(parts, context.spelling):
            continue
        if not (is_term and translated):
            return f"the quotation “{quotation[:80]}” is not in the cited text", []
        terms.append(quotation)
    return None, terms


def _unquoted(code: re.Match[str]) -> str:
    return re.sub("[\"']", " ", code[2])


def _in_order(parts: list[str], text: str) -> bool:
    at = 0
    for part in parts:
        if (at := text.find(part, at)) < 0:
            return False
        at += len(part) - 1
    return True
