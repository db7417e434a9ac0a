"""Citewell and gpt-researcher, side by side in the test world: `python -m bench.compare --data DIR`.

Both get the same questions. Citewell's jobs go through its API, queue and database with cold caches, and are
set to read and write at least as much as the peer did. A stand-in model shows time, cost and what reaches the
writer, never the quality of prose.
"""

import argparse
import math
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean, median

from bench import peer
from citewell.settings.models import ROLES
from tests.support import Stack
from tests.world import WorldProcess, load_corpus
from tests.world.words import count_tokens

ENGLISH, CHINESE, PAPERS = ["nq-qed", "xquad-en"], ["cmrc2018", "drcd", "xquad-zh"], ["covid-qa"]
WORK = ["quick", "deep", "hostile", "serial", "tokens", "recall"]
# A report of this many words is a little longer than the peer's 1,000 tokens.
WORDS = 750


@dataclass
class Done:
    """One report, by either side."""

    seconds: float
    pages: int
    written: int
    """Tokens in the report's own text."""
    tokens: Counter = field(default_factory=Counter)
    tokens_in: Counter = field(default_factory=Counter)


class Sides:
    def __init__(self, world, stack):
        self.world, self.stack = world, stack

    def theirs(self, questions, deep):
        run = peer.research(self.world, [question.question for question in questions], deep=deep, at_once=1)
        if failed := [report for report in run.reports if report.failed]:
            raise SystemExit(f"The peer failed on {failed[0].question!r}: {failed[0].error}")
        tokens, tokens_in = (Counter(all=total / len(questions)) for total in (run.tokens, run.tokens_in))
        return [
            Done(report.seconds, len(report.pages), count_tokens(report.report), tokens, tokens_in)
            for report in run.reports
        ]

    def ours(self, question, **options):
        self.world.clear()
        self.stack.store.call(lambda tx: tx.execute("DELETE FROM cache"))
        http, began = self.stack.http, time.perf_counter()
        job = http.post("/v1/jobs", json={"topic": question.question, "fresh": True} | options).json()
        while job["status"] in ("queued", "running"):
            job = http.get(f"/v1/jobs/{job['id']}", params={"wait": 60}).json()
        claims = http.get(f"/v1/jobs/{job['id']}/report").json().get("claims", [])
        done = Done(
            time.perf_counter() - began,
            job["progress"]["pages"],
            sum(count_tokens(claim["text"]) for claim in claims),
        )
        for call in self.world.ledger("model"):
            done.tokens.update({call.model: call.tokens, "all": call.tokens})
            done.tokens_in.update({call.model: call.tokens_in, "all": call.tokens_in})
        return done

    def both(self, questions, depth):
        theirs = self.theirs(questions, deep=depth == "deep")
        # A page or two may be a mirror, or come too late, so the limit is a little over the peer's count.
        pages = math.ceil(1.15 * mean(done.pages for done in theirs))
        return theirs, [
            self.ours(question, depth=depth, max_pages=pages, words=WORDS) for question in questions
        ]


@contextmanager
def sides(data, **options):
    # Naming each role's model after the role lets the ledger tell them apart.
    names = {f"CITEWELL_{role.upper()}_MODEL": role for role in ROLES}
    with WorldProcess(data, **options) as world, Stack(world.env | names) as stack:
        both = Sides(world, stack)
        # The peer's imports are not timed, so neither are ours.
        warm_up = {"topic": "history of the city", "depth": "quick", "max_pages": 30}
        stack.http.get(
            f"/v1/jobs/{stack.http.post('/v1/jobs', json=warm_up).json()['id']}", params={"wait": 80}
        )
        yield both


def sample(data, sets, count, seed):
    """Questions that can be scored, taken from each set in turn."""
    lists = []
    for name in sets:
        documents, questions = load_corpus(data / name)
        random.Random(seed).shuffle(questions)
        lists.append([question for question in questions[: 2 * count] if peer.wordings(question, documents)])
    return [question for turn in zip(*lists, strict=False) for question in turn][:count]


def row(work, theirs, ours, target=None, unit=""):
    ratio = ours / theirs if theirs else math.inf if ours else 0
    verdict = "" if target is None else f"at most {target}: {'met' if ratio <= target else 'MISSED'}"
    shown = "{:,.0f}" if theirs >= 1000 else "{:.1f}"
    print(
        f"| {work} | {shown.format(theirs)}{unit} | {shown.format(ours)}{unit} | {ratio:.2f} | {verdict} |",
        flush=True,
    )


