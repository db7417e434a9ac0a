"""Main-content extraction against labelled pages: `python -m bench.extraction FOLDER`.

FOLDER holds one folder a set, each with `html/ID.html.gz` and `labels.jsonl.gz` (id, url, text).
"""

import argparse
import gzip
import json
import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from citewell_worker.text.document import Unreadable
from citewell_worker.text.extract import extract
from citewell_worker.text.terms import HAN


@dataclass
class Score:
    precision: float
    recall: float

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


def is_chinese(text: str) -> bool:
    return len(re.findall(f"[{HAN}]", text)) > 0.2 * len(text) and not re.search("[ぁ-ん]{2}", text)


def score(name: str, found: str, wanted: str) -> Score:
    """Compare words for WCXB, runs of four characters for Chinese, and runs of four words otherwise."""

    def units(text: str) -> Counter[Any]:
        if name == "wcxb":
            return Counter(re.findall(r"\w+", text.lower()))
        parts = re.findall(r"\w" if name == "chinese" else r"\w+", text)
        return Counter(zip(*(parts[shift:] for shift in range(4)), strict=False))

    a, b = units(found), units(wanted)
    shared = (a & b).total()
    return Score(shared / (a.total() or 1), shared / b.total() if b else 1)


def pages(folder: Path) -> Iterator[tuple[str, dict[str, Any], bytes]]:
    for labels in sorted(folder.glob("*/labels.jsonl.gz")):
        for line in gzip.decompress(labels.read_bytes()).splitlines():
            label, name = json.loads(line), labels.parent.name
            data = gzip.decompress((labels.parent / "html" / f"{label['id']}.html.gz").read_bytes())
            yield "chinese" if name != "wcxb" and is_chinese(label["text"]) else name, label, data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    extract(b"<html><p>Loads the libraries.</p></html>", name="page.html")
    scores: dict[str, list[Score]] = {}
    seconds, walls = [], 0
    for name, label, data in pages(folder):
        started = time.process_time()
        try:
            document = extract(data, name=label["url"] or "https://example.com/", content_type="text/html")
            text = "" if document.needs_browser else document.text
            walls += document.needs_browser
        except Unreadable:
            text = ""
        seconds.append(time.process_time() - started)
        scores.setdefault(name, []).append(score(name, text, label["text"]))
    if not scores:
        parser.error(f"{folder} holds no */labels.jsonl.gz")

    targets = {"wcxb": "F1 >= 0.85", "chinese": "F1 >= 0.78"}
    print(f"{'Set':16}{'Pages':>6}{'F1':>7}{'Prec.':>7}{'Recall':>7}{'Lost':>7}  Target")
    for name, found in scores.items():
        means = [fmean(getattr(one, part) for one in found) for part in ("f1", "precision", "recall")]
        lost = fmean(one.recall < 0.5 for one in found)
        print(
            f"{name:16}{len(found):6}",
            *(f"{mean:6.3f}" for mean in means),
            f"{lost:6.1%} ",
            targets.get(name, ""),
        )
    varied = [one for name, found in scores.items() if name != "zyte-articles" for one in found] or [
        Score(1, 1)
    ]
    print(f"Lost (recall < 0.5), without Zyte: {fmean(one.recall < 0.5 for one in varied):.1%} (< 8%)")
    print(f"Sent to the browser, and scored as empty: {walls}")
    print(f"CPU a page: {1000 * fmean(seconds):.1f} ms (<= 25)")


if __name__ == "__main__":
    main()
