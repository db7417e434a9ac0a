"""What the world knows: a small corpus on invented subjects, or a folder of labelled data."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Document:
    id: str
    title: str
    text: str
    lang: str = "en"
    published: str | None = None
    markdown: bool = False  # if so, `[words](doc:ID)` links to another document
    listed: bool = True  # whether search finds it
    kind: str | None = None  # one of pages.KINDS; by default the world decides


@dataclass(frozen=True)
class Question:
    id: str
    question: str
    answers: list[str]  # any one is right
    gold_doc_ids: list[str] = field(default_factory=list)  # all are needed
    lang: str = "en"

    def answered_in(self, text: str) -> bool:
        return any(answer.casefold() in text.casefold() for answer in self.answers)


PRICES = {
    "Aldervolt": "4,150",
    "Brimwatt": "3,780",
    "Corvane": "5,240",
    "Dunmarrow": "2,990",
    "Elstrom": "6,420",
}
MIRRORS = ["moth", *(f"moth-mirror-{n}" for n in range(1, 5))]
QUESTIONS = {
    question.id: question
    for question in [
        Question(
            "fact", "How much power does the Varnholm tidal barrage generate?", ["312 megawatts"], ["barrage"]
        ),
        Question("date", "When did the Varnholm ferry first sail?", ["9 May 1931"], ["ferry-history"]),
        Question("chinese", "青岚大桥全长多少米？", ["4860米"], ["qinglan-bridge"], "zh-Hans"),
        Question("traditional", "霧津燈塔的塔高是多少公尺？", ["47公尺"], ["wujin-lighthouse"], "zh-Hant"),
        Question(
            "prices",
            "Compare the home battery prices of Aldervolt, Brimwatt, Corvane, Dunmarrow and Elstrom",
            list(PRICES.values()),
            [f"{maker.lower()}-prices" for maker in PRICES],
        ),
        Question(
            "forum", "How do I clear error E47 on a Quillet label printer?", ["eleven seconds"], ["forum"]
        ),
        Question(
            "two_hop",
            "In which town was the founder of the Ossery Glassworks born?",
            ["Pellingrad"],
            ["glassworks", "thessaly"],
        ),
        Question("linked", "How deep is the Korrin borehole?", ["2,874 metres"], ["borehole-log"]),
        Question(
            "disputed",
            "How many people attended the Tarnwick Lantern Festival in 2024?",
            ["48,000", "31,500"],
            ["festival-organisers", "festival-police"],
        ),
        Question("mirrored", "What is the wingspan of the silver fenmoth?", ["63 millimetres"], ["moth"]),
        Question("unanswerable", "Zyxqor plimbth vrandle?", []),
    ]
}


def default_corpus() -> list[Document]:
    """The files in documents/, where a line `=== id | language | date | title` starts each document."""
    documents = []
    for path in sorted((Path(__file__).parent / "documents").glob("*.md")):
        for entry in re.split(r"^=== ", path.read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]:
            head, _, text = entry.partition("\n")
            name, lang, published, title = head.split(" | ")
            documents += [
                Document(copy, title, text.strip(), lang, published, True, listed=name != "borehole-log")
                for copy in (MIRRORS if name == "moth" else [name])
            ]
    return documents


def load_corpus(folder: Path | str) -> tuple[list[Document], list[Question]]:
    """Every documents.jsonl and questions.jsonl in or under the folder."""

    def rows(name: str) -> list[dict]:
        paths = sorted(Path(folder).rglob(name))
        return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]

    documents = [Document(**row) for row in rows("documents.jsonl")]
    if not documents:
        raise FileNotFoundError(f"No documents.jsonl in or under {folder}")
    return documents, [Question(**row) for row in rows("questions.jsonl")]