def times(name, theirs, ours, target):
    row(
        f"{name}: time",
        median(done.seconds for done in theirs),
        median(done.seconds for done in ours),
        target,
        " s",
    )
    row(f"{name}: pages read", mean(done.pages for done in theirs), mean(done.pages for done in ours))
    row(
        f"{name}: tokens of report",
        mean(done.written for done in theirs),
        mean(done.written for done in ours),
    )


def spent(runs, *roles, part="tokens"):
    return mean(sum(getattr(done, part)[role] for role in roles) for done in runs)


def compare_tokens(both, questions, chinese):
    theirs, ours = both.both(questions, "quick")
    row(
        "quick: tokens before verification",
        spent(theirs, "all"),
        spent(ours, "all") - spent(ours, "verify"),
        1.25,
    )
    row("quick: tokens of verification", spent(theirs, "all"), spent(ours, "verify"))
    theirs, ours = both.both(chinese, "quick")
    unverified = spent(ours, "all", part="tokens_in") - spent(ours, "verify", part="tokens_in")
    row(
        "quick, Chinese: tokens in, before verification",
        spent(theirs, "all", part="tokens_in"),
        unverified,
        0.6,
    )
    theirs, ours = both.both(questions, "deep")
    row("deep: tokens", spent(theirs, "all"), spent(ours, "all"), 0.75)
    row("deep: tokens in `plan` and `write`", spent(theirs, "all"), spent(ours, "plan", "write"), 0.25)


def compare_recall(name, both, documents, questions, target):
    """Counts misses. Citewell runs at its defaults."""
    reports = peer.research(both.world, [question.question for question in questions], at_once=4).reports
    theirs = [report.writing_prompts for report in reports]
    both.world.clear()

    def run(question):
        http = both.stack.http
        job = http.post("/v1/jobs", json={"topic": question.question, "depth": "quick", "fresh": True}).json()
        http.get(f"/v1/jobs/{job['id']}", params={"wait": 80})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, questions))
    written = [call.prompt for call in both.world.ledger("model") if call.model == "write"]
    ours = [
        [prompt for prompt in written if f"Topic: {question.question.strip()}\n" in prompt]
        for question in questions
    ]
    misses = [
        100 * (1 - peer.evidence_recall(zip(questions, side, strict=True), documents))
        for side in (theirs, ours)
    ]
    row(f"evidence missed, {name} ({len(questions)} questions)", *misses, target, "%")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of question sets")
    parser.add_argument("--only", nargs="+", choices=WORK, default=WORK)
    parser.add_argument("--runs", type=int, default=6, help="questions for each time")
    parser.add_argument("--questions", type=int, default=96, help="questions for recall; a sixth for tokens")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    data, seed = given.data, given.seed
    timed = sample(data, ENGLISH + PAPERS, given.runs, seed)
    print("| Work | gpt-researcher | Citewell | Ratio | Target |\n|---|---|---|---|---|")
    for name, depth, target, options in [
        ("quick", "quick", 0.5, {}),
        ("deep", "deep", 0.4, {}),
        ("hostile", "deep", 0.4, {"hostile": True}),
        ("serial", "quick", None, {"serial_model": True}),
    ]:
        if name in given.only:
            label = {"hostile": "deep, hostile", "serial": "quick, one model call at a time"}.get(name, name)
            with sides(data, pace=1, **options) as both:
                times(label, *both.both(timed, depth), target)
    if "tokens" in given.only:
        with sides(data, pace=0) as both:
            count = max(2, given.questions // 6)
            compare_tokens(
                both, sample(data, ENGLISH + PAPERS, count, seed), sample(data, CHINESE, count, seed)
            )
    if "recall" in given.only:
        documents, mixed = load_corpus(data)[0], sample(data, ENGLISH + CHINESE, given.questions, seed)
        with sides(data, pace=0) as both:
            compare_recall("clean, English and Chinese", both, documents, mixed, 1)
            compare_recall(
                "long papers", both, documents, sample(data, PAPERS, given.questions // 2, seed), 0.5
            )
        # Whether a slow page is waited for is part of the result, so this world keeps its delays.
        with sides(data, pace=1, hostile=True) as both:
            compare_recall("hostile", both, documents, mixed, 0.5)


if __name__ == "__main__":
    main()
