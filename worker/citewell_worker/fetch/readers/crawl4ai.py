import httpx

from citewell.errors import CitewellError
from citewell_worker.fetch.readers.reader import Reader, Text, page_failed
from citewell_worker.wire import Call


def _classify(call: Call, response: httpx.Response) -> CitewellError | None:
    # It reports a page's failure as its own, and hides the reason.
    return page_failed(call) if response.status_code == 500 else None


async def read(call: Call, url: str, fresh: bool) -> Text:
    # `/md` would give no title or status, and decodes the address.
    reply = await call.json(call.at("/crawl"), body={"urls": [url]}, headers=call.bearer, classify=_classify)
    result = reply["results"][0]
    if (status := result.get("status_code") or 200) >= 400:
        raise page_failed(call, f": the site answered {status}")
    if not result["success"]:
        raise page_failed(call)
    markdown = result["markdown"]
    return Text(
        (result.get("metadata") or {}).get("title"), markdown.get("fit_markdown") or markdown["raw_markdown"]
    )


READER = Reader("Crawl4AI", "", read)
