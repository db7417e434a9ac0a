"""Evidence recall: does the labelled answer, in its own document's wording, reach a writing call?"""

import re
import unicodedata
from collections.abc import Iterable

from tests.world import Document, Question

# A short answer, such as a year, counts only with some of the text beside it.
CONTEXT_CHARACTERS = 12
DISTINCTIVE_CHARACTERS = 40


def _letters(text: str) -> str:
    """Without the spacing, punctuation, footnote marks and markup in which extractors differ."""
    return re.sub(r"\[\d+\]|[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


def wordings(question: Question, documents: Iterable[Document]) -> set[str]:
    """Stretches of the gold documents that hold an answer. With none, the question cannot be scored."""
    texts = [_letters(document.text) for document in documents if document.id in question.gold_doc_ids]
    found = set()
    for answer in filter(None, map(_letters, question.answers)):
        extra = CONTEXT_CHARACTERS if len(answer) < DISTINCTIVE_CHARACTERS else 0
        width = len(answer) + extra
        for text in texts:
            for match in re.finditer(re.escape(answer), text):
                for before in range(extra + 1):
                    start = max(0, min(match.start() - before, len(text) - width))
                    found.add(text[start : start + width])
    return found


def reached(question: Question, documents: Iterable[Document], writing_prompts: Iterable[str]) -> bool:
    shown = " ".join(map(_letters, writing_prompts))
    return any(wording in shown for wording in wordings(question, documents))


def evidence_recall(runs: Iterable[tuple[Question, Iterable[str]]], documents: list[Document]) -> float:
    """The share reached, over (question, the prompts of its writing calls) pairs that can be scored."""
    scores = [
        reached(question, documents, prompts) for question, prompts in runs if wordings(question, documents)
    ]
    if not scores:
        raise ValueError("No question has an answer that appears in its gold documents")
    return sum(scores) / len(scores)
