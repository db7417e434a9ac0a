"""Documents and collections."""

import asyncio
import os
from collections.abc import AsyncGenerator, Iterable, Iterator
from pathlib import Path

from citewell.client.files import File, gather, may_hold_text
from citewell.client.transport import Transport, route
from citewell.errors import TooLarge
from citewell.schemas.common import Listing
from citewell.schemas.documents import (
    MAX_UPLOAD_BYTES,
    MAX_UPLOAD_FILES,
    Collection,
    Document,
    DocumentStatus,
    Match,
)

Paths = Iterable[str | os.PathLike[str] | File]

_GROUP_BYTES = 20_000_000


def _files(given: Paths) -> list[File]:
    items = [given] if isinstance(given, str | os.PathLike) else list(given)
    named = [item for item in items if isinstance(item, File)]
    paths = [Path(item).expanduser() for item in items if not isinstance(item, File)]
    return named + gather(paths, may_hold_text)


def _groups(files: list[File]) -> Iterator[list[File]]:
    group: list[File] = []
    total = 0
    for file in files:
        size = file.path.stat().st_size
        if size > MAX_UPLOAD_BYTES:
            raise TooLarge(f"{file.path} is larger than {MAX_UPLOAD_BYTES // 1_000_000} MB.")
        if group and (len(group) == MAX_UPLOAD_FILES or total + size > _GROUP_BYTES):
            yield group
            group, total = [], 0
        group.append(file)
        total += size
    if group:
        yield group


def _parts(group: list[File]) -> list[tuple[str, tuple[str, bytes]]]:
    return [("file", (file.name, file.path.read_bytes())) for file in group]


class Documents(Transport):
    async def upload(
        self, paths: Paths, *, collection: str | None = None, temporary: bool = False
    ) -> list[Document]:
        """Uploads files and folders, the latter without links or hidden, git-ignored or textless files.

        It returns before they are read. An unchanged file is not read again. `temporary` documents are
        deleted with the last job that names them.
        """
        documents = []
        for group in await asyncio.to_thread(lambda: list(_groups(_files(paths)))):
            added = await self._call(
                Listing[Document],
                "POST",
                route("documents", "bulk"),
                files=await asyncio.to_thread(_parts, group),
                data={"temporary": temporary} | ({"collection": collection} if collection else {}),
                repeatable=True,
            )
            documents += added.data
        return documents

    async def document(self, document_id: str, *, wait: bool = False) -> Document:
        """With `wait`, returns once it is `ready` or `failed`."""
        path = route("documents", document_id)
        return (
            await self._poll(Document, path, ("pending",))
            if wait
            else await self._call(Document, "GET", path)
        )

    def documents(
        self, *, collection: str | None = None, status: DocumentStatus | None = None
    ) -> AsyncGenerator[Document]:
        return self._list(Document, route("documents"), collection=collection, status=status)

    async def delete_document(self, document_id: str) -> None:
        await self.request("DELETE", route("documents", document_id))

    async def create_collection(self, name: str) -> Collection:
        return await self._call(Collection, "POST", route("collections"), json={"name": name})

    async def collection(self, name: str) -> Collection:
        return await self._call(Collection, "GET", route("collections", name))

    def collections(self) -> AsyncGenerator[Collection]:
        return self._list(Collection, route("collections"))

    async def search_collection(self, name: str, query: str, *, limit: int = 10) -> list[Match]:
        path, body = route("collections", name, "search"), {"query": query, "limit": limit}
        return (await self._call(Listing[Match], "POST", path, json=body, repeatable=True)).data

    async def delete_collection(self, name: str) -> None:
        await self.request("DELETE", route("collections", name))
