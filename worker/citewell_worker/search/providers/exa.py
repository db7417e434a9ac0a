import httpx

from citewell.errors import CitewellError
from citewell_worker.search.hits import Hit
from citewell_worker.search.provider import Ask, Provider, hit, rows
from citewell_worker.wire import Call, body_of

_MAX_CHARS = 50_000


def _classify(call: Call, response: httpx.Response) -> CitewellError | None:
    is_spent = response.is_error and body_of(response).get("tag") in (
        "NO_MORE_CREDITS",
        "API_KEY_BUDGET_EXCEEDED",
    )
    return call.out_of_credit() if is_spent else None


async def search(call: Call, ask: Ask) -> list[Hit]:
    query = ask.query
    takes_dates = ask.options.get("category") != "company"
    body = {
        "query": query.text({"phrase"}),
        "numResults": min(ask.count, 100),
        "includeDomains": query.domains,
        "excludeDomains": [] if query.domains else query.not_domains,
        "startPublishedDate": f"{query.after}T00:00:00.000Z" if query.after and takes_dates else None,
        "endPublishedDate": f"{query.before}T23:59:59.999Z" if query.before and takes_dates else None,
        "contents": {"text": {"maxCharacters": _MAX_CHARS}} if ask.need_content else {"highlights": True},
        **ask.options,
    }
    reply = await call.json(
        call.at("/search"), body=body, headers={"x-api-key": call.key or ""}, classify=_classify
    )
    hits = []
    for row in rows(reply["results"]):
        text = row.get("text") or ""
        snippet = " … ".join(row.get("highlights") or []) or text[:500]
        # Text near the limit was cut, so its page is still to be read.
        whole = text if len(text) < _MAX_CHARS * 0.95 else None
        hits.append(
            hit(row.get("url"), row.get("title"), snippet, published=row.get("publishedDate"), text=whole)
        )
    return hits


PROVIDER = Provider("Exa", "https://api.exa.ai", search, options={"type": str, "category": str})
