"""Jobs under faults: `python -m bench.faults [--jobs 200] [--workers 3] [--seed 0] [--data FOLDER]`.

While clients submit and watch jobs, workers are killed and frozen, Redis is restarted empty, Postgres is
crash-stopped and the API is restarted, in a seeded order at seeded times. Each worker has its own folder.
"""

import argparse
import json
import random
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from bench.load import Check, show, topics
from citewell.settings import Settings
from tests.support import Stack
from tests.world import WorldProcess

FAULTS = ("kill", "freeze", "redis", "postgres", "api")
LEASE_SECONDS = Settings().lease_seconds
RESUME_SECONDS = 20
PATIENCE_SECONDS = 150

# A record of every change of state that does not rest on the engine's own counters.
AUDIT = """
CREATE TABLE audit (n bigserial, step bigint, was text, state text, worker text, at float);
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO audit (step, was, state, worker, at)
    VALUES (NEW.id, OLD.state, NEW.state, NEW.worker, extract(epoch FROM clock_timestamp()));
    RETURN NULL;
END $$;
CREATE TRIGGER audit AFTER UPDATE OF state ON steps FOR EACH ROW EXECUTE FUNCTION audit();
"""


@dataclass
class Fault:
    kind: str
    began: float
    ended: float
    pid: int


def research(stack: Stack, number: int, topic: str) -> tuple[str, list[dict[str, Any]]]:
    """Acts as a client that tries again. Returns the job's id and the events that it saw live."""
    job, seen = "", []
    headers = {"Authorization": f"Bearer {stack.key}", "Idempotency-Key": str(number)}
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(httpx.HTTPError, WebSocketException, OSError):
            if not job:
                reply = stack.http.post("/v1/jobs", json={"topic": topic, "depth": "quick"}, headers=headers)
                job = reply.raise_for_status().json()["id"]
            url = f"ws{stack.url[4:]}/v1/jobs/{job}/ws?after={seen[-1]['seq'] if seen else 0}"
            with connect(url, additional_headers=headers, proxy=None) as socket:
                while True:
                    seen.append(json.loads(socket.recv(deadline - time.monotonic())))
                    if seen[-1]["type"] == "job.ended":
                        return job, seen
        time.sleep(0.3)
    return job, seen


def inflict(stack: Stack, kind: str, chance: random.Random, lease: float) -> Fault:
    worker, began = chance.choice(stack.workers), time.time()
    pid, outage = worker.pid, chance.uniform(0.05, 0.25) * lease
    if kind == "freeze":
        worker.send(signal.SIGSTOP)
        time.sleep(chance.uniform(0.7, 1.5) * lease)
        worker.send(signal.SIGCONT)
    elif kind == "postgres":
        stack.servers.crash_postgres()
        time.sleep(outage)
        stack.servers.start_postgres()
    else:
        part = {"kill": worker, "redis": stack.redis, "api": stack.api}[kind]
        part.kill()
        time.sleep(outage)
        part.restart()
    return Fault(kind, began, time.time(), pid)


def slowest_recovery(faults: list[Fault], audit: list[dict[str, Any]], pids: dict[str, int]) -> float:
    """The longest that a step stood still after a fault, leaving out the time that a server was down."""
    outages = [fault for fault in faults if fault.kind in ("redis", "postgres")]
    changes: dict[int, list[dict[str, Any]]] = {}
    for change in audit:
        changes.setdefault(change["step"], []).append(change)
    slowest = 0.0
    for fault in faults:
        start = fault.ended if fault in outages else fault.began
        for history in changes.values():
            last = next((change for change in reversed(history) if change["at"] <= start), None)
            later = [change for change in history if change["at"] > start]
            if fault in outages:
                stopped = history[0]["created"] <= start and (
                    not last or last["state"] in ("ready", "waiting")
                )
            else:
                lost = last and last["state"] == "running" and pids.get(last["worker"]) == fault.pid
                stopped = lost and fault.kind != "api"
            if stopped and later:
                end = next((change for change in later if change["state"] != "ready"), later[-1])["at"]
                down = sum(max(0, min(end, it.ended) - max(start, it.began)) for it in outages)
                slowest = max(slowest, end - start - down)
    return slowest


def is_sound(stored: list[dict[str, Any]], seen: list[dict[str, Any]]) -> bool:
    numbered = [event["seq"] for event in stored] == list(range(1, len(stored) + 1))
    once = Counter(
        (event["type"], event["data"].get("section"), event["data"].get("url"), event["data"].get("query"))
        for event in stored
        if event["type"] not in ("job.waiting", "section.stage", "findings.kept")
    )
    whole = all(
        once[type, None, None, None] for type in ("job.queued", "job.started", "plan.ready", "job.ended")
    )
    return numbered and whole and max(once.values()) == 1 and stored == seen


