"""Recall of passage selection within a token budget: `python -m bench.passages FOLDER`.

FOLDER is one set, or holds several, each with `documents.jsonl` (id, title, text) and `questions.jsonl`
(question, answers, gold_doc_ids). A question is asked of all the set's passages. It is a hit if the best
that fit the budget come from every gold document and hold an answer.
"""

import argparse
import heapq
import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from citewell_worker.text.passages import split
from citewell_worker.text.ranking import Index
from citewell_worker.text.terms import count_tokens, fold, terms

BUDGETS = (1000, 2000, 4000)


def records(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def qa_sets(folder: Path) -> list[Path]:
    return sorted(path.parent for path in folder.glob("**/questions.jsonl"))


def is_hit(question: dict[str, Any], ranked: Iterable[tuple[str, str]], budget: int) -> bool:
    """Judge `ranked`, pairs of document id and passage text, best first."""
    chosen: dict[str, str] = {}
    for document_id, text in ranked:
        budget -= count_tokens(text)
        if budget < 0:
            break
        if document_id in question["gold_doc_ids"]:
            chosen[document_id] = f"{chosen.get(document_id, '')} {text}"
    text = "".join(fold(" ".join(chosen.values())).split())
    answers = ["".join(fold(answer).split()) for answer in question["answers"]]
    found = any(answer in text or answer in ("yes", "no") for answer in answers)
    return found and chosen.keys() == set(question["gold_doc_ids"])


def measure(folder: Path, most_questions: int) -> str:
    documents = records(folder / "documents.jsonl")
    questions = records(folder / "questions.jsonl")
    questions = questions[:: -(-len(questions) // most_questions)]
    started = time.process_time()
    passages, indexed = [], []
    for document in documents:
        for passage in split(document["text"]):
            text = document["text"][passage.start : passage.end]
            passages.append((document["id"], text))
            indexed.append(terms(f"{document['title']}\n{passage.heading}\n{passage.table_header}\n{text}"))
    index = Index(indexed)
    seconds = time.process_time() - started
    tokens = sum(count_tokens(text) for _, text in passages)
    hits = dict.fromkeys(BUDGETS, 0)
    for question in questions:
        scores = index.scores(terms(question["question"]))
        best = [passages[n] for n in heapq.nlargest(200, range(len(scores)), key=scores.__getitem__)]
        for budget in BUDGETS:
            hits[budget] += is_hit(question, best, budget)
    recalls = "".join(f"{count / len(questions):8.1%}" for count in hits.values())
    return f"{folder.name:12}{len(questions):10}{tokens:9}{recalls}{seconds * 1e7 / tokens:10.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--questions", type=int, default=600, help="the most to ask of one set")
    arguments = parser.parse_args()
    if not (folders := qa_sets(arguments.folder)):
        parser.error(f"{arguments.folder} holds no questions.jsonl")
    budgets = "".join(f"{budget:8}" for budget in BUDGETS)
    print(f"{'Set':12}{'Questions':>10}{'Tokens':>9}{budgets}  CPU ms per 10,000 tokens indexed")
    for folder in folders:
        print(measure(folder, arguments.questions))


if __name__ == "__main__":
    main()
