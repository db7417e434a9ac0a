"""Run gpt-researcher alone against the test world, installing it first if need be."""

import argparse
import random
import statistics

from bench.peer import evidence_recall, research, wordings
from tests.world import QUESTIONS, WorldProcess, default_corpus, load_corpus

parser = argparse.ArgumentParser(prog="python -m bench.peer", description=__doc__)
parser.add_argument("--data", help="a folder of labelled questions (default: the tests' small corpus)")
parser.add_argument("--python", help="a Python 3.12 to install the peer on (default: python3.12 on PATH)")
parser.add_argument("--questions", type=int, default=1)
parser.add_argument("--at-once", type=int, default=1)
parser.add_argument("--deep", action="store_true")
parser.add_argument("--hostile", action="store_true")
parser.add_argument("--pace", type=float, default=1.0)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

documents, labelled = load_corpus(args.data) if args.data else (default_corpus(), list(QUESTIONS.values()))
random.Random(args.seed).shuffle(labelled)
questions = [question for question in labelled[: args.questions * 2] if wordings(question, documents)]
questions = questions[: args.questions]
with WorldProcess(args.data, pace=args.pace, hostile=args.hostile, seed=args.seed) as world:
    asked = [question.question for question in questions]
    run = research(world, asked, deep=args.deep, at_once=args.at_once, python=args.python)

count = len(run.reports)
prompts = [report.writing_prompts for report in run.reports]
for name, value in {
    "reports": f"{count}, {sum(report.failed for report in run.reports)} failed",
    "seconds, median": f"{statistics.median(report.seconds for report in run.reports):.1f}",
    "CPU seconds, mean": f"{run.cpu_seconds / count:.1f}",
    "pages read, mean": f"{statistics.mean(len(report.pages) for report in run.reports):.1f}",
    "tokens in, mean": f"{run.tokens_in / count:,.0f}",
    "tokens out, mean": f"{run.tokens_out / count:,.0f}",
    "evidence recall": f"{evidence_recall(zip(questions, prompts, strict=True), documents):.0%}",
}.items():
    print(f"{name:20}{value}")
