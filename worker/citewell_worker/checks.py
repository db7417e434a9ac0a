"""One real call to a part of the set-up, for `citewell doctor` and the dashboard's Test buttons."""

import contextlib
import socket
import time
from collections.abc import Awaitable, Callable

from citewell import logs
from citewell.errors import CitewellError, Invalid, Refused
from citewell.schemas.tools import Check
from citewell_worker.engine.contract import Attempt, Kind, Outcome
from citewell_worker.fetch import browser, readers
from citewell_worker.model import service as model
from citewell_worker.search import service as search
from citewell_worker.search.hits import SearchRequest

# Only the reader service fetches it, and its makers keep it for such examples.
_READER_PAGE = "https://example.com/"
_HINTS = {
    "rate_limited": "The service works but is busy. Try again soon, or lower the fleet's limit for it.",
    "timeout": "Check that the service is up and that the workers can reach it.",
    "unavailable": "Check that the service is up and that the workers can reach it.",
}


async def _worker(attempt: Attempt, _: str) -> str:
    return f"A worker on {socket.gethostname()} ran a step."


async def _model(attempt: Attempt, name: str) -> str:
    name = name or "write"
    if not (role := attempt.settings.role(name)):
        raise Invalid("No model is set. Set CITEWELL_MODEL, with OPENAI_BASE_URL and OPENAI_API_KEY.")
    await model.ask(attempt, name, model.Prompt("check", "Answer in one word.", "Say OK.", max_tokens=20))
    return f"{role.label} answered."


async def _search(attempt: Attempt, name: str) -> str:
    settings = attempt.settings
    if name.startswith("dify"):
        settings.web_providers(["dify"])
        datasets = [f"dify:{dataset}" for dataset in settings.dify_datasets]
        name = name if name in datasets else datasets[0]
    else:
        name = settings.web_providers([name] if name else [])[0]
    request = SearchRequest("database", count=5, fresh=True, need_content=False)
    hits, label = await search.search(attempt, request, [name]), search.provider_of(name).label
    return f'{label} answered "{request.query}" with {len(hits)} result{"s" * (len(hits) != 1)}.'


async def _reader(attempt: Attempt, name: str) -> str:
    if name not in attempt.settings.page_readers():
        raise Invalid(f"The reader {name!r} is not set up.")
    document = await readers.read(attempt, name, _READER_PAGE, True, contextlib.nullcontext())
    return f"{readers.service(attempt, name).label} read {len(document.text):,} characters of {_READER_PAGE}."


async def _browser(attempt: Attempt, _: str) -> str:
    async with browser.open_tab(attempt, private=False) as tab:
        if await tab.run("6 * 7") != 42:
            raise Refused("Chromium started but runs no script. Install it again.")
        running = attempt.shared(browser.Pool).running
    assert running
    sandbox = "in its sandbox" if running.sandboxed else "without its sandbox, which is not available here"
    return f"Chromium {running.browser.version} ran a script, {sandbox}."


_CHECKS: dict[str, Callable[[Attempt, str], Awaitable[str]]] = {
    "worker": _worker,
    "model": _model,
    "search": _search,
    "reader": _reader,
    "browser": _browser,
}


async def _run(attempt: Attempt) -> Outcome:
    target = attempt.step.input["target"]
    kind, _, name = target.partition(":")
    started = time.monotonic()
    try:
        if kind not in _CHECKS:
            raise Invalid(f"There is no check named {target!r}.")
        check = Check(target=target, ok=True, detail=await _CHECKS[kind](attempt, name))
    except CitewellError as error:
        check = Check(target=target, ok=False, detail=logs.redact(error.message), hint=_HINTS.get(error.code))
    check.seconds = round(time.monotonic() - started, 2)
    return lambda tx: check.model_dump()


KINDS = [Kind("check.run", _run, max_failures=1)]
