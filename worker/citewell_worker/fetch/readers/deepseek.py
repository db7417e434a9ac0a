import httpx

from citewell.errors import CitewellError
from citewell_worker.fetch.readers.reader import Reader, Text, page_failed
from citewell_worker.wire import Call, body_of


def _classify(call: Call, response: httpx.Response) -> CitewellError | None:
    is_the_pages = response.status_code in (403, 404) and "error" in body_of(response)
    return page_failed(call, call.said(response)) if is_the_pages else None


async def read(call: Call, url: str, fresh: bool) -> Text:
    reply = await call.json(
        call.at("/v1/tools/fetch"), body={"url": url}, headers=call.bearer, classify=_classify
    )
    return Text(reply.get("title"), reply["content"])


READER = Reader("DeepSeek Fetch", "https://api.deepseek.com", read)
