"""The steps behind the stand-alone tools. They share the jobs' limits and cache."""

from citewell.errors import RateLimited, Refused
from citewell.schemas.tools import FetchInput, FetchOutput, SearchInput, SearchResult
from citewell_worker.engine.contract import Attempt, Kind, Outcome
from citewell_worker.fetch import service as fetch
from citewell_worker.search import service as search
from citewell_worker.search.hits import SearchRequest
from citewell_worker.search.urls import canonical


def _cut(text: str, max_chars: int) -> str:
    if len(text) <= max_chars:
        return text
    return f"{text[:max_chars]}\n\n[Truncated: the first {max_chars:,} of {len(text):,} characters]"


async def _search(attempt: Attempt) -> Outcome:
    asked = SearchInput.model_validate(attempt.step.input["request"])
    search.check_options(asked.provider_options)
    request = SearchRequest(
        asked.query,
        asked.count,
        asked.language,
        fresh=asked.fresh,
        options=asked.provider_options,
        need_content=asked.need_content,
        question=asked.ori_question,
    )
    try:
        hits = await search.search(attempt, request, attempt.step.input["chain"])
    except RateLimited as error:
        # A job can wait out a long limit. A workflow that is holding a connection cannot.
        if (error.retry_after_seconds or 0) > search.LONG_PAUSE_SECONDS:
            raise Refused(error.message, code=error.code) from error
        raise
    results = [
        SearchResult(
            title=hit.title,
            url=hit.url,
            snippet=hit.snippet,
            content=_cut(hit.text or "", asked.max_chars) if asked.need_content else "",
            site_name=hit.site,
            published_at=hit.published_at,
            authority=hit.authority,
            score=hit.score,
            provider=hit.provider,
        )
        for hit in hits
    ]
    rows = [result.model_dump(mode="json") for result in results]
    return lambda tx: {"results": rows, "keys": [canonical(hit.url) for hit in hits]}


async def _fetch(attempt: Attempt) -> Outcome:
    asked = FetchInput.model_validate(attempt.step.input["request"])
    read = await fetch.read(attempt, asked.url, fresh=asked.fresh)
    page = read.page
    output = FetchOutput(
        url=page.url,
        title=page.title,
        content=_cut(page.text, asked.max_chars),
        truncated=len(page.text) > asked.max_chars,
        total_chars=len(page.text),
        published_at=page.published_at,
        method=read.method,
    )
    return lambda tx: output.model_dump(mode="json")


KINDS = [
    Kind("tool.search", _search, max_failures=2),
    Kind("tool.fetch", _fetch, max_failures=1, deadline_seconds=fetch.DEADLINE_SECONDS),
]
