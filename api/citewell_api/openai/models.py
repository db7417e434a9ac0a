from typing import Literal

from fastapi import APIRouter

from citewell.errors import NotFound
from citewell.schemas.common import Schema
from citewell.schemas.options import Depth

router = APIRouter()

DEPTHS: dict[str, Depth | None] = {
    "citewell-research": "standard",
    "citewell-search": "quick",
    "citewell-deep-research": "deep",
    "citewell-chat": None,
}


class Model(Schema):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "citewell"


class Models(Schema):
    object: Literal["list"] = "list"
    data: list[Model]


def depth_of(model: str) -> Depth | None:
    """None for the model that never researches."""
    name = model.strip().lower()
    if name in DEPTHS:
        return DEPTHS[name]
    if "deep-research" in name:
        return "deep"
    raise NotFound(f"model: must be one of {', '.join(DEPTHS)}.", code="model_not_found")


@router.get("/models")
async def list_models() -> Models:
    return Models(data=[Model(id=name) for name in DEPTHS])


@router.get("/models/{model}")
async def get_model(model: str) -> Model:
    depth_of(model)
    return Model(id=model)
