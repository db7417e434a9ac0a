"""The fleet under load: `python -m bench.fleet [limited] [learned] [scale] [overtake] [--data FOLDER]`.

limited   a batch against a model that takes 8 calls at once and a search that takes 2 a second
learned   the same, with neither limit set
scale     a large batch with no limits: CPU and memory of the whole stack
overtake  single jobs behind a large batch, against the same alone

The stack is the one that `citewell serve` runs. Without FOLDER the corpus is so small that nearly every page
comes from the cache, which flatters the CPU time.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import mean, median
from typing import Any

import psutil

from bench.load import Check, show, topics
from citewell.store import fleet
from tests.support import Stack, eventually
from tests.world import Request, WorldProcess

MODEL_CONCURRENCY, SEARCH_RPS = 8, 2


@contextmanager
def serving(
    options: argparse.Namespace, env: dict[str, Any] | None = None
) -> Iterator[tuple[WorldProcess, Stack]]:
    with (
        WorldProcess(options.data, pace=options.pace) as world,
        Stack(world.env | (env or {}), workers=options.workers) as stack,
    ):
        stack.add_worker("--interactive")
        eventually(lambda: len(stack.store.call(fleet.workers)) == len(stack.workers), 120)
        yield world, stack


def submit(stack: Stack, listed: list[str]) -> str:
    reply = stack.http.post("/v1/batches", json={"topics": listed, "depth": "quick"})
    return str(reply.raise_for_status().json()["id"])


def finish(stack: Stack, batch: str, meanwhile: Callable[[], None] = lambda: None) -> dict[str, int]:
    while True:
        state = stack.http.get(f"/v1/batches/{batch}", params={"wait": 3}).raise_for_status().json()
        meanwhile()
        if state["status"] != "running":
            return dict(state["counts"])


def single(stack: Stack, topic: str) -> tuple[float, int]:
    """Returns a job's seconds and the pages that it read, with nothing from the cache."""
    started = time.perf_counter()
    job = stack.http.post("/v1/jobs", json={"topic": topic, "depth": "quick", "fresh": True}).json()
    while job["status"] in ("queued", "running"):
        job = stack.http.get(f"/v1/jobs/{job['id']}", params={"wait": 60}).json()
    seconds = time.perf_counter() - started
    sources = stack.http.get(f"/v1/jobs/{job['id']}/sources").json()["data"]
    return seconds, sum(source["status"] == "read" for source in sources)


def use_of_limits(ledger: list[Request]) -> tuple[float, float]:
    """The shares of the model's and the search's limits used, from the batch's first call to its last."""
    served = [request for request in ledger if request.status == 200 and request.end]
    seconds = max(request.end for request in served) - min(request.start for request in served)
    busy = sum(request.end - request.start for request in served if request.service == "model")
    searches = sum(request.service == "search" for request in served)
    return busy / seconds / MODEL_CONCURRENCY, searches / seconds / SEARCH_RPS


