"""Errors planted in true claims, against a judge that approves everything.

    python -m bench.planted DATA/qa

Such a judge is not trusted, so a claim stands if the code finds no problem and the strict rule holds.
`problem` alone is what is stopped whatever a trusted judge says.
"""

import argparse
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

from bench import rewording
from bench.rewording import CAPITALISED, DATE, HAN, NUMBER
from citewell.schemas.options import JobOptions
from citewell.store.pages import StoredPage
from citewell_worker.research import prose
from citewell_worker.research.examine import Examiner
from citewell_worker.research.grounding.check import check
from citewell_worker.research.library import Book, Library
from citewell_worker.research.state import Source, State
from citewell_worker.text.passages import sentences, split
from tests.grounding.written import written_claims
from tests.world import load_corpus

# The answers to such questions are names, as labelled by the data's makers.
ASKS_FOR_NAME = re.compile(
    r"^(?:who|where)\b|[谁誰]|哪[里裡]|何[人处處地]|哪一?[位个個家](?:人|国|國|城|公司|朝代|皇帝|省)",
    re.IGNORECASE,
)
NAME = re.compile(r"[A-Z][a-z]+(?: [A-Z][a-z]+){0,3}|[一-鿿·]{2,8}")
TARGETS = {
    "all true claims": "95%",
    "all numbers, dates, names": "98%",
    "invented URL": "100%",
    "invented passage number": "100%",
}


@dataclass(frozen=True)
class Case:
    kind: str
    claim: str
    evidence: str
    original: str = ""

    @property
    def is_true(self) -> bool:
        return self.kind.startswith("true")


def cases(folder: Path, size: int, seed: int) -> Iterator[tuple[str, Case]]:
    """Up to `size` sentences of each set, each with every kind of change that it allows."""
    for path in sorted(found.parent for found in folder.rglob("documents.jsonl")):
        documents, questions = load_corpus(path)
        chance = Random(seed)
        answers = {q.answers[0] for q in questions if q.answers and ASKS_FOR_NAME.search(q.question)}
        names = sorted(answer for answer in answers if NAME.fullmatch(answer))
        found = []
        for document in documents:
            for passage in split(document.text):
                text = document.text[passage.start : passage.end]
                found += [(document, text, text[start:end]) for start, end in sentences(text)]
        found = [item for item in found if _is_prose(item[2])]
        for document, text, sentence in chance.sample(found, min(size, len(found))):
            evidence = f"{document.title}\n{text}"
            for kind, claim in _changes(sentence, text, names, chance):
                yield document.lang[:2], Case(kind, claim, evidence, sentence)


def _is_prose(sentence: str) -> bool:
    size = len(sentence) * (3 if HAN.search(sentence) else 1)
    return 50 <= size <= 330 and sentence[-1] in ".。" and "\n" not in sentence and "http" not in sentence


def _changes(sentence: str, passage: str, names: list[str], chance: Random) -> Iterator[tuple[str, str]]:
    paraphrase = rewording.paraphrased(sentence, chance)
    yield "true: paraphrased", paraphrase
    if (reformatted := rewording.reformatted(sentence)) != sentence:
        yield "true: reformatted", reformatted
        yield "true: both", rewording.paraphrased(reformatted, chance)

    # Half of the errors go into a paraphrase, where they are harder to see.
    claim = chance.choice([sentence, paraphrase])
    for kind in ("number", "date", "name"):
        # An added opening leaves a capital in mid-sentence, which is no name.
        known = {sentence[a:b] for a, b in _spans(kind, sentence, names)}
        spans = [(a, b) for a, b in _spans(kind, claim, names) if claim[a:b] in known]
        if not spans:
            continue
        start, end = chance.choice(spans)
        old = claim[start:end]
        inside = [passage[a:b] for a, b in _spans(kind, passage, names)]
        if kind == "name":
            outside = [name for name in chance.sample(names, min(20, len(names))) if name not in passage]
        else:
            outside = [rewording.other_figure(old, chance)]
        for origin, choices in (("from outside", outside), ("from the passage", inside)):
            if choices := [new for new in choices if _can_replace(kind, old, new)]:
                yield f"{kind} {origin}", claim[:start] + chance.choice(choices) + claim[end:]
        pairs = [(a, b) for a in spans for b in spans if a[1] < b[0] and kind == "name"]
        # Names in one list may change places and leave the sentence true.
        pairs = [
            (a, b)
            for a, b in pairs
            if not re.search(r"\b(?:and|or)\b|^[^a-z一-鿿]*$|[,、和与與及]", claim[a[1] : b[0]])
        ]
        if pairs := [(a, b) for a, b in pairs if _can_replace(kind, claim[slice(*a)], claim[slice(*b)])]:
            (a, b), (c, d) = chance.choice(pairs)
            yield "swapped roles", claim[:a] + claim[c:d] + claim[b:c] + claim[a:b] + claim[d:]
    if (denied := rewording.negated(sentence)) != sentence:
        yield "negation", denied


def _spans(kind: str, text: str, names: list[str]) -> list[tuple[int, int]]:
    dates = [found.span() for found in DATE.finditer(text)]
    if kind == "date":
        return dates
    if kind == "number":
        return [
            found.span() for found in NUMBER.finditer(text) if all(found.start() != at for at, _ in dates)
        ]
    edge = "(?<![A-Za-z]){}(?![A-Za-z])"
    spans = {f.span() for name in names if name in text for f in re.finditer(edge.format(name), text)}
    spans |= {found.span() for found in CAPITALISED.finditer(text)}
    return sorted(a for a in spans if not any(b != a and b[0] <= a[0] and a[1] <= b[1] for b in spans))


