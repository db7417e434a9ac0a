"""Styles and scripts, under an address that changes with them, so that browsers may keep them for good."""

import hashlib
from functools import cache
from importlib.resources import files

from fastapi import APIRouter, Response

from citewell.errors import NotFound

router = APIRouter(include_in_schema=False)

_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@cache
def _files() -> dict[str, bytes]:
    found = sorted(files(__package__).joinpath("static").iterdir(), key=lambda file: file.name)
    return {file.name: file.read_bytes() for file in found if file.name.rpartition(".")[2] in _TYPES}


@cache
def folder() -> str:
    return f"/static/{hashlib.sha256(b''.join(_files().values())).hexdigest()[:10]}"


@router.get("/static/{version}/{name}")
async def asset(version: str, name: str) -> Response:
    if name not in _files():
        raise NotFound("There is no such file.")
    # During an upgrade, an older server may be asked for a newer one's files.
    lasting = "max-age=31536000, immutable" if folder() == f"/static/{version}" else "no-store"
    headers = {"Cache-Control": lasting, "X-Content-Type-Options": "nosniff"}
    return Response(_files()[name], media_type=_TYPES[name.rpartition(".")[2]], headers=headers)