def limited(options: argparse.Namespace, known: bool = True) -> list[Check]:
    listed, most = topics(options.data, options.limited_topics), 0.01 if known else 0.1
    env = {"CITEWELL_MODEL_CONCURRENCY": MODEL_CONCURRENCY, "CITEWELL_SEARCH_RPS": SEARCH_RPS}
    with serving(options, env if known else {}) as (world, stack):
        world.configure(model_concurrency=MODEL_CONCURRENCY, search_rps=SEARCH_RPS)
        started, batch = time.perf_counter(), submit(stack, listed)
        done, seconds = finish(stack, batch)["completed"], time.perf_counter() - started
        ledger = [request for request in world.ledger() if request.service in ("model", "search")]
        sample = listed[:: max(1, len(listed) // options.singles)]
        sql = """SELECT count(*) FROM jobs JOIN sources ON job_id = jobs.id
                 WHERE topic = ANY(%s) AND sources.status = 'read'"""
        together = stack.store.call(lambda tx: tx.value(sql, (sample,))) / len(sample)
    with serving(options) as (_, stack):
        alone = mean(single(stack, topic)[1] for topic in sample)
    refused = mean(request.status == 429 for request in ledger)
    model, search = use_of_limits(ledger)
    searching = use_of_limits([request for request in ledger if request.service == "search"])[1]
    return [
        Check("Completed", str(done), str(len(listed)), done == len(listed)),
        Check("Time", f"{seconds:.0f} s"),
        Check("Pages read a job, in the batch", f"{together:.1f}", f"{alone:.1f} alone", together >= alone),
        Check("Use of the model's and the search's limit", f"{model:.0%}, {search:.0%}"),
        Check("Use of the tighter limit", f"{max(model, search):.1%}", "90%", max(model, search) >= 0.9),
        Check("Use of the search's, up to the last search", f"{searching:.1%}"),
        Check(f"429s among {len(ledger)} calls", f"{refused:.1%}", f"under {most:.0%}", refused < most),
    ]


def cpu_seconds(stack: Stack) -> dict[str, float]:
    """By part, with its child processes, whether they are running or have ended."""
    parts = {
        "Postgres": [stack.postgres],
        "Redis": [stack.redis],
        "API": [stack.api],
        "workers": stack.workers,
    }
    spent = dict.fromkeys(parts, 0.0)
    for name, members in parts.items():
        for top in (psutil.Process(member.pid) for member in members):
            for process in (top, *top.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    spent[name] += sum(process.cpu_times()[:4])
    return spent


def megabytes(stack: Stack) -> float:
    """Proportional set size, which counts Postgres's shared memory once."""
    total = 0
    for process in stack.processes():
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6


def scale(options: argparse.Namespace) -> list[Check]:
    listed, memory = topics(options.data, options.topics), []
    with serving(options) as (world, stack):
        single(stack, listed[-1])
        before, started = cpu_seconds(stack), time.perf_counter()
        counts = finish(stack, submit(stack, listed), lambda: memory.append(megabytes(stack)))
        seconds = time.perf_counter() - started
        spent = {name: (total - before[name]) / len(listed) for name, total in cpu_seconds(stack).items()}
        steps, attempts = stack.store.call(
            lambda tx: tx.first("SELECT count(*), sum(attempt) FROM steps")
        ).values()
        fetched = len(world.ledger("page"))
    cpu, done = sum(spent.values()), counts["completed"]
    return [
        Check("Completed", str(done), str(len(listed)), done == len(listed)),
        Check("Partial, failed", f"{counts['partial']}, {counts['failed']}"),
        Check("Time, and jobs a minute", f"{seconds:.0f} s, {len(listed) / seconds * 60:.0f}"),
        Check(
            "Steps, attempts and fetches a job",
            ", ".join(f"{n / len(listed):.1f}" for n in (steps, attempts, fetched)),
        ),
        Check("CPU a job", f"{cpu:.2f} s", "0.75 s", cpu <= 0.75),
        *(Check(f"  {name}", f"{part:.3f} s") for name, part in spent.items()),
        Check("Peak memory", f"{max(memory):.0f} MB", "1,500 MB", max(memory) < 1500),
    ]


def overtake(options: argparse.Namespace) -> list[Check]:
    listed = topics(options.data, options.topics + options.singles)
    asked, listed = listed[: options.singles], listed[options.singles :]
    with serving(options) as (_, stack):
        for topic in asked[:2]:
            single(stack, topic)
        alone = median(single(stack, topic)[0] for topic in asked)
        batch = submit(stack, listed)

        def counts() -> dict[str, int]:
            time.sleep(0.5)
            return dict(stack.http.get(f"/v1/batches/{batch}").json()["counts"])

        eventually(lambda: counts()["completed"] >= min(50, len(listed) // 10), 600)
        behind = median(single(stack, topic)[0] for topic in asked)
        left = counts()
    return [
        Check("A single job alone (median)", f"{alone:.1f} s"),
        Check("Behind the batch (median)", f"{behind:.1f} s"),
        Check("Ratio", f"{behind / alone:.2f}", "1.5", behind <= 1.5 * alone),
        Check("Batch topics running at the end", str(left["running"])),
        Check("Batch topics queued at the end", str(left["queued"]), "at least 1", left["queued"] > 0),
    ]


RUNS: dict[str, Callable[[argparse.Namespace], list[Check]]] = {
    "limited": limited,
    "learned": lambda options: limited(options, known=False),
    "scale": scale,
    "overtake": overtake,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", nargs="*", help="by default all four")
    parser.add_argument("--data", type=Path, help="question sets; by default the tests' own corpus")
    parser.add_argument("--topics", type=int, default=1000, help="for scale and overtake")
    parser.add_argument("--limited-topics", type=int, default=100, help="for limited and learned")
    parser.add_argument("--singles", type=int, default=5, help="jobs to compare with")
    parser.add_argument("--workers", type=int, default=1, help="beside the one for single jobs")
    parser.add_argument("--pace", type=float, default=1, help="scales the world's delays")
    given = parser.parse_args()
    if unknown := set(given.runs) - RUNS.keys():
        parser.error(f"unknown run: {unknown.pop()}")
    results = [show(name.capitalize(), RUNS[name](given)) for name in given.runs or RUNS]
    sys.exit(not all(results))
