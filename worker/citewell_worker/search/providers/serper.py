from typing import Literal

import httpx

from citewell.errors import CitewellError
from citewell_worker.search.hits import Hit
from citewell_worker.search.provider import Ask, Provider, hit, rows
from citewell_worker.wire import Call


def _classify(call: Call, response: httpx.Response) -> CitewellError | None:
    if response.status_code == 400 and "not enough credits" in response.text.lower():
        return call.out_of_credit()
    return call.bad_key() if response.status_code == 403 else None


async def search(call: Call, ask: Ask) -> list[Hit]:
    chinese = "zh-tw" if ask.is_traditional else "zh-cn"
    body = {
        # Google reads 32 words.
        "q": ask.query.text({"site", "-site", "phrase", "-word", "dates"}, max_words=32),
        "num": min(max(ask.count, 10), 100),
        "hl": chinese if ask.base_language == "zh" else ask.base_language,
        **ask.options,
    }
    reply = await call.json(
        call.at("/search"), body=body, headers={"X-API-KEY": call.key or ""}, classify=_classify
    )
    return [
        hit(row.get("link"), row.get("title"), row.get("snippet"), published=row.get("date"))
        for row in rows(reply["organic"])
    ]


PROVIDER = Provider(
    "Serper",
    "https://google.serper.dev",
    search,
    options={"gl": str, "hl": str, "tbs": Literal["qdr:h", "qdr:d", "qdr:w", "qdr:m", "qdr:y"]},
    phrases="exact",
)
