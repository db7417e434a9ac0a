from fastapi import APIRouter

from citewell_api.collections import documents, endpoints

router = APIRouter()
router.include_router(documents.router)
router.include_router(endpoints.router)
