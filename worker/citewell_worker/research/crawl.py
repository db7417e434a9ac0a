"""Crawl: read one page for a job."""

from citewell.errors import CitewellError
from citewell.store import pages
from citewell.store.db import Tx
from citewell_worker.engine.contract import Attempt, Outcome, Step
from citewell_worker.fetch import service
from citewell_worker.research import flow, sources
from citewell_worker.research.library import Shelf
from citewell_worker.research.run import Run
from citewell_worker.text.ranking import fingerprint


async def crawl(attempt: Attempt) -> Outcome:
    step, given = attempt.step, attempt.step.input
    if given["page_id"] and (stored := await attempt.store.run(pages.load, [given["page_id"]])):
        page, method = stored[0], "search"
    else:
        read = await service.read(
            attempt,
            given["url"],
            fresh=given["fresh"],
            patience_seconds=given["patience_seconds"],
            on_slow=lambda: attempt.store.run(_mark_late, step),
        )
        page, method = read.page, read.method
    attempt.shared(Shelf).put(page)
    sample = fingerprint(page.text)
    return flow.outcome(step, lambda run: sources.arrived(run, given["url"], page, method, sample))


def _mark_late(tx: Tx, step: Step) -> None:
    """Lets the sections move on. The fetch goes on, and its page joins their next round."""

    def change(run: Run) -> None:
        source = run.state.sources[sources.key(step.input["url"])]
        if source.status == "pending":
            source.status = "late"

    tx.execute("SELECT 1 FROM jobs WHERE id = %s FOR NO KEY UPDATE", (step.job_id,))
    flow.apply(tx, step, change)


def give_up(tx: Tx, step: Step, error: CitewellError) -> None:
    flow.apply(
        tx, step, lambda run: sources.failed(run, step.input["url"], error.message, step.input["snippet"])
    )
