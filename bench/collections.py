"""A large collection: `python -m bench.collections FOLDER [--documents 10000]`.

FOLDER holds question sets as for `bench.passages`. Their documents go in whole, and the rest of the
collection is made from their sentences, shuffled, leaving out those that hold an answer.
"""

import argparse
import heapq
import random
import time
from pathlib import Path
from statistics import quantiles
from typing import Any

from bench.passages import qa_sets, records
from citewell.schemas.documents import MAX_UPLOAD_FILES
from citewell_worker import knowledge
from citewell_worker.text.passages import sentences
from citewell_worker.text.ranking import Index
from citewell_worker.text.terms import terms
from tests.support import Stack

TOP = 10
FILLER_SENTENCES = 25


def material(folder: Path, size: int) -> tuple[dict[str, str], list[dict[str, Any]]]:
    """Return texts by file name, and the questions whose gold documents (`gold`) are among them."""
    chance = random.Random(0)
    texts: dict[str, str] = {}
    questions, pools = [], []
    folders = qa_sets(folder)
    for one in folders:
        documents = records(one / "documents.jsonl")[: size // len(folders)]
        names = {document["id"]: f"{len(texts) + n}.md" for n, document in enumerate(documents)}
        texts |= {
            names[document["id"]]: f"# {document['title']}\n\n{document['text']}" for document in documents
        }
        known = [q for q in records(one / "questions.jsonl") if set(q["gold_doc_ids"]) <= names.keys()]
        asked = chance.sample(known, min(len(known), 100))
        questions += [q | {"gold": {names[gold] for gold in q["gold_doc_ids"]}} for q in asked]
        answers = [answer for question in asked for answer in question["answers"]]
        pool = [d["text"][start:end] for d in documents for start, end in sentences(d["text"])]
        pools.append([sentence for sentence in pool if not any(answer in sentence for answer in answers)])
    while len(texts) < size:
        [pool] = chance.choices(pools, list(map(len, pools)))
        texts[f"{len(texts)}.md"] = " ".join(chance.choices(pool, k=FILLER_SENTENCES))
    return dict(chance.sample(list(texts.items()), len(texts))), questions


def ingest(stack: Stack, texts: dict[str, str]) -> float:
    """Return the seconds from the first upload until the last document can be found."""
    stack.client.create_collection("bench")
    files = [("file", (name, text.encode())) for name, text in texts.items()]
    started = time.perf_counter()
    for first in range(0, len(files), MAX_UPLOAD_FILES):
        group = files[first : first + MAX_UPLOAD_FILES]
        stack.client.request("POST", "/v1/documents/bulk", files=group, data={"collection": "bench"})
    while (counts := stack.client.collection("bench").counts).pending:
        time.sleep(0.5)
    if counts.failed:
        raise SystemExit(f"{counts.failed} documents failed.")
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--documents", type=int, default=10_000)
    arguments = parser.parse_args()
    if not qa_sets(arguments.folder):
        parser.error(f"{arguments.folder} holds no questions.jsonl")
    texts, questions = material(arguments.folder, arguments.documents)

    seconds, found = [], []
    with Stack({}) as stack:
        rate = len(texts) / ingest(stack, texts)
        name_of = {document.page_id: document.name for document in stack.client.documents(collection="bench")}
        for question in questions:
            started = time.perf_counter()
            ids = stack.store.call(knowledge.search, "admin", ["bench"], question["question"], TOP)
            seconds.append(time.perf_counter() - started)
            found.append({name_of[page_id] for page_id in ids})

    names, index = list(texts), Index([terms(text) for text in texts.values()])
    in_memory = []
    for question in questions:
        scores = index.scores(terms(question["question"]))
        in_memory.append({names[n] for n in heapq.nlargest(TOP, range(len(names)), key=scores.__getitem__)})

    size, percentiles = sum(len(text.encode()) for text in texts.values()), quantiles(seconds, n=100)
    print(f"{len(texts):,} documents, {size / 1e6:.0f} MB, {len(questions)} questions")
    print(f"Ingestion      {rate:6.0f} a second (>= 50)")
    print(f"Query, median  {percentiles[49] * 1000:6.0f} ms")
    print(f"Query, p95     {percentiles[94] * 1000:6.0f} ms (<= 100)")
    print(f"Every gold document in the top {TOP}:  collection  BM25 in memory, whole documents")
    for language in sorted({question["lang"] for question in questions}):
        places = [n for n, question in enumerate(questions) if question["lang"] == language]
        shares = [
            sum(questions[n]["gold"] <= top[n] for n in places) / len(places) for top in (found, in_memory)
        ]
        print(f"  {language:10}{len(places):5} questions", *(f"{share:17.1%}" for share in shares))


if __name__ == "__main__":
    main()
