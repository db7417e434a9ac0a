import json

from fastapi.routing import iter_route_contexts
from starlette.routing import WebSocketRoute
from websockets.sync.client import connect

from citewell import render
from citewell.schemas.jobs import Status
from citewell.schemas.report import Report
from citewell.store import events, lifecycle, pages
from citewell.store.db import as_json
from citewell_api.app import App

TEXT = "🔋 电池 Cells age faster when they are kept hot."
URL = "https://example.com/cells"


def submit(http, topic="Why do cells age?", **options):
    response = http.post("/v1/jobs", json={"topic": topic, **options})
    assert response.status_code == 202, response.text
    return response.json()["id"]


def refusal(response, status):
    """The message of an error, once its status and shape are as they should be."""
    assert response.status_code == status, response.text
    assert response.json().keys() == {"error"}
    assert response.json()["error"].keys() == {"code", "message"}
    return response.json()["error"]["message"]


def emit(stack, job_id, count=1):
    stack.store.call(events.emit_all, job_id, [("documents.read", {"count": 1})] * count)


def set_status(stack, job_id, status):
    stack.store.call(lambda tx: tx.execute("UPDATE jobs SET status = %s WHERE id = %s", (status, job_id)))


def complete(stack, job_id):
    """Stores what a worker would, and returns the page's id."""
    page = pages.StoredPage(URL, "Cells", TEXT)
    citation = {"source": 1, "page_id": page.id, "start": 5, "end": len(TEXT), "quote": TEXT[5:]}
    report = Report(
        title="电池 🔋",
        mode="written",
        language="en",
        markdown="",
        sections=[{"title": "", "blocks": [{"kind": "paragraph", "claims": [0]}]}],
        claims=[{"section": "", "text": "🔋 高温 ages cells.", "kind": "supported", "citations": [citation]}],
        removed=[],
        sources=[{"n": 1, "url": URL, "title": "Cells", "site": "example.com", "published_at": None}],
        gaps=[],
        counts={"supported": 1, "inference": 0, "removed": 0},
    )
    report.markdown = render.markdown(report)[0]
    plan = {"title": "Cells", "sections": [{"title": "Heat", "questions": ["Does heat matter?"]}]}
    hits = as_json([{"url": URL, "title": "Cells", "snippet": "Cells age", "score": 0.5}])

    def write(tx):
        tx.execute("UPDATE jobs SET plan = %s WHERE id = %s", (plan, job_id))
        pages.add(tx, page, owner=None)
        tx.execute(
            """INSERT INTO sources (job_id, url, title, site, kind, status, method, page_id)
               VALUES (%s, %s, 'Cells', 'example.com', 'web', 'read', 'http', %s)""",
            (job_id, URL, page.id),
        )
        tx.execute(
            """INSERT INTO findings (job_id, section, round, page_id, start, "end")
               VALUES (%s, 1, 1, %s, 5, 14)""",
            (job_id, page.id),
        )
        for section, query in ((None, "cells"), (1, "heat")):
            tx.execute(
                "INSERT INTO queries (job_id, section, query, hits) VALUES (%s, %s, %s, %s)",
                (job_id, section, query, hits),
            )
        tx.execute("INSERT INTO reports VALUES (%s, %s::json)", (job_id, report.model_dump_json()))
        lifecycle.end(tx, job_id, Status.COMPLETED)

    stack.store.call(write)
    return page.id


def watch(stack, job_id, key=None, after=0):
    url = f"{stack.url.replace('http', 'ws')}/v1/jobs/{job_id}/ws?after={after}"
    return connect(url, additional_headers={"Authorization": f"Bearer {key or stack.key}"}, proxy=None)


def received(socket):
    return json.loads(socket.recv(timeout=20))


def routes():
    """Every method and path that the API serves. A websocket's method is WS."""
    found = []
    for route in iter_route_contexts(App(context=None).routes):
        methods = ["WS"] if isinstance(route.original_route, WebSocketRoute) else route.methods or ["POST"]
        found += [(method, route.path) for method in methods if method != "HEAD"]
    return found


def belongings(stack, http, word):
    """One of everything that a key can own, named after `word`, by the path parameter that finds it."""
    job_id = submit(http, word)
    http.post("/v1/collections", json={"name": word}).raise_for_status()
    upload = {"files": {"file": (f"{word}.txt", word.encode())}, "data": {"collection": word}}
    response = {"model": "citewell-search", "input": f"What is {word}?", "background": True}
    return {
        "job_id": job_id,
        "page_id": complete(stack, job_id),
        "name": word,
        "document_id": http.post("/v1/documents", **upload).json()["id"],
        "batch_id": http.post("/v1/batches", json={"topics": [word]}).json()["id"],
        "response_id": http.post("/v1/responses", json=response).json()["id"],
    }
