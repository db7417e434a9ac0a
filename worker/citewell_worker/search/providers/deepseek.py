from citewell_worker.search.hits import Hit
from citewell_worker.search.provider import Ask, Provider, hit, rows
from citewell_worker.wire import Call


async def search(call: Call, ask: Ask) -> list[Hit]:
    body = {
        "query": ask.query.text({"site", "-site", "phrase", "-word", "lang", "dates"}, max_chars=128),
        "count": min(ask.count, 50),
        "ori_question": (ask.question or "").strip()[:128],
        "need_content": ask.need_content,
        **ask.options,
    }
    reply = await call.json(call.at("/v1/tools/search"), body=body, headers=call.bearer)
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
