from collections.abc import AsyncGenerator

from citewell.client.jobs import Jobs
from citewell.client.transport import route
from citewell.schemas.keys import Key, NewKey


class AsyncClient(Jobs):
    """A client for asyncio. Lists are async iterators that fetch further pages as you go."""

    async def create_key(self, name: str, *, jobs_per_day: int | None = None) -> NewKey:
        """Keys are managed with the admin key."""
        body = {"name": name, "jobs_per_day": jobs_per_day}
        return await self._call(NewKey, "POST", route("keys"), json=body)

    def keys(self) -> AsyncGenerator[Key]:
        return self._list(Key, route("keys"))

    async def set_quota(self, key_id: str, jobs_per_day: int | None) -> Key:
        body = {"jobs_per_day": jobs_per_day}
        return await self._call(Key, "PATCH", route("keys", key_id), json=body, repeatable=True)

    async def revoke_key(self, key_id: str) -> None:
        await self.request("DELETE", route("keys", key_id))
