"""What comes next. Every step's outcome changes the state and then calls `advance`, with the job locked.

new → search → pick → read → compress → evaluate → write → verify → done
 ↑_______________________ gaps _______________|              ↕
                                                           repair
"""

from collections.abc import Callable

from citewell.schemas.common import Problem
from citewell.store.db import Tx
from citewell_worker.engine.contract import Outcome, Step
from citewell_worker.research import sources
from citewell_worker.research.run import Run, snapshot
from citewell_worker.research.state import DATA, EDIT, GATHERING, OPENING, Section, State
from citewell_worker.text.terms import to_script

Change = Callable[[Run], None]
COLLECTIONS = ["collections"]
"""The search chain that stands for the job's collections."""

_MOST_PAGES = 0.6
_WRITERS = {EDIT: "edit", DATA: "data"}


def apply(tx: Tx, step: Step, change: Change) -> None:
    if job := snapshot(tx, step.job_id):
        run = Run(tx, step, job.state)
        change(run)
        advance(run)
        run.save()


def outcome(step: Step, change: Change) -> Outcome:
    return lambda tx: apply(tx, step, change)


def advance(run: Run) -> None:
    state = run.state
    if state.phase in ("approval", "report"):
        return
    # One section's move can free another that stands before it.
    while any([_move(run, section) for section in state.sections]):  # noqa: C419
        pass
    if state.phase == "plan":
        plans_from_hits = state.options.depth == "deep" and state.section(OPENING).stage == "search"
        if not state.planning and not plans_from_hits:
            state.planning = True
            run.add("plan")
    elif all(section.stage in ("done", "dropped") for section in state.sections):
        state.phase = "report"
        run.add("report")


def hurry(run: Run, problem: Problem, *, stop: bool = False) -> None:
    """Writes now, from what was found. With `stop`, whatever is not verified by now gives way to passages."""
    state = run.state
    gathering = [section for section in state.sections if section.stage in GATHERING]
    if state.phase == "report" or not (stop or gathering):
        return
    state.cut(problem)
    state.hurry = "stop" if stop or state.hurry == "stop" else "write"
    run.cancel("plan", "search", "pick", "compress", "evaluate")
    sources.abandon_unread(run)
    state.planning = False
    for section in gathering:
        section.fell_short()
        section.searches = 0
        section.go("compress")
    if stop:
        run.cancel("write", "edit", "data", "verify", "repair")
        for section in state.sections:
            section.busy = False


def _move(run: Run, section: Section) -> bool:
    """Takes a section one stage on, if it can go. Returns whether it did."""
    state = run.state
    if section.busy or section.stage in ("done", "dropped"):
        return False
    if section.stage == "new":
        _begin_round(run, section)
    elif section.stage == "search":
        if section.searches:
            return False
        _choose(run, section)
    elif section.stage == "read":
        if not _has_read_enough(state, section):
            return False
        section.candidates, section.awaited, section.best = [], [], []
        section.go("compress")
    elif not _may_start(state, section):
        return False
    elif _has_nothing_to_do(state, section):
        section.go("done")
    else:
        section.busy = True
        kind = _WRITERS.get(section.id, "write") if section.stage == "write" else section.stage
        run.add(kind, section.title, section=section.id)
    return True


def _begin_round(run: Run, section: Section) -> None:
    state = run.state
    section.round += 1
    section.open_questions = section.open_questions or section.questions
    queries, section.next_queries = section.next_queries, []
    if state.hurry != "no":
        section.go("compress")
        return
    section.go("search")
    options = state.options.model_dump(
        mode="json",
        exclude_defaults=True,
        include={"include_domains", "exclude_domains", "after", "before", "fresh", "provider_options"}
        | {"collections", "search_languages"},
    )
    if state.language == "zh-Hant" and queries:
        # Most Chinese pages are in Simplified script, and not every search engine matches across the two.
        queries = list(dict.fromkeys([*queries, to_script(queries[0], "zh-Hans")]))
    for query in queries:
        section.queries.append(query)
        if query.casefold() in state.used_queries:
            continue
        state.used_queries.append(query.casefold())
        for chain in state.chains:
            section.searches += 1
            count = min(50, max(10, 2 * sources.quota(run, section)))
            run.add("search", query, section=section.id, query=query, chain=chain, count=count, **options)


def _choose(run: Run, section: Section) -> None:
    state = run.state
    if state.source_rule:
        # The first hits were taken before the rule was known.
        section.candidates += [
            hit for hit in state.first_hits if section.id != OPENING and section.round == 1
        ]
    unique = {sources.key(hit.url): hit for hit in sorted(section.candidates, key=lambda hit: hit.score)}
    section.candidates = sources.ranked(list(unique.values()))
    unread = sum(name not in state.sources for name in unique)
    has_choice = state.options.depth != "quick" and unread > sources.quota(run, section)
    if section.id != OPENING and state.has_model and unique and (has_choice or state.source_rule):
        section.go("pick")
    else:
        read(run, section)


def read(run: Run, section: Section) -> None:
    """Starts on the section's candidates, which are in order of promise."""
    section.best = [sources.key(hit.url) for hit in section.candidates[: sources.BEST_HITS]]
    section.go("read")
    sources.take(run, section, sources.quota(run, section))


def _has_read_enough(state: State, section: Section) -> bool:
    def status(name: str) -> str:
        return state.sources[name].status if name in state.sources else "skipped"

    awaited = [status(name) for name in section.awaited]
    if "pending" in awaited or any(status(name) in ("pending", "late") for name in section.best):
        return False
    if awaited.count("late") > len(awaited) * (1 - _MOST_PAGES) and awaited.count("late") > 1:
        return False
    if section.id == OPENING:
        return not any(source.given and source.status == "pending" for source in state.sources.values())
    if state.section(OPENING).stage in ("search", "read"):
        return False
    # A section that found no pages of its own lives on the others'.
    return bool(awaited) or not any(
        other.round == 1 and (other.stage in ("search", "pick") or (other.stage == "read" and other.awaited))
        for other in state.body
    )


def _may_start(state: State, section: Section) -> bool:
    if state.phase == "plan":
        return False
    if section.stage == "compress" and section.id == OPENING:
        return not any(
            other.round <= 1 and other.stage in ("new", "search", "pick", "read") for other in state.body
        )
    if section.stage != "write":
        return True
    if state.is_single and section.id > 0:
        # It is the whole answer, so it needs the topic's own best passages.
        return state.section(OPENING).stage not in GATHERING
    if section.id == DATA:
        return not any(other.stage in GATHERING for other in state.sections)
    if is_written_last(state, section):
        return all(other.stage == "done" for other in state.body)
    return True


def is_written_last(state: State, section: Section) -> bool:
    return section.closing or section.id == EDIT or (section.id == OPENING and state.options.depth != "quick")


def _has_nothing_to_do(state: State, section: Section) -> bool:
    if section.stage != "write":
        return False
    if state.options.format == "sections":
        return True
    return section.id in (OPENING, EDIT) and state.is_single
