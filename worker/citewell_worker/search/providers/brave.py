from typing import Literal

import httpx

from citewell.errors import CitewellError, RateLimited
from citewell_worker.search.hits import Hit
from citewell_worker.search.provider import Ask, Provider, hit, rows
from citewell_worker.wire import Call, body_of

# Brave refuses a language that is not on its list.
_SPELLED_AS_USUAL = "ar cs da de en es fi fr he hi hu it ko nl pl ro ru sv th tr uk vi"
_LANGUAGES = {"ja": "jp", "pt": "pt-br"} | {code: code for code in _SPELLED_AS_USUAL.split()}


def _classify(call: Call, response: httpx.Response) -> CitewellError | None:
    error = body_of(response).get("error") if response.is_error else None
    code = error.get("code") if isinstance(error, dict) else None
    if code == "SUBSCRIPTION_TOKEN_INVALID":
        return call.bad_key()
    if code == "QUOTA_LIMITED":
        return call.out_of_credit()
    if code == "RATE_LIMITED":
        # The header holds the seconds left in this second's window, then in this month's.
        reset = response.headers.get("x-ratelimit-reset", "").partition(",")[0].strip()
        return RateLimited(
            "Brave answered 429.", retry_after_seconds=float(reset) if reset.isdecimal() else None
        )
    return None


async def search(call: Call, ask: Ask) -> list[Hit]:
    chinese = "zh-hant" if ask.is_traditional else "zh-hans"
    params = {
        "q": ask.query.text({"site", "-site", "phrase", "-word"}, max_chars=400, max_words=50),
        "count": min(ask.count, 20),
        "search_lang": chinese if ask.base_language == "zh" else _LANGUAGES.get(ask.base_language or ""),
        "freshness": ask.period("to"),
        "text_decorations": False,
        **ask.options,
    }
    headers = {"X-Subscription-Token": call.key or ""}
    reply = await call.json(call.at("/res/v1/web/search"), params=params, headers=headers, classify=_classify)
    if "web" not in reply and ("query" in reply or reply.get("type") == "search"):
        return []
    return [
        hit(
            row.get("url"),
            row.get("title"),
            " … ".join(filter(None, [row.get("description"), *(row.get("extra_snippets") or [])])),
            published=row.get("page_age"),
            site_name=(row.get("profile") or {}).get("name"),
        )
        for row in rows(reply["web"]["results"])
    ]


PROVIDER = Provider(
    "Brave",
    "https://api.search.brave.com",
    search,
    options={
        "country": str,
        "freshness": Literal["pd", "pw", "pm", "py"],
        "extra_snippets": bool,
        "safesearch": Literal["off", "moderate", "strict"],
    },
    phrases="exact",
)
