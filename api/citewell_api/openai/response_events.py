"""A job's events as a Response and its stream.

Nothing here is stored. The same job events always give the same items and sequence numbers, so a client can
resume from any number, on any server.
"""

import json
from collections.abc import Iterator
from typing import Any

from citewell import phrases, render
from citewell.schemas.common import Event
from citewell.schemas.jobs import Status
from citewell.store.exchanges import Exchange
from citewell_api.openai.answers import Answer

Json = dict[str, Any]

DELTA_CHARS = 2000
THOUGHTS = ("plan.ready", "job.waiting", "section.evaluated", "section.added", "section.verified")
STATUSES = {
    Status.QUEUED: "queued",
    Status.RUNNING: "in_progress",
    Status.AWAITING_APPROVAL: "in_progress",
    Status.COMPLETED: "completed",
    # `incomplete` would make the SDK's helpers throw away a report that says itself what it lacks.
    Status.PARTIAL: "completed",
    Status.FAILED: "failed",
    Status.CANCELLED: "cancelled",
}
# The protocol has no event for a cancelled response.
ENDINGS = {"completed": "completed", "failed": "failed", "cancelled": "incomplete"}


def frame(event: Json) -> str:
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


class Transcript:
    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.output: list[Json] = []
        self.sequence_number = -1

    def response(self, answer: Answer) -> Json:
        spent, failed = answer.usage, answer.status == Status.FAILED
        usage = {
            "input_tokens": spent.input_tokens,
            "output_tokens": spent.output_tokens,
            "total_tokens": spent.tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        return {
            "id": self.exchange.id,
            "object": "response",
            "created_at": int(self.exchange.created_at.timestamp()),
            "status": STATUSES[answer.status],
            "error": {"code": "server_error", "message": answer.error} if failed else None,
            "incomplete_details": None,
            "output": list(self.output),
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "usage": usage if answer.status.ended else None,
            "job_id": self.exchange.job_id,
            **self.exchange.request["echo"],
        }

    def start(self) -> list[Json]:
        response = self.response(Answer(Status.RUNNING))
        return [self._event("created", response=response), self._event("in_progress", response=response)]

    def add(self, event: Event) -> list[Json]:
        data = event.data
        if event.type in ("search.done", "search.failed"):
            status = "completed" if event.type == "search.done" else "failed"
            return self._search(
                {"type": "search", "query": data["query"], "queries": [data["query"]]}, status
            )
        if event.type == "source.read" and render.is_link(data["url"]):
            return self._search({"type": "open_page", "url": data["url"]}, "completed")
        if event.type in THOUGHTS and (line := phrases.describe(event, self.exchange.request["language"])):
            return self._thought(render.inline(line))
        return []

    def end(self, answer: Answer) -> list[Json]:
        """Gives nothing for an answer that is not final."""
        ending = ENDINGS.get(STATUSES[answer.status])
        message = list(self._message(answer)) if ending == "completed" else []
        return [*message, self._event(ending, response=self.response(answer))] if ending else []

    def _event(self, kind: str, **fields: Any) -> Json:
        self.sequence_number += 1
        return {"type": f"response.{kind}", "sequence_number": self.sequence_number, **fields}

    def _open(self, prefix: str, **fields: Any) -> tuple[Json, Json]:
        """Returns the event, and the fields by which later events name the item."""
        index = len(self.output)
        item = {
            "id": f"{prefix}_{self.exchange.id.removeprefix('resp_')}_{index}",
            "status": "in_progress",
            **fields,
        }
        self.output.append(item)
        added = self._event("output_item.added", output_index=index, item=item)
        return added, {"item_id": item["id"], "output_index": index}

    def _close(self, **fields: Any) -> Json:
        self.output[-1] = {**self.output[-1], "status": "completed", **fields}
        return self._event("output_item.done", output_index=len(self.output) - 1, item=self.output[-1])

    def _search(self, action: Json, status: str) -> list[Json]:
        added, place = self._open("ws", type="web_search_call", action=action)
        stages = [
            self._event(f"web_search_call.{stage}", **place)
            for stage in ("in_progress", "searching", "completed")
        ]
        return [added, *stages, self._close(status=status)]

    def _thought(self, text: str) -> list[Json]:
        added, place = self._open("rs", type="reasoning", summary=[])
        place["summary_index"] = 0
        part = {"type": "summary_text", "text": text}
        return [
            added,
            self._event("reasoning_summary_part.added", **place, part={**part, "text": ""}),
            self._event("reasoning_summary_text.delta", **place, delta=text),
            self._event("reasoning_summary_text.done", **place, text=text),
            self._event("reasoning_summary_part.done", **place, part=part),
            self._close(summary=[part]),
        ]

    def _message(self, answer: Answer) -> Iterator[Json]:
        added, place = self._open("msg", type="message", role="assistant", content=[])
        place["content_index"] = 0
        annotations = [{"type": "url_citation", **citation} for citation in answer.citations]
        part = {"type": "output_text", "text": answer.text, "annotations": annotations, "logprobs": []}
        yield added
        yield self._event("content_part.added", **place, part={**part, "text": "", "annotations": []})
        for start in range(0, len(answer.text), DELTA_CHARS):
            yield self._event(
                "output_text.delta", **place, delta=answer.text[start : start + DELTA_CHARS], logprobs=[]
            )
        for index, annotation in enumerate(annotations):
            yield self._event(
                "output_text.annotation.added", **place, annotation_index=index, annotation=annotation
            )
        yield self._event("output_text.done", **place, text=answer.text, logprobs=[])
        yield self._event("content_part.done", **place, part=part)
        yield self._close(content=[part])
