"""The OpenAPI description, with the key and the errors that the gate and the handlers add."""

from typing import Any

from fastapi import FastAPI

from citewell_api.gate import KEYED

OPEN = ("/healthz", "/readyz")
ERROR = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "error": {
            "type": "object",
            "required": ["code", "message"],
            "properties": {"code": {"type": "string"}, "message": {"type": "string"}},
        }
    },
    "examples": [{"error": {"code": "invalid", "message": "topic: must not be empty"}}],
}
MEANINGS = {
    "400": "The body could not be read.",
    "401": "The key is missing, wrong or revoked.",
    "403": "The key may not do this.",
    "404": "It does not exist, or belongs to another key.",
    "409": "Its present state does not allow this.",
    "413": "The request is too large.",
    "422": "The request is wrong. The message names the field.",
    "429": "The key's quota is spent.",
    "502": "An outside service refused.",
    "503": "The database, a worker or an outside service is away. Try again.",
}


def _statuses(path: str, method: str, operation: dict[str, Any]) -> list[str]:
    if not path.startswith(KEYED):
        return ["503"] if path in OPEN else ["401", "403", "503"]
    statuses = ["401", "403", "404", "422", "503"]
    if "{" in path or method != "get":
        statuses.append("409")
    if "requestBody" in operation:
        statuses += ["400", "413", "429", "502"]
    return sorted(statuses)


def describe(app: FastAPI) -> dict[str, Any]:
    if app.openapi_schema:
        return app.openapi_schema
    description = FastAPI.openapi(app)
    components = description["components"]
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    components["schemas"]["Error"] = ERROR
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            if path not in OPEN:
                operation["security"] = [{"key": []}]
            for status in _statuses(path, method, operation):
                operation["responses"][status] = {"description": MEANINGS[status], "content": content}
    return description
