"""Running jobs over REST, and scripting the model one prompt at a time."""

import json
import re

from tests.world import Reply
from tests.world.citewell_model import ANSWERS, numbered

OPENINGS = dict(
    zip(
        [
            "plan",
            "pick",
            "compress",
            "evaluate",
            "section",
            "answer",
            "closing",
            "verify",
            "repair",
            "edit",
            "data",
        ],
        ANSWERS,
        strict=True,
    )
)


def kind_of(request):
    system = request.messages[0]["content"]
    return next((kind for kind, opening in OPENINGS.items() if system.startswith(opening)), None)


def calls(world, *kinds):
    return [request for request in world.ledger("model") if kind_of(request) in kinds]


def answering(world, **answers):
    """Each answer is a Reply, the model's text or JSON, or a function from the request to one of those."""

    def handler(request):
        answer = answers.get(kind_of(request))
        answer = answer(request) if callable(answer) else answer
        if answer is None or isinstance(answer, Reply):
            return answer
        return Reply(text=answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False))

    return world.script("model", handler)


def plan(*sections, scope="normal", closing="", rules=()):
    """A section is (title, query)."""
    listed = [{"title": title, "questions": [f"{query}?"], "queries": [query]} for title, query in sections]
    rules = [dict(zip(["words", "name", "value"], rule, strict=True)) for rule in rules]
    return {"rules": rules, "scope": scope, "title": sections[0][1], "sections": listed, "closing": closing}


def number_of(request, words):
    """The number of the first passage that holds the words."""
    passages = numbered("passages", request.messages[-1]["content"])
    return next(number for number, (_, text) in passages.items() if words in text)


def claims_in(request):
    return {
        int(number): text for number, text in re.findall(r"^Claim (\d+): (.*)$", request.prompt, re.MULTILINE)
    }


def judge_passing(*texts):
    """A reliable judge: it passes the claims that start with these texts, and no others."""

    def judge(request):
        failed = [number for number, text in claims_in(request).items() if not text.startswith(texts)]
        return {"contradicted": [], "not_stated": failed}

    return judge


class Jobs:
    def __init__(self, http):
        self.http = http

    def submit(self, topic, **options):
        reply = self.http.post("/v1/jobs", json={"topic": topic, "depth": "quick", "fresh": True} | options)
        assert reply.status_code == 202, reply.text
        return reply.json()

    def wait(self, job):
        return self.http.get(f"/v1/jobs/{job['id']}", params={"wait": 60}, timeout=70).json()

    def run(self, topic, **options):
        return self.wait(self.submit(topic, **options))

    def act(self, job, action, body=None):
        reply = self.http.post(f"/v1/jobs/{job['id']}/{action}", json=body)
        assert reply.is_success, reply.text

    def list(self, job, what):
        return self.http.get(f"/v1/jobs/{job['id']}/{what}", params={"limit": 1000}).json()["data"]

    def events(self, job, type):
        return [event["data"] for event in self.list(job, "events") if event["type"] == type]

    def upload(self, name, text):
        reply = self.http.post("/v1/documents", files={"file": (name, text.encode())})
        assert reply.is_success, reply.text
        return reply.json()["id"]

    def report(self, job):
        """The report, once every quotation has been compared with its stored page."""
        reply = self.http.get(f"/v1/jobs/{job['id']}/report")
        assert reply.is_success, (job["status"], job["error"])
        report, pages = reply.json(), {}
        cited = [claim["citations"] for claim in report["claims"]] + list(report["data_citations"].values())
        assert cited and all(cited)
        for citation in (citation for citations in cited for citation in citations):
            id = citation["page_id"]
            pages[id] = pages.get(id) or self.http.get(f"/v1/pages/{id}").json()
            assert pages[id]["text"][citation["start"] : citation["end"]] == citation["quote"] != ""
            assert 1 <= citation["source"] <= len(report["sources"])
        return report
