"""What every route is given: the process's shared parts, and who is calling."""

import asyncio
import hmac
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends
from starlette.requests import HTTPConnection

from citewell import errors
from citewell.errors import CitewellError, Forbidden, TimedOut, Unauthorized, Unavailable
from citewell.schemas.jobs import Status
from citewell.settings import Settings
from citewell.store import keys, steps
from citewell.store.db import Row, Store, Tx
from citewell.store.stored_settings import LiveSettings
from citewell_api.hub import Hub, SharedEvent

KEY_PROTOCOL = "bearer"
"""A browser cannot set a websocket's headers, so it offers the subprotocols `bearer` and the key."""


def _step_end(tx: Tx, step_id: int) -> Row | None:
    return tx.first("SELECT result, error FROM steps WHERE id = %s AND finished_at IS NOT NULL", (step_id,))


def _status(tx: Tx, job_id: str) -> str | None:
    status: str | None = tx.value("SELECT status FROM jobs WHERE id = %s", (job_id,))
    return status


def _raised(error: dict[str, str]) -> CitewellError:
    """A stored error as an exception. A code with no class of its own is an outside service's refusal."""
    classes = [
        one for one in vars(errors).values() if isinstance(one, type) and issubclass(one, CitewellError)
    ]
    kind = next((one for one in classes if one.code == error["code"]), errors.Refused)
    return kind(error["message"], code=error["code"])


class Context:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.live = LiveSettings(store)
        self.hub = Hub(store)

    @property
    def settings(self) -> Settings:
        return self.live.current

    def follow(self, stream_id: str, after: int = 0) -> AsyncGenerator[SharedEvent]:
        """A job's or batch's events, replayed and then live, until it has ended or is deleted.

        The caller has checked who is asking. Raises `Unavailable` when the server shuts down.
        """
        return self.hub.follow(stream_id, after)

    async def wait(self, job_id: str, seconds: float) -> None:
        """Returns when the job has ended or needs approval, time is up, or the server shuts down."""
        with self.hub.watch(job_id) as watch, suppress(TimeoutError, Unavailable):
            async with asyncio.timeout(seconds):
                while True:
                    changed = watch.changed
                    if await self.store.run(_status, job_id) not in (Status.QUEUED, Status.RUNNING):
                        return
                    await self.hub.sleep(changed)

    async def call(
        self, kind: str, input: dict[str, Any], *, owner: str, seconds: float = 120
    ) -> dict[str, Any]:
        """Runs a step that has no job. Returns its result, or raises its error."""
        return await self.result(await self.store.run(steps.add, kind, input, owner=owner), seconds)

    async def result(self, step_id: int, seconds: float = 120) -> dict[str, Any]:
        with self.hub.watch(f"step_{step_id}") as watch, suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while True:
                    changed = watch.changed
                    if end := await self.store.run(_step_end, step_id):
                        if end["error"]:
                            raise _raised(end["error"])
                        return end["result"] or {}
                    await self.hub.sleep(changed)
        raise TimedOut(f"No worker finished this in {seconds:g} s. Check that one is running.")


@dataclass(frozen=True)
class Identity:
    owner: str

    @property
    def admin(self) -> bool:
        return self.owner == keys.ADMIN


async def identify(context: Context, key: str) -> Identity | None:
    admin_key = context.settings.api_key
    if admin_key and hmac.compare_digest(keys.digest(key), keys.digest(admin_key.get_secret_value())):
        return Identity(keys.ADMIN)
    owner = await context.store.run(keys.owner_of, key)
    return Identity(owner) if owner else None


def _offered_key(connection: HTTPConnection) -> str | None:
    """Never from the address, which proxies and browsers record."""
    scheme, _, key = connection.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return key.strip()
    protocols = connection.scope.get("subprotocols", [])
    return protocols[1] if len(protocols) == 2 and protocols[0] == KEY_PROTOCOL else None


async def context_of(connection: HTTPConnection) -> Context:
    context: Context = connection.app.state.ctx
    return context


async def authenticate(connection: HTTPConnection) -> Identity:
    if "caller" not in connection.scope:
        if (key := _offered_key(connection)) is not None:
            caller = await identify(await context_of(connection), key)
            problem = "This API key is wrong or was revoked."
        else:
            # The dashboard's package imports this module.
            from citewell_api.dashboard.sessions import caller_of

            owner = await caller_of(connection)
            caller = Identity(owner) if owner else None
            problem = "Send an API key, as `Authorization: Bearer KEY`."
        if not caller:
            raise Unauthorized(problem)
        connection.scope["caller"] = caller
    identity: Identity = connection.scope["caller"]
    return identity


Ctx = Annotated[Context, Depends(context_of)]
Caller = Annotated[Identity, Depends(authenticate)]


async def _admin(caller: Caller) -> Identity:
    if not caller.admin:
        raise Forbidden("This needs the admin key.")
    return caller


Admin = Annotated[Identity, Depends(_admin)]
