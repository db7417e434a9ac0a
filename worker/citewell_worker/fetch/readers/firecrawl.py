import httpx

from citewell.errors import CitewellError
from citewell_worker.fetch.readers.reader import PAGE_SECONDS, Reader, Text, page_failed
from citewell_worker.wire import Call, body_of


def _classify(call: Call, response: httpx.Response) -> CitewellError | None:
    body = body_of(response)
    is_the_pages = response.status_code in (200, 408) or (response.status_code == 500 and body.get("code"))
    return page_failed(call, call.said(response)) if body.get("success") is False and is_the_pages else None


async def read(call: Call, url: str, fresh: bool) -> Text:
    body = {
        "url": url,
        "formats": ["markdown"],
        "onlyMainContent": True,
        "timeout": PAGE_SECONDS * 1000,
        "maxAge": 0 if fresh else int(call.attempt.settings.page_cache_seconds * 1000),
        "skipTlsVerification": False,
    }
    data = (await call.json(call.at("/v2/scrape"), body=body, headers=call.bearer, classify=_classify))[
        "data"
    ]
    about = data.get("metadata") or {}
    if (status := about.get("statusCode") or 200) >= 400:
        raise page_failed(call, f": the site answered {status}")
    title = about.get("title")
    return Text(title[0] if isinstance(title, list) else title, data["markdown"], about.get("publishedTime"))


READER = Reader("Firecrawl", "https://api.firecrawl.dev", read)
