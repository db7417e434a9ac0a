from citewell_worker.fetch.readers.reader import PAGE_SECONDS, Reader, Text, page_failed
from citewell_worker.wire import Call


async def read(call: Call, url: str, fresh: bool) -> Text:
    headers = {**call.bearer, "X-Timeout": str(PAGE_SECONDS), "X-Retain-Images": "none"}
    if fresh:
        headers["X-No-Cache"] = "true"
    reply = await call.json(f"{call.url}/{url}", headers=headers)
    page = reply.get("data") or reply
    # A page that failed still comes with content: the error's.
    warning = page.get("warning") or ""
    if "Target URL returned error" in warning or "CAPTCHA" in warning:
        raise page_failed(call, f": {' '.join(warning.split())[:200].rstrip('.')}")
    return Text(page.get("title"), page["content"], page.get("publishedTime"))


READER = Reader("Jina Reader", "https://r.jina.ai", read)
