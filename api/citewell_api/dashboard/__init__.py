"""Pages drawn on the server from the same store functions as the REST routes, which their buttons call."""

from fastapi import APIRouter

from citewell_api.dashboard import assets, batches, evidence, fleet, job, lists, settings, sharing, sign_in

router = APIRouter()
for _part in (assets, sign_in, lists, job, evidence, sharing, batches, fleet, settings):
    router.include_router(_part.router)
router.include_router(sharing.api)
router.include_router(settings.api)
