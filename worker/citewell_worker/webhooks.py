"""Tells a job's or batch's `webhook_url` how it ended, as Standard Webhooks lays down."""

import asyncio
import logging
import random
from datetime import UTC, datetime
from typing import Any

import httpx
import orjson
from standardwebhooks import Webhook

from citewell.errors import Refused, Unavailable
from citewell.store.db import Row, Tx
from citewell.webhooks import secret_for
from citewell_worker.engine.contract import Again, Attempt, Kind, Outcome
from citewell_worker.fetch import guard
from citewell_worker.wire import retry_after

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 15
_LONGEST_WAIT_SECONDS = 86_400


def _event(tx: Tx, step_id: int, told: dict[str, Any]) -> Row | None:
    """None once the job or batch is deleted."""
    is_batch = told["id"].startswith("batch_")
    row = tx.first(
        f"""SELECT error, coalesce(options->'metadata', '{{}}') AS metadata,
                   (SELECT created_at FROM steps WHERE id = %s) AS at
            FROM {"batches" if is_batch else "jobs"} WHERE id = %s""",
        (step_id, told["id"]),
    )
    if not row:
        return None
    data = {"error": row["error"], "metadata": row["metadata"]} | told
    return {
        "id": f"msg_{told['id'].partition('_')[2]}_{step_id}",
        "type": f"{'batch' if is_batch else 'job'}.{told['status']}",
        "timestamp": row["at"].astimezone(UTC).isoformat(),
        "data": {name: value for name, value in data.items() if name != "url"},
    }


async def _post(attempt: Attempt, event: Row) -> httpx.Response:
    body, now = orjson.dumps(event, option=orjson.OPT_SORT_KEYS).decode(), datetime.now(UTC)
    signer = Webhook(secret_for(attempt.settings, attempt.step.owner))
    headers = {
        "Content-Type": "application/json",
        "webhook-id": event["id"],
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": signer.sign(event["id"], now, body),
    }
    client = await guard.client(attempt)
    # The reply's body is never read, so its size does not matter.
    async with (
        asyncio.timeout(TIMEOUT_SECONDS),
        client.stream(
            "POST", attempt.step.input["url"], content=body, headers=headers, timeout=TIMEOUT_SECONDS
        ) as response,
    ):
        return response


async def send(attempt: Attempt) -> Outcome:
    """Messages never hold the address, which often has a secret of its own."""
    told = attempt.step.input
    event = await attempt.store.run(_event, attempt.step.id, told)
    if not event:
        return lambda tx: None
    # Every try sends the same body, even if the job has been retried since.
    event = told.get("event", event)
    reason, asked_seconds = "could not be reached", 0.0
    try:
        response = await _post(attempt, event)
    except (httpx.InvalidURL, UnicodeError):
        raise Refused(f"The webhook address of {told['id']} is not valid.", code="bad_url") from None
    except Refused as error:
        if error.code != "not_found":
            raise Refused(f"The webhook of {told['id']} is not sent. {error}", code=error.code) from None
    except (httpx.HTTPError, TimeoutError, Unavailable):
        pass
    else:
        if response.is_success:
            return lambda tx: None
        if response.status_code == httpx.codes.GONE:
            raise Refused(f"The webhook of {told['id']} answered 410, so it is not tried again.")
        reason, asked_seconds = f"answered {response.status_code}", retry_after(response.headers) or 0
    tries, schedule = told.get("tries", 0) + 1, attempt.settings.webhook_retry_seconds
    if tries > len(schedule):
        raise Refused(f"The webhook of {told['id']} {reason}, and is given up after {tries} tries.")
    delay = max(schedule[tries - 1] * random.uniform(1, 1.1), min(asked_seconds, _LONGEST_WAIT_SECONDS))
    log.info("The webhook of %s %s, and is tried again in %.0f s", told["id"], reason, delay)
    raise Again(delay_seconds=delay, tries=tries, event=event)


KINDS = [Kind("webhook.send", send)]
