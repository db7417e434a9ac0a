from fastapi import APIRouter, Response

from citewell.schemas.batches import WebhookSecret
from citewell.webhooks import secret_for
from citewell_api.context import Caller, Ctx

router = APIRouter(prefix="/v1/webhooks", tags=["webhooks"])


@router.get("/secret")
async def get_webhook_secret(ctx: Ctx, caller: Caller, response: Response) -> WebhookSecret:
    """Verifies the webhooks of this key's jobs and batches, with any Standard Webhooks library."""
    response.headers["Cache-Control"] = "no-store"
    return WebhookSecret(secret=secret_for(ctx.settings, caller.owner))