def run(
    jobs: int = 200,
    workers: int = 3,
    seed: int = 0,
    data: Path | None = None,
    pace: float = 1,
    lease: float = LEASE_SECONDS,
    clients: int = 12,
    most_faults: int | None = None,
    tell: Callable[[str], None] = print,
) -> list[Check]:
    chance, faults, kinds, started = random.Random(seed), [], [], time.monotonic()
    with (
        WorldProcess(data, pace=pace) as world,
        Stack(world.env | {"CITEWELL_LEASE_SECONDS": lease}, workers=workers) as stack,
        ThreadPoolExecutor(clients) as pool,
    ):

        def rows(sql: str) -> list[dict[str, Any]]:
            return stack.store.call(lambda tx: tx.all(sql))

        stack.store.call(lambda tx: tx.execute(AUDIT))
        stack.http.get("/healthz")
        watched = [pool.submit(research, stack, *numbered) for numbered in enumerate(topics(data, jobs))]
        while not rows("SELECT 1 FROM audit LIMIT 1"):
            time.sleep(0.1)
        while len(faults) != most_faults:
            time.sleep(chance.uniform(0.05, 0.4) * lease)
            if not (left := sum(not job.done() for job in watched)):
                break
            kinds = kinds or chance.sample(FAULTS, len(FAULTS))
            tell(f"{time.monotonic() - started:5.0f} s  {left:4} jobs left  {kinds[-1]}")
            faults.append(inflict(stack, kinds.pop(), chance, lease))

        reports = sound = 0
        for job, seen in (future.result() for future in watched):
            report = stack.http.get(f"/v1/jobs/{job}/report")
            state = stack.http.get(f"/v1/jobs/{job}").json()
            if state.get("status") == "completed" and report.is_success and report.json()["claims"]:
                reports += 1
            else:
                tell(f"{job}: {state.get('status')} {state.get('error')}")
            stored = stack.http.get(f"/v1/jobs/{job}/events", params={"limit": 1000}).json().get("data", [])
            sound += is_sound(stored, seen)
        audit = rows("""SELECT audit.*, extract(epoch FROM created_at)::float AS created
                        FROM audit JOIN steps ON steps.id = step ORDER BY n""")
        pids = {row["id"]: row["pid"] for row in rows("SELECT id, pid FROM workers")}
        [totals] = rows("""
            SELECT (SELECT count(*) FROM jobs) AS jobs, count(*) AS steps, sum(crashes) AS interrupted,
                   count(*) FILTER (WHERE paid) AS paid, sum(crashes) FILTER (WHERE paid) AS paid_interrupted
            FROM (SELECT crashes, id IN (SELECT step_id FROM model_calls) AS paid FROM steps) AS each""")
        repeated = len(world.ledger("model")) - totals["paid"]
        errors = [line for line in stack.logs().splitlines() if '"level":"error"' in line]
        for line in errors[:5]:
            tell(line)

    reopened = sum(change["was"] in ("done", "failed", "cancelled") for change in audit)
    slowest, in_flight = slowest_recovery(faults, audit, pids), totals["paid_interrupted"] or 0
    count = Counter(fault.kind for fault in faults)
    return [
        *(Check(f"Faults: {kind}", str(count[kind]), "at least 1", count[kind] > 0) for kind in FAULTS),
        Check("Steps, and those that lost their worker", f"{totals['steps']}, {totals['interrupted']}"),
        Check("Jobs stored", str(totals["jobs"]), str(jobs), totals["jobs"] == jobs),
        Check("Completed with a report", str(reports), str(jobs), reports == jobs),
        Check("Finished steps that ran again", str(reopened), "0", not reopened),
        Check("Model calls repeated", str(repeated), f"{in_flight} in flight", repeated <= in_flight),
        Check("Event logs whole, and seen once each, live", str(sound), str(jobs), sound == jobs),
        Check("Slowest recovery", f"{slowest:.1f} s", f"{RESUME_SECONDS} s", slowest <= RESUME_SECONDS),
        Check("Errors logged", str(len(errors))),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path, help="a question set; by default the tests' own corpus")
    parser.add_argument("--pace", type=float, default=1, help="scales the world's delays")
    parser.add_argument(
        "--lease", type=float, default=LEASE_SECONDS, help="seconds; the faults' lengths scale with it"
    )
    parser.add_argument("--clients", type=int, default=12, help="jobs under way at once")
    sys.exit(not show("Jobs under faults", run(**vars(parser.parse_args()))))