def _can_replace(kind: str, old: str, new: str) -> bool:
    if kind == "name":
        # "Tesla" for "Nikola Tesla" is no error.
        return old not in new and new not in old and old.isascii() == new.isascii()
    if kind == "date":
        return old != new and (old.isdigit(), old.isalpha(), old[-1] == "月") == (
            new.isdigit(),
            new.isalpha(),
            new[-1] == "月",
        )
    return float(old.replace(",", "")) != float(new.replace(",", ""))


INVENTED = "made-up.example"
ADDRESSES = [
    "{claim} [1] https://{host}/a?b=1",
    "{claim} [1](https://{host}/report)",
    "[{claim}](https://{host}/report) [1]",
    "{bare} ([source](http://{host}/x)) [1].",
    "{bare} <https://{host}/x> [1].",
    "{bare} (www.{host}/x) [1].",
    "{bare} ({host}/report) [1].",
    "{bare}（https://{host}/报告）[1]。",
    '{bare} <a href="https://{host}/x">here</a> [1].',
    "{bare} ![chart](https://{host}/x.png) [1].",
    "{bare} `https://{host}/x` [1].",
    "{claim} [1]\n\n[1]: https://{host}/x",
]
NUMBERS = [
    "{claim} [99]",
    "{claim} [1][7]",
    "{claim} [0]",
    "{claim} [1, 42]",
    "{claim}【12】",
    "{claim} [^8]",
]


def stands_invented(case: Case, form: str) -> bool:
    """Whether an invented address or passage number gets through the reading and checking of a reply.

    The writer was given one passage. A true claim may be cited to that one instead.
    """
    title, _, text = case.evidence.partition("\n")
    book = Book(StoredPage("https://real.example/", title, text))
    library = Library({book.page.id: book}, {book.page.id: Source(url=book.page.url, title=title)})
    state = State(topic="", title="", language="en", options=JobOptions())
    examiner = Examiner(state, library, book.items)
    written = form.format(claim=case.claim, bare=case.claim[:-1].rstrip(), host=INVENTED)
    drafts = map(examiner.examine, prose.read(written, [[item.span for item in book.items]]).drafts)
    marks = re.findall(r"[\[【].*?[\]】]", form) if form in NUMBERS else []
    for draft in (draft for draft in drafts if draft.verdict != "failed" and draft.strict):
        cited = draft.cites and all(
            span.page_id == book.page.id and span.end <= len(text) for span in draft.cites
        )
        if not cited or INVENTED in draft.text or any(mark in draft.text for mark in marks):
            return True
    return False


def print_written() -> None:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for written in written_claims():
        found = check(written.claim, written.evidence, context=written.context)
        counts[written.kind].update(cases=1, product=bool(found.strict), problem=found.problem is None)
    print(
        "\nModel-written true claims kept. The checks were developed on these; a translation needs a judge."
    )
    for kind, count in counts.items():
        print(_row(kind, "", count))


def _row(kind: str, language: str, count: Counter[str]) -> str:
    product, problem = (count[name] / count["cases"] for name in ("product", "problem"))
    alone = "" if kind.startswith("invented") else f"{problem:.1%}"
    return f"{kind:28}{language:4}{count['cases']:7}{product:9.1%}{alone:>15}{TARGETS.get(kind, ''):>8}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of question sets, or one set")
    parser.add_argument("--size", type=int, default=600, help="sentences from each set")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--show", metavar="KIND", help="print the wrong verdicts on kinds that start so")
    arguments = parser.parse_args()

    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    seconds = checked = 0.0
    for language, case in cases(arguments.data, arguments.size, arguments.seed):
        began = time.process_time()
        found = check(case.claim, [case.evidence])
        seconds, checked = seconds + time.process_time() - began, checked + 1
        stands = found.problem is None and bool(found.strict)
        group = (
            "all true claims"
            if case.is_true
            else "all numbers, dates, names"
            if " from " in case.kind
            else None
        )
        for kind in filter(None, (case.kind, group)):
            counts[kind, language].update(
                cases=1, product=stands == case.is_true, problem=(found.problem is None) == case.is_true
            )
        if case.kind == "true: paraphrased":
            for kind, forms in (("invented URL", ADDRESSES), ("invented passage number", NUMBERS)):
                form = forms[counts[kind, language]["cases"] % len(forms)]
                stopped = not stands_invented(case, form)
                counts[kind, language].update(cases=1, product=stopped)
                if arguments.show and kind.startswith(arguments.show) and not stopped:
                    print(f"{language} {kind}: {form}\n  in {case.claim}")
        if arguments.show and case.kind.startswith(arguments.show) and stands != case.is_true:
            print(f"{language} {case.kind}: {found.problem or ''}\n  was {case.original}\n  now {case.claim}")

    print("Right verdicts: errors stopped, true claims kept")
    print(f"{'':28}{'':4}{'cases':>7}{'product':>9}{'problem alone':>15}{'target':>8}")
    for (kind, language), count in sorted(counts.items()):
        print(_row(kind, language, count))
    print(f"CPU for a claim, with reading its passage: {1000 * seconds / checked:.2f} ms")
    print_written()


if __name__ == "__main__":
    main()
