import re
from typing import Literal
from urllib.parse import quote

import httpx

from citewell.errors import CitewellError, RateLimited, Refused, Unavailable
from citewell_worker.search.hits import Hit
from citewell_worker.search.provider import Ask, Provider, hit, rows
from citewell_worker.wire import Call, body_of


def _classify(call: Call, response: httpx.Response) -> CitewellError | None:
    if not response.is_success or not (error := body_of(response).get("error")):
        return None
    message = f"Wikipedia answered: {error.get('info', error.get('code'))}"
    if error.get("code") == "ratelimited":
        return RateLimited(message)
    is_passing = re.search("busy|maxlag|backend|internal|readonly", str(error.get("code")))
    return Unavailable(message) if is_passing else Refused(message)


async def search(call: Call, ask: Ask) -> list[Hit]:
    query = ask.query.text({"phrase", "-word"}, max_chars=300)
    language = ask.base_language or ("zh" if re.search("[\u4e00-\u9fff]", query) else "en")
    base = call.url.replace("{language}", language)
    params = {
        "action": "query",
        "format": "json",
        "formatversion": 2,
        "list": "search",
        # Both are wildcards there.
        "srsearch": " ".join(re.sub("[?*]", " ", query).split()),
        "srlimit": min(ask.count, 50),
        **ask.options,
    }
    reply = await call.json(f"{base}/w/api.php", params=params, classify=_classify)
    # The page is fetched like any other, since the API's plain text drops tables.
    return [
        hit(
            f"{base}/wiki/{quote(row['title'].replace(' ', '_'), safe='/:(),')}",
            row["title"],
            row.get("snippet"),
            published=row.get("timestamp"),
            site_name="Wikipedia",
        )
        for row in rows(reply["query"]["search"])
    ]


PROVIDER = Provider(
    "Wikipedia",
    "https://{language}.wikipedia.org",
    search,
    options={"srsort": Literal["relevance", "last_edit_desc", "incoming_links_desc"]},
    phrases="exact",
    concurrency=1,
)
