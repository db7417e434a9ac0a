import httpx

from citewell.errors import CitewellError, Refused
from citewell_worker.search.hits import Hit
from citewell_worker.search.provider import Ask, Provider, hit, rows
from citewell_worker.wire import Call, body_of


def _classify(call: Call, response: httpx.Response) -> CitewellError | None:
    # Its own 404 means that there is no usable content, and not that the address is wrong.
    if response.status_code == 404 and "error" in body_of(response):
        return Refused(f"{call.label} found nothing{call.said(response)}.", code="no_results")
    return None


async def search(call: Call, ask: Ask) -> list[Hit]:
    body = {
        "query": ask.query.text({"site", "-site", "phrase", "-word", "lang", "dates"}, max_chars=128),
        "count": min(ask.count, 50),
        "ori_question": (ask.question or "").strip()[:128],
        "need_content": ask.need_content,
        **ask.options,
    }
    reply = await call.json(call.at("/v1/tools/search"), body=body, headers=call.bearer, classify=_classify)
    return [
        hit(
            row.get("url"),
            row.get("title"),
            row.get("summary") or row.get("snippet"),
            published=row.get("date"),
            score=(row.get("rerank_score") or 0) / 3,
            site_name=row.get("site_name"),
            authority=None if row.get("authority") == -1 else row.get("authority"),
            text=row.get("content"),
        )
        for row in rows(reply["results"])
    ]


PROVIDER = Provider(
    "DeepSeek Search", "https://api.deepseek.com", search, options={"need_content": bool}, phrases="exact"
)
