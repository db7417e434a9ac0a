from dataclasses import replace
from typing import Literal
from urllib.parse import quote

import httpx

from citewell.errors import CitewellError, RateLimited, Refused, Unavailable
from citewell_worker.search.hits import Hit
from citewell_worker.search.provider import Ask, Provider, hit, rows
from citewell_worker.wire import Call, body_of


def _classify(call: Call, response: httpx.Response) -> CitewellError | None:
    if response.is_success:
        return None
    code, said = body_of(response).get("code"), call.said(response)
    if response.status_code == 403 and "rate limit" in said.lower():
        return RateLimited(f"Dify answered 403{said}.")
    if response.status_code == 403:
        return Refused(
            f"Dify refused access{said}. Turn on the knowledge base's API access.", code="bad_setting"
        )
    if response.status_code == 404:
        return Refused(
            "Dify has no such knowledge base. Check DIFY_DATASET_ID and DIFY_BASE_URL.", code="bad_setting"
        )
    if code == "dataset_not_initialized":
        return Unavailable("Dify is still indexing the knowledge base.")
    if code in ("provider_not_initialize", "provider_quota_exceeded"):
        return Refused(
            f"Dify's embedding model is not set up or has no credit left{said}.", code="bad_setting"
        )
    return None


async def search(call: Call, ask: Ask) -> list[Hit]:
    options = dict(ask.options)
    dataset = quote(options.pop("dataset"), safe="")
    # Dify needs all four fields or none. With none it uses the knowledge base's own settings.
    model = options and {
        "search_method": "hybrid_search",
        "reranking_enable": False,
        "top_k": ask.count,
        "score_threshold_enabled": "score_threshold" in options,
        **options,
    }
    body = {"query": ask.query.text(max_chars=250), "retrieval_model": model or None}
    reply = await call.json(
        call.at(f"/v1/datasets/{dataset}/retrieve"), body=body, headers=call.bearer, classify=_classify
    )
    hits = []
    for record in rows(reply["records"]):
        segment = record["segment"]
        text = "\n\n".join(filter(None, [segment["content"], segment.get("answer")]))
        url = f"dify://{dataset}/{segment['document']['id']}/{segment['id']}"
        found = hit(
            url,
            segment["document"]["name"],
            text[:500],
            score=record.get("score"),
            site_name="Dify",
            text=text,
        )
        hits.append(replace(found, private=True))
    return hits


PROVIDER = Provider(
    "Dify",
    "https://api.dify.ai",
    search,
    options={
        "search_method": Literal["keyword_search", "semantic_search", "full_text_search", "hybrid_search"],
        "top_k": int,
        "score_threshold": float,
    },
)
