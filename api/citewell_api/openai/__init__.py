"""The OpenAI-compatible routes: views of the same jobs and events as the rest of the API."""

from fastapi import APIRouter

from citewell_api.openai import chat, models, responses

router = APIRouter(prefix="/v1", tags=["openai"])
for feature in (models, chat, responses):
    router.include_router(feature.router)
