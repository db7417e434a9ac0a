"""Every failure leaves as `{error: {code, message}}`."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import psycopg
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError, WebSocketRequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from citewell.errors import CitewellError, Invalid, Unavailable

MAX_NAMED = 5


def invalid(problems: Sequence[Mapping[str, Any]]) -> Invalid:
    """Pydantic's findings as one message that names each field. It never repeats a value."""
    lines = []
    for problem in problems[:MAX_NAMED]:
        path = [str(step)[:100] for step in problem["loc"]]
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = "there is no such field"
        elif path == ["body"] and problem["type"] != "value_error":
            message = "must be a JSON object, sent with `Content-Type: application/json`"
        if len(path) > 1 and path[0] in ("body", "query", "path", "header"):
            del path[0]
        lines.append(f"{'.'.join(path)}: {message}" if path else message)
    return Invalid("; ".join(lines))


def explained(error: Exception) -> CitewellError:
    if isinstance(error, CitewellError):
        return error
    if isinstance(error, RequestValidationError | WebSocketRequestValidationError):
        return invalid(error.errors())
    if isinstance(error, psycopg.OperationalError):
        return Unavailable("The database is unreachable. Try again shortly.")
    if isinstance(error.__cause__, CitewellError) and isinstance(error, HTTPException):
        return error.__cause__
    if isinstance(error, HTTPException):
        refusal = CitewellError(error.detail, code=HTTPStatus(error.status_code).name.lower())
        refusal.status = error.status_code
        return refusal
    return CitewellError("Something went wrong on the server. Its log has the cause.", code="internal")


async def respond(connection: HTTPConnection, error: Exception) -> JSONResponse:
    problem = explained(error)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if problem.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    elif problem.status == 503:
        headers["Retry-After"] = "1"
    else:
        # The openai SDK would otherwise repeat a 409, 429 or 5xx, to no purpose.
        headers["X-Should-Retry"] = "false"
    body = {"code": problem.code, "message": problem.message.encode(errors="replace").decode()}
    return JSONResponse({"error": body}, problem.status, headers)


def install(app: FastAPI) -> None:
    for kind in (
        CitewellError,
        RequestValidationError,
        WebSocketRequestValidationError,
        HTTPException,
        psycopg.OperationalError,
        Exception,
    ):
        app.add_exception_handler(kind, respond)
