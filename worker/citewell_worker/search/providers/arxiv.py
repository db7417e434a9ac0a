import re
from typing import Annotated, Literal
from xml.etree import ElementTree

from pydantic import StringConstraints

from citewell.errors import Refused
from citewell_worker.search.hits import Hit
from citewell_worker.search.provider import Ask, Provider, hit
from citewell_worker.text.terms import terms
from citewell_worker.wire import Call

_ATOM = {"": "http://www.w3.org/2005/Atom"}
_ALL_NEEDED_UP_TO = 4


def _field(text: str) -> str:
    return 'all:"' + " ".join(re.findall(r"[\w.-]+", text)) + '"'


def _expression(ask: Ask) -> str:
    query = ask.query
    # `terms` is empty for a word such as "the".
    words = [_field(text) for text, is_phrase in query.parts if not is_phrase and terms(text)][:20]
    # No abstract holds every word of a long question: then relevance does the choosing.
    needed = words if len(words) <= _ALL_NEEDED_UP_TO else [f"({' OR '.join(words)})"]
    needed += map(_field, query.phrases)
    if not needed:
        raise Refused("The query has no words that arXiv can search for.", code="empty_query")
    if category := ask.options.get("category"):
        needed.append(f"cat:{category}")
    if period := ask.period("0000 TO "):
        needed.append(f"submittedDate:[{period.replace('-', '')}2359]")
    return " ANDNOT ".join([" AND ".join(needed), *map(_field, query.without)])


async def search(call: Call, ask: Ask) -> list[Hit]:
    params = {
        "search_query": _expression(ask),
        "start": 0,
        "max_results": ask.count,
        "sortBy": ask.options.get("sortBy", "relevance"),
    }
    response = await call.send(
        call.at("/api/query"), params=params, headers={"Accept": "application/atom+xml"}
    )
    feed = ElementTree.fromstring(response.content)
    if not feed.tag.endswith("}feed"):
        raise ValueError("Not a feed.")
    hits = []
    for entry in feed.iterfind("entry", _ATOM):
        url, title, summary, published = (
            entry.findtext(name, "", _ATOM) for name in ("id", "title", "summary", "published")
        )
        if title.strip() == "Error":
            raise Refused(f"arXiv answered: {' '.join(summary.split())[:200]}")
        # The paper itself, since its abstract is already the snippet.
        url = re.sub(r"^https?://arxiv\.org/abs/", "https://arxiv.org/pdf/", url.strip())
        hits.append(hit(url, title, summary, published=published, site_name="arXiv"))
    return hits


PROVIDER = Provider(
    "arXiv",
    "https://export.arxiv.org",
    search,
    options={
        "category": Annotated[str, StringConstraints(pattern=r"^[\w.*-]+$")],
        "sortBy": Literal["relevance", "lastUpdatedDate", "submittedDate"],
    },
    phrases="exact",
    requests_per_second=1 / 3,
    concurrency=1,
)
