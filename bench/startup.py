"""How quickly the command starts, and how much memory an idle stack holds."""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from citewell_cli.stack.process import free_port
from tests.support import Cli
from tests.world import QUESTIONS, default_corpus

FACT = QUESTIONS["fact"]
SETTLE_SECONDS = 5


def write_files(folder: Path, count: int, seed: int) -> Path:
    """The test corpus, then shuffles of its words at about 6 KB a file. Each seed gives other bytes."""
    folder.mkdir()
    corpus, chance = default_corpus(), random.Random(seed)
    corpus = sorted(corpus, key=lambda document: document.id not in FACT.gold_doc_ids)
    words = " ".join(document.text for document in corpus if document.lang == "en").split()
    for number in range(count):
        if number < len(corpus):
            text = f"# {corpus[number].title}\n\n{corpus[number].text}"
        else:
            text = "\n\n".join(" ".join(chance.choices(words, k=100)) for _ in range(10))
        (folder / f"{number}.md").write_text(f"{text}\n\nEdition {seed}.\n", encoding="utf-8")
    return folder


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def ask(cli: Cli, folder: Path) -> float:
    def run() -> None:
        assert FACT.answered_in(cli("ask", FACT.question, folder).stdout), "The digest lacks the answer"

    return seconds(run)


def megabytes(cli: Cli) -> tuple[float, float]:
    """PSS counts a shared page once; RSS counts it in every process."""
    time.sleep(SETTLE_SECONDS)
    memory = [process.memory_full_info() for process in cli.processes()]
    return sum(one.pss for one in memory) / 1e6, sum(one.rss for one in memory) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()

    def row(name: str, value: str, target: str = "") -> None:
        print(f"| {name} | {value} | {target} |", flush=True)

    def median(name: str, measure: Callable[[int], float], target: str = "") -> None:
        row(name, f"{statistics.median(map(measure, range(options.runs))):.2f} s", target)

    print(f"Medians of {options.runs}; {options.files} files; no model.\n")
    print("| Work | Measured | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as work, Cli({"CITEWELL_HOME": f"{work}/home"}, cwd=work) as cli:
        *folders, first = (write_files(Path(work, f"{n}"), options.files, n) for n in range(options.runs + 1))
        median("`citewell --help`", lambda _: seconds(lambda: cli("--help")), "0.3 s")
        row("First `ask`, which creates the database", f"{ask(cli, first):.2f} s")
        median("Warm `ask` over new files, start-up included", lambda n: ask(cli, folders[n]), "6 s")
        median("Warm `ask` over files that it has seen", lambda _: ask(cli, first), "6 s")
        serve = cli.start("serve", "--port", free_port())
        row("`serve` until it answers", f"{seconds(serve.stdout.readline):.2f} s")
        row("Idle `serve`", "{:.0f} MB PSS ({:.0f} MB RSS)".format(*megabytes(cli)), "600 MB")
        median("`ask` with `serve` running", lambda _: ask(cli, first))
        row(
            "Idle `serve` after those jobs", "{:.0f} MB PSS ({:.0f} MB RSS)".format(*megabytes(cli)), "600 MB"
        )
        serve.terminate()
        serve.wait()


if __name__ == "__main__":
    main()
