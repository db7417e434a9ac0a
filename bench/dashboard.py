"""How fast the dashboard's pages are served, and how the two busiest behave in a browser.

python -m bench.dashboard [--jobs 10000] [--events 5000] [--rows 10000]
"""

import argparse
import statistics
import time

import httpx
from playwright.sync_api import expect, sync_playwright

from citewell.schemas.jobs import Status
from citewell.store import events, lifecycle
from citewell.store.db import as_json
from tests.dashboard.browsing import Visitor, launch
from tests.dashboard.samples import add_job, add_report, research_events, sample
from tests.support import Stack, no_search

TARGET_MS = 150
STEPS_A_JOB = 40
SECTIONS = 8
WATCH_TASKS = """window.longest = 0;
new PerformanceObserver(
  (list) => (longest = Math.max(longest, ...list.getEntries().map((t) => t.duration))))
  .observe({ type: "longtask", buffered: true });"""


def fill(tx, jobs):
    """Jobs that ended over the last four hours, with their steps and model calls."""
    tx.execute(
        """INSERT INTO jobs (id, owner, topic, options, status, error, created_at, finished_at)
           SELECT 'job_' || lpad(n::text, 25, '0'), 'admin', 'What became of harbour number ' || n, '{}',
                  CASE WHEN n %% 20 = 0 THEN 'failed' ELSE 'completed' END,
                  CASE WHEN n %% 20 = 0 THEN %(error)s END, at - interval '1 min', at
           FROM generate_series(1, %(jobs)s) n,
                LATERAL (SELECT now() - interval '4 h' * (1 - n::float / %(jobs)s) AS at) ended""",
        {"jobs": jobs, "error": {"code": "no_evidence", "message": "Nothing was found."}},
    )
    add_steps(tx, "finished_at IS NOT NULL", STEPS_A_JOB)
    tx.execute(
        """INSERT INTO model_calls
               (step_id, owner, role, model, prompt, input_tokens, output_tokens, cost, at)
           SELECT id, owner, 'write', 'small', '', 2000, 200, 0.001, finished_at
           FROM steps WHERE id % 4 = 0"""
    )


def add_steps(tx, which, each):
    failed = """jsonb_build_object(
        'attempt', 1, 'started_at', created_at, 'at', created_at, 'code', 'timeout', 'message', 'Slow.')"""
    tx.execute(
        f"""INSERT INTO steps (job_id, owner, kind, label, input, priority, state, attempt, errors, worked,
                               run_after, created_at, changed_at, finished_at)
            SELECT id, owner, 'research.crawl', 'https://harbour.example/' || n, '{{}}', 0, 'done', 1,
                   CASE WHEN n % 20 = 0 THEN jsonb_build_array({failed}) ELSE '[]' END,
                   '0.4 s', created_at, created_at, created_at, created_at + '1 s'
            FROM jobs, generate_series(1, {each}) n WHERE {which} ORDER BY id"""
    )


