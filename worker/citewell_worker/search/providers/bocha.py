from typing import Literal

import httpx

from citewell.errors import CitewellError
from citewell_worker.search.hits import Hit
from citewell_worker.search.provider import Ask, Provider, hit, rows
from citewell_worker.wire import Call, body_of


def _classify(call: Call, response: httpx.Response) -> CitewellError | None:
    """The body has a status of its own, as a number or a string."""
    code = str(body_of(response).get("code"))
    status = int(code) if response.is_success and code.isdecimal() else response.status_code
    if status == 403:
        return call.out_of_credit()
    return None if status == 200 else call.failure(response, status)


async def search(call: Call, ask: Ask) -> list[Hit]:
    query = ask.query
    body = {
        "query": query.text({"phrase"}),
        "count": min(ask.count, 50),
        "summary": True,
        "freshness": ask.period(".."),
        "include": "|".join(query.domains) if len(query.domains) <= 100 else None,
        "exclude": "|".join(query.not_domains[:100]),
        **ask.options,
    }
    reply = await call.json(call.at("/v1/web-search"), body=body, headers=call.bearer, classify=_classify)
    return [
        hit(
            row.get("url"),
            row.get("name"),
            row.get("summary") or row.get("snippet"),
            published=row.get("datePublished"),
            site_name=row.get("siteName"),
        )
        for row in rows((reply["data"].get("webPages") or {}).get("value") or [])
    ]


PROVIDER = Provider(
    "Bocha",
    "https://api.bochaai.com",
    search,
    options={"freshness": Literal["noLimit", "oneDay", "oneWeek", "oneMonth", "oneYear"]},
)
