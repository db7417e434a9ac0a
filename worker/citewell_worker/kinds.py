"""Every kind of step that a worker runs."""

from citewell_worker import batches, chat, checks, ingest, tools, webhooks
from citewell_worker.research import steps

KINDS = [
    *steps.KINDS,
    *ingest.KINDS,
    *tools.KINDS,
    *batches.KINDS,
    *webhooks.KINDS,
    *chat.KINDS,
    *checks.KINDS,
]