def add_busy_job(tx, count):
    section = {"title": "Fares", "stage": "reading", "round": 3, "pages": 40, "findings": 60}
    progress = {"stage": "reading", "sections": [section | {"id": n} for n in range(1, SECTIONS + 1)]}
    job = add_job(tx, "A very long job", "running", progress=progress)
    told = [event for n in range(count) for event in research_events(n % SECTIONS + 1)]
    events.emit_all(tx, job, told[:count])
    add_steps(tx, f"id = '{job}'", count // 2)
    return job


def add_long_report(tx):
    """About 400 claims, twice as many as a deep report has."""
    job = add_report(tx)
    report = tx.value("SELECT report FROM reports WHERE job_id = %s", (job,))
    report["sections"] *= 50
    tx.execute("UPDATE reports SET report = %s WHERE job_id = %s", (as_json(report), job))
    return job


def add_batch(stack, rows):
    """Half of it has ended, with reports."""
    topics = [f"Who runs harbour number {n}?" for n in range(rows)]
    batch = stack.http.post("/v1/batches", json={"topics": topics}).raise_for_status().json()["id"]
    with stack.store.transaction() as tx:
        tx.execute(
            """WITH ended AS (UPDATE jobs SET status = 'completed', started_at = now(), finished_at = now()
                              FROM batch_rows r WHERE id = job_id AND r.batch_id = %s AND position <= %s
                              RETURNING id)
               INSERT INTO reports SELECT id, %s FROM ended""",
            (batch, rows // 2, as_json(sample()[0])),
        )
    return batch


def serve_times(client, path, repeats):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        client.get(path).raise_for_status()
        times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times), statistics.quantiles(times, n=20, method="inclusive")[-1]


def watch(browser, stack, path, change, rounds=10):
    """`change(n)` alters what is stored and returns what the page should then show."""
    page = Visitor(browser, stack.url, stack.key).page
    page.add_init_script(WATCH_TASKS)
    started = time.perf_counter()
    page.goto(path)
    loaded, delays = time.perf_counter() - started, []
    for n in range(rounds):
        selector, text = stack.store.call(change, n)
        started = time.perf_counter()
        page.wait_for_function(
            "([at, text]) => document.querySelector(at).textContent.includes(text)", arg=[selector, text]
        )
        delays.append(time.perf_counter() - started)
    expect(page.locator("#offline")).to_be_hidden()
    longest = page.evaluate("longest")
    page.context.close()
    return f"{loaded * 1000:8.0f} {max(delays) * 1000:14.0f} {f'{longest:.0f}' if longest else '< 50':>13}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"jobs": 10_000, "events": 5_000, "rows": 10_000, "repeats": 40}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    with Stack(no_search(), workers=0) as stack, httpx.Client(base_url=stack.url, trust_env=False) as client:
        stack.store.call(fill, given.jobs)
        busy, report = stack.store.call(add_busy_job, given.events), stack.store.call(add_long_report)
        batch = add_batch(stack, given.rows)
        stack.store.call(lambda tx: tx.execute("ANALYZE"))
        stack.http.post("/v1/collections", json={"name": "handbook"})
        shared = stack.http.post(f"/v1/jobs/{report}/share").json()["url"].removeprefix(stack.url)
        page = stack.http.get(f"/v1/jobs/{report}/sources").json()["data"][0]["page_id"]
        client.post("/sign-in", data={"key": stack.key}, headers={"Origin": stack.url})
        paths = [
            *("/", "/jobs", "/jobs?status=failed", "/jobs?search=number+7&batches=1", "/jobs?search=none"),
            *(f"/jobs/{report}{end}" for end in ("", "/claims/1", f"/pages/{page}", "/sources")),
            *(f"/jobs/{busy}{end}" for end in ("", "/timeline", "/log")),
            *(f"/batches/{batch}{end}" for end in ("", f"?after={given.rows - 50}", "?status=failed")),
            *(shared, "/batches", "/batches/new", "/collections", "/collections/handbook", "/fleet"),
            *(f"/settings/{tab}" for tab in ("models", "search", "limits", "keys")),
        ]
        names = {report: "REPORT", busy: "BUSY", batch: "BATCH", page: "PAGE", shared: "/share/TOKEN"}
        print(f"{given.jobs:,} jobs, one with {given.events:,} events, and a batch of {given.rows:,} rows\n")
        print(f"{'Page':40} {'p50 ms':>8} {'p95 ms':>8}   target {TARGET_MS} ms")
        for path in paths:
            p50, p95 = serve_times(client, path, given.repeats)
            for id, name in names.items():
                path = path.replace(id, name)
            print(f"{path:40} {p50:8.1f} {p95:8.1f}   {'met' if p95 <= TARGET_MS else 'MISSED'}")

        def more_events(tx, n):
            events.emit_all(tx, busy, research_events(1, f" mark {n}.") * 10)
            return "#section-1", f"mark {n}."

        def one_more_row(tx, n):
            job = tx.value(
                "SELECT job_id FROM batch_rows WHERE batch_id = %s AND position = %s", (batch, given.rows - n)
            )
            lifecycle.end(tx, job, Status.CANCELLED)
            events.emit(tx, batch, "batch.progress")
            return f"#{job}", "Cancelled"

        print(f"\n{'In Chromium':40} {'load ms':>8} {'slowest update':>14} {'longest task':>13}")
        with sync_playwright() as playwright, launch(playwright) as browser:
            print(f"{'The busy job':40} {watch(browser, stack, f'/jobs/{busy}', more_events)}")
            last_rows = f"/batches/{batch}?after={given.rows - 50}"
            print(f"{'The batch':40} {watch(browser, stack, last_rows, one_more_row)}")


if __name__ == "__main__":
    main()
