from fastapi import APIRouter

from citewell_api.batches import creation, endpoints, webhooks

router = APIRouter()
for _part in (creation, endpoints, webhooks):
    router.include_router(_part.router)
