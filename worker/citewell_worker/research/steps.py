"""The kinds of research step, and what becomes of a job when one is given up."""

from collections.abc import Awaitable, Callable

from citewell.errors import CitewellError
from citewell.schemas.common import Problem
from citewell.store.db import Tx
from citewell_worker.engine.contract import Attempt, Kind, Outcome, Step
from citewell_worker.fetch import service as fetch
from citewell_worker.model import service as model
from citewell_worker.research import (
    asking,
    compress,
    controls,
    crawl,
    data,
    edit,
    evaluate,
    flow,
    plan,
    repair,
    report,
    search,
    start,
    verify,
    write,
)
from citewell_worker.research.run import Run


def _asks(stage: str, role: str, handler: Callable[[Attempt], Awaitable[Outcome]]) -> Kind:
    """Each of these steps can do without its model, and is queued again to do so if the model fails."""

    def give_up(tx: Tx, step: Step, error: CitewellError) -> None:
        def change(run: Run) -> None:
            section = run.state.section(step.input["section"]) if "section" in step.input else None
            if not step.input.get("without_model"):
                asking.note_failure(run, role, error)
                where = {"section": section.id} if section else {}
                run.add(stage, section.title if section else "", without_model=True, **where)
            elif section:
                section.fell_short()
                section.error, section.searched = Problem(**error.as_json()), False
                section.go("done")

        if stage == "plan" and step.input.get("without_model"):
            start.fail(tx, step, error)
        else:
            flow.apply(tx, step, change)

    return Kind(f"research.{stage}", handler, give_up, deadline_seconds=model.DEADLINE_SECONDS)


KINDS = [
    Kind("research.start", start.start, start.fail),
    Kind("research.approve", controls.approve, start.fail),
    Kind("research.finish", controls.finish),
    Kind("research.alarm", controls.alarm),
    Kind("research.retry", controls.retry, start.fail),
    Kind("research.search", search.search, search.give_up),
    Kind(
        "research.crawl", crawl.crawl, crawl.give_up, max_failures=1, deadline_seconds=fetch.DEADLINE_SECONDS
    ),
    Kind("research.report", report.report, start.fail),
    _asks("plan", "plan", plan.plan),
    _asks("pick", "evaluate", search.pick),
    _asks("compress", "compress", compress.compress),
    _asks("evaluate", "evaluate", evaluate.evaluate),
    _asks("write", "write", write.write),
    _asks("verify", "verify", verify.verify),
    _asks("repair", "write", repair.repair),
    _asks("edit", "write", edit.edit),
    _asks("data", "write", data.data),
]
