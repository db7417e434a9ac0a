"""Calls into limits.lua, which keeps each service's limits in Redis for the whole fleet."""

from importlib.resources import files
from typing import Any

import orjson
import redis
import redis.asyncio

SERVICES = "citewell:services"
"""The set of the providers' names. Hosts are left out, being without number."""
PERMIT_SECONDS = 10

_SCRIPT = files("citewell.store").joinpath("limits.lua").read_text()
_RENEW = f"""local expires = redis.call('TIME')[1] + {PERMIT_SECONDS}
for n, key in ipairs(KEYS) do
  if redis.call('ZADD', key, 'XX', 'CH', expires, ARGV[n]) > 0 then redis.call('EXPIRE', key, 3600) end
end"""

Reply = dict[str, Any]


def _arguments(operation: str, name: str, request: dict[str, Any]) -> tuple[list[str], list[bytes]]:
    # Lua would read a JSON null as true.
    given = {field: value for field, value in request.items() if value is not None}
    return [f"citewell:limits:{name}"], [orjson.dumps({"operation": operation, **given})]


class Limits:
    def __init__(self, client: redis.Redis) -> None:
        self._script = client.register_script(_SCRIPT)
        self._renew = client.register_script(_RENEW)

    def call(self, operation: str, name: str, /, **request: Any) -> Reply:
        reply: Reply = orjson.loads(self._script(*_arguments(operation, name, request)))
        return reply

    def renew(self, permits: list[tuple[str, Reply]]) -> None:
        """Takes permits, each after its service's name."""
        keys = [f"citewell:limits:{name}:{permit['key']}" for name, permit in permits]
        self._renew(keys, [permit["id"] for _, permit in permits])


class AsyncLimits:
    def __init__(self, client: redis.asyncio.Redis) -> None:
        self._script = client.register_script(_SCRIPT)

    async def call(self, operation: str, name: str, /, **request: Any) -> Reply:
        reply: Reply = orjson.loads(await self._script(*_arguments(operation, name, request)))
        return reply
