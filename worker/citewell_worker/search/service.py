"""A search from a step: the cache, the fleet's limits, the operators and the fallbacks."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cache
from importlib import import_module
from typing import Any

from pydantic import TypeAdapter, ValidationError

from citewell.errors import CitewellError, Invalid, KeyRejected, RateLimited, Refused, Unavailable
from citewell.settings import Settings
from citewell.settings.sources import KEYLESS_PROVIDERS, SEARCH_PROVIDERS
from citewell.store.cache import Entry
from citewell_worker.cache import Fetched, once
from citewell_worker.engine.contract import Again, Attempt, Service
from citewell_worker.parsing import Parser
from citewell_worker.search import filters
from citewell_worker.search.hits import Hit, SearchRequest
from citewell_worker.search.provider import Ask, Provider
from citewell_worker.search.query import of_request, parse
from citewell_worker.search.urls import canonical, is_web
from citewell_worker.text.document import Unreadable
from citewell_worker.text.walls import is_wall
from citewell_worker.wire import Call

NAMES = (*SEARCH_PROVIDERS, *KEYLESS_PROVIDERS, "dify")
_CALL_SECONDS = 20
# A provider that asks for a longer pause than this is passed over, if there is another.
LONG_PAUSE_SECONDS = 10


@cache
def provider_of(name: str) -> Provider:
    """`name` may be `dify:<dataset>`."""
    provider: Provider = import_module(f"citewell_worker.search.providers.{name.partition(':')[0]}").PROVIDER
    return provider


def check_options(provider_options: Mapping[str, Mapping[str, Any]]) -> None:
    """Raises `Invalid` for an option not on its provider's list, so that none can set a key or address."""
    for name, options in provider_options.items():
        if name not in NAMES:
            raise Invalid(
                f"provider_options: {name!r} is not a search provider. Choose from {', '.join(NAMES)}."
            )
        known = provider_of(name).options
        for option, value in options.items():
            if option not in known:
                raise Invalid(
                    f"provider_options.{name}: {option!r} is not one of: {', '.join(known) or 'none'}."
                )
            try:
                TypeAdapter(known[option]).validate_python(value, strict=True)
            except ValidationError as error:
                raise Invalid(f"provider_options.{name}.{option}: {error.errors()[0]['msg']}.") from None


async def search(attempt: Attempt, request: SearchRequest, chain: Sequence[str]) -> list[Hit]:
    """Asks the first provider of `chain` that works. Call it once a step: it keeps its place in the input."""
    place = attempt.step.input.get("search") or {}
    if place.get("failures") != attempt.step.failures:
        # The engine is retrying the whole chain.
        place = {"failures": attempt.step.failures, "at": 0, "errors": [], "retries": 0, "outage": False}
    at = min(place["at"], len(chain) - 1)
    while at + 1 < len(chain) and await attempt.is_down(_service(attempt.settings, chain[at])):
        at += 1
    try:
        hits = await _search_one(attempt, request, chain[at])
    except (Unavailable, KeyRejected, Refused) as error:
        if at + 1 == len(chain):
            if isinstance(error, RateLimited):
                raise
            raise _of_chain(error, place) from error
        if (pause := _pause_before_retry(error, place["retries"])) is not None:
            place = {**place, "at": at, "retries": place["retries"] + 1}
            raise Again(delay_seconds=pause, search=place) from error
        errors = [*place["errors"], error.message]
        outage = place["outage"] or isinstance(error, Unavailable)
        raise Again(
            search={**place, "at": at + 1, "errors": errors, "retries": 0, "outage": outage}
        ) from error
    if not hits and place["errors"]:
        # The provider that failed might have found something.
        raise _of_chain(Refused(f"{provider_of(chain[at]).label} found nothing.", code="no_results"), place)
    return hits


def _pause_before_retry(error: CitewellError, retries: int) -> float | None:
    """None if the next provider is the better bet. A time-out, for one, has cost long enough already."""
    if isinstance(error, RateLimited):
        pause = 1 if error.retry_after_seconds is None else error.retry_after_seconds
        return pause if retries < 3 and pause <= LONG_PAUSE_SECONDS else None
    return 0.5 if error.code in ("unavailable", "bad_reply") and not retries else None


def _of_chain(last: CitewellError, place: Mapping[str, Any]) -> CitewellError:
    message = " ".join([*place["errors"], last.message])
    return Unavailable(message) if place["outage"] else type(last)(message, code=last.code)


def _service(settings: Settings, name: str) -> Service:
    provider, name = provider_of(name), name.partition(":")[0]
    rate = min(filter(None, (settings.search_rps, provider.requests_per_second)), default=None)
    return Service(
        f"search:{name}", provider.label, settings.keys_of(name), provider.concurrency, rate and rate * 60
    )


async def _with_plain_text(attempt: Attempt, hit: Hit) -> Hit:
    """A provider's copy of a page must read as one of ours would: no link markup, and never a challenge."""
    if not hit.text or hit.private:
        return hit
    try:
        data = hit.text.encode(errors="replace")
        document = await attempt.shared(Parser).read(data, name="page.md", content_type="text/markdown")
    except Unreadable:
        return replace(hit, text=None)
    return replace(hit, text=None if is_wall(hit.title, document.text, scripted=False) else document.text)


async def _search_one(attempt: Attempt, request: SearchRequest, name: str) -> list[Hit]:
    settings, provider = attempt.settings, provider_of(name)
    service = _service(settings, name)
    name, _, dataset = name.partition(":")
    query = of_request(request)
    query.parts = query.parts or [(place, False) for place in parse(request.query).sites]
    if not query.parts:
        raise Refused("The query has no words to search for.", code="empty_query")
    options = dict(request.options.get(name, {}))
    check_options({name: options})
    language = request.language
    if query.languages:
        language = query.languages[0] if len(query.languages) == 1 else None
    # Filtering loses some.
    is_filtered = query.without or query.phrases or query.not_sites or query.languages
    ask = Ask(
        query,
        request.count * (2 if is_filtered else 1),
        language and language.lower().replace("_", "-"),
        request.need_content,
        request.question,
        {**options, "dataset": dataset} if dataset else options,
    )
    url = settings.address_of(name) or provider.url

    async def fetch() -> Fetched:
        async with attempt.permit(service) as permit:
            call = Call(attempt, name, provider.label, url, permit.key, _CALL_SECONDS)
            with call.reading():
                found = await provider.search(call, ask)
        found = await asyncio.gather(*(_with_plain_text(attempt, hit) for hit in found))
        rows = [{**vars(hit), "published_at": hit.published_at and str(hit.published_at)} for hit in found]
        # An empty result is too often a passing fault to be kept.
        return Fetched(Entry({"hits": rows}), settings.search_cache_seconds if found else 0)

    if dataset:
        entry = (await fetch()).entry
    else:
        max_age = 0 if request.fresh else settings.search_cache_seconds
        entry, _ = await once(attempt, f"search {name} {url} {ask}", fetch, max_age_seconds=max_age)
    hits: dict[str, Hit] = {}
    # Beside other scores, 0 is the provider's verdict and not a missing value.
    is_scored = any(row["score"] for row in entry.value["hits"])
    for rank, row in enumerate(entry.value["hits"]):
        hit = Hit(**{**row, "published_at": row["published_at"] and date.fromisoformat(row["published_at"])})
        if hit.private or is_web(hit.url):
            score = hit.score if is_scored else round(1 / (1 + rank / 5), 3)
            hits.setdefault(canonical(hit.url), replace(hit, score=score, provider=name))
    return filters.keep(list(hits.values()), query, provider, settings.blocklist)[: request.count]
