from collections.abc import AsyncGenerator
from typing import Any

from citewell.client.batches import Batches
from citewell.client.transport import route
from citewell.schemas.common import Listing
from citewell.schemas.keys import Key, NewKey
from citewell.schemas.tools import Check, FetchOutput, SearchOutput


class AsyncClient(Batches):
    """A client for asyncio. Lists are async iterators that fetch further pages as you go."""

    async def search(self, /, query: str, **options: Any) -> SearchOutput:
        """One web search, with no job. The options are the fields of `SearchInput`; check `success`."""
        return await self._call(
            SearchOutput, "POST", route("tools", "search"), json={"query": query, **options}
        )

    async def fetch(self, /, url: str, **options: Any) -> FetchOutput:
        """One page as Markdown, with no job. The options are the fields of `FetchInput`; check `success`."""
        return await self._call(FetchOutput, "POST", route("tools", "fetch"), json={"url": url, **options})

    async def check_targets(self) -> list[str]:
        """The parts of the server's set-up that `check` can try. Both need the admin key."""
        return (await self._call(Listing[str], "GET", route("checks"))).data

    async def check(self, target: str) -> Check:
        return await self._call(Check, "POST", route("checks"), json={"target": target})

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
