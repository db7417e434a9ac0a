"""The tools' work. A failure is a result too, so that a workflow can carry on."""

import asyncio
import re
from typing import Any, TypeVar

from citewell.errors import CitewellError, Invalid
from citewell.schemas.tools import (
    FetchInput,
    FetchOutput,
    SearchInput,
    SearchOutput,
    SearchResult,
    ToolResult,
)
from citewell_api.context import Context
from citewell_api.tools import steps

Output = TypeVar("Output", bound=ToolResult)

_SEARCH_SECONDS = 45
_FETCH_SECONDS = 100
# With `need_content`, this many of the best results that came without their text are read, for this long.
_CONTENT_PAGES = 10
_CONTENT_SECONDS = 10
_HINTS = {
    "empty_query": 'Send some words as `query`, such as {"query": "postgres skip locked"}.',
    "bad_url": "Send a whole address as `url`, starting with https://.",
    "invalid": "Change the request as the error says.",
    "no_worker": "Check that a worker is running: `citewell doctor`.",
    "no_results": "Try other words.",
    "over_quota": "Wait until midnight UTC, or ask the server's operator for a larger quota.",
    "rate_limited": "Wait a little, then try again.",
    "timeout": "Try again later.",
    "unavailable": "Try again later.",
} | dict.fromkeys(
    ("bad_key", "out_of_credit", "bad_setting", "bad_reply"),
    "Ask the server's operator to mend the setting. `citewell doctor` checks each provider.",
)


def _failed(output: Output, error: CitewellError, hint: str) -> Output:
    output.success, output.error, output.code = False, error.message, error.code
    output.hint = _HINTS.get(error.code, hint)
    output.markdown = f"**Failed:** {_text(output.error)}\n\n{output.hint}"
    return output


def _text(text: str) -> str:
    """Words from outside, which must not become links, images or HTML."""
    return re.sub(r"([\\\[\]<])", r"\\\1", " ".join(text.split()))


def _link(title: str, url: str) -> str:
    if not url.lower().startswith(("http://", "https://")):
        return _text(title)
    address = re.sub(r"[\x00-\x20()<>\\]", lambda match: f"%{ord(match[0]):02X}", url)
    return f"[{_text(title)}]({address})"


def _listing(results: list[SearchResult]) -> str:
    blocks = []
    for number, result in enumerate(results, 1):
        about = " · ".join(str(part) for part in (result.site_name, result.published_at) if part)
        blocks += [
            f"### {number}. {_link(result.title, result.url)}",
            _text(about),
            result.content or _text(result.snippet),
        ]
    return "\n\n".join(filter(None, blocks)) or "No results."


def _merged(replies: list[dict[str, Any]]) -> list[SearchResult]:
    """Takes each provider's best in turn, one result a page."""
    ranked = [
        pair for reply in replies for pair in enumerate(zip(reply["keys"], reply["results"], strict=True))
    ]
    found: dict[str, Any] = {}
    for _, (key, result) in sorted(ranked, key=lambda pair: pair[0]):
        found.setdefault(key, result)
    return [SearchResult.model_validate(result) for result in found.values()]


async def search(ctx: Context, owner: str, request: SearchInput) -> SearchOutput:
    output = SearchOutput(query=request.query)
    try:
        if not request.query:
            raise Invalid("The query is empty.", code="empty_query")
        chains = ctx.settings.web_chains(request.providers, merge=request.merge)
        chains += ctx.settings.knowledge_chains(request.providers) if request.providers else []
        replies = await asyncio.gather(
            *(
                steps.run(
                    ctx,
                    "tool.search",
                    {"request": request.model_dump(), "chain": chain},
                    owner,
                    _SEARCH_SECONDS,
                )
                for chain in chains
            ),
            return_exceptions=True,
        )
        answered = [reply for reply in replies if isinstance(reply, dict)]
        output.results = _merged(answered)[: request.count]
        for reply in replies:
            if isinstance(reply, BaseException) and not (output.results and isinstance(reply, CitewellError)):
                raise reply
    except CitewellError as error:
        return _failed(output, error, "Try other words.")
    if request.need_content:
        lacking = [result for result in output.results if not result.content][:_CONTENT_PAGES]
        asked = [
            FetchInput(url=result.url[:10_000], max_chars=request.max_chars, fresh=request.fresh)
            for result in lacking
        ]
        pages = await asyncio.gather(*(fetch(ctx, owner, one, _CONTENT_SECONDS) for one in asked))
        for result, page in zip(lacking, pages, strict=True):
            result.content = page.content
    output.markdown = _listing(output.results)
    return output


async def fetch(
    ctx: Context, owner: str, request: FetchInput, seconds: float = _FETCH_SECONDS
) -> FetchOutput:
    try:
        if not request.url:
            raise Invalid("The address is empty.", code="bad_url")
        output = FetchOutput.model_validate(
            await steps.run(ctx, "tool.fetch", {"request": request.model_dump()}, owner, seconds)
        )
    except CitewellError as error:
        return _failed(FetchOutput(url=request.url), error, "Use another source.")
    output.markdown = f"# {_link(output.title, output.url)}\n\n{output.content}"
    return output
