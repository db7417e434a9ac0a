"""What the fault suite and the fleet benchmarks share."""

import itertools
import random
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tests.world import QUESTIONS, load_corpus


class Check(NamedTuple):
    name: str
    measured: str
    target: str = ""
    met: bool = True


def topics(data: Path | None, count: int) -> list[str]:
    """Distinct topics. The built-in corpus has few questions, so there they differ only by a number."""
    if data:
        questions = sorted({question.question for question in load_corpus(data)[1]})
        random.Random(0).shuffle(questions)
    else:
        questions = [QUESTIONS[name].question for name in ("fact", "date", "prices", "forum", "disputed")]
    return [
        question if number < len(questions) else f"{question} (case {number})"
        for number, question in zip(range(count), itertools.cycle(questions))
    ]


def show(title: str, checks: Iterable[Check]) -> bool:
    """Prints a table, and returns whether every target was met."""
    print(f"\n{title}")
    met = True
    for check in checks:
        verdict = "" if not check.target else "ok" if check.met else "MISSED"
        print(f"  {check.name:<48}{check.measured:>16}  {check.target:<16}{verdict}", flush=True)
        met = met and check.met
    return met
