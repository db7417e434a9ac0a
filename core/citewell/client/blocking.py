"""The same client without `await`. It runs an `AsyncClient` on a thread, so it works in notebooks too."""

import asyncio
import functools
import threading
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from citewell.client.asynchronous import AsyncClient

P = ParamSpec("P")
T = TypeVar("T")


def _waits(
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._run(lambda: method(self._client, *args, **kwargs))

    functools.update_wrapper(call, method)
    return call


def _yields(
    method: Callable[Concatenate[AsyncClient, P], AsyncGenerator[T]],
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        # An iterator that is dropped half-way is closed by its loop.
        items = method(self._client, *args, **kwargs)
        while (item := self._run(lambda: anext(items, None))) is not None:
            yield item

    functools.update_wrapper(call, method)
    return call


def _serve(client: AsyncClient, loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        loop.run_forever()
        runner.run(client.close())


class Client:
    """Threads may share one. Lists are iterators that fetch further pages as you go."""

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, reconnect_seconds: float = 60
    ) -> None:
        """Defaults to `CITEWELL_URL` and `CITEWELL_API_KEY`, then to this machine's `citewell serve`."""
        self._client = AsyncClient(url, api_key, reconnect_seconds=reconnect_seconds)
        self.url, self.key = self._client.url, self._client.key
        self._loop = loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=_serve, args=(self._client, loop), daemon=True)
        self._thread.start()
        self._stop = weakref.finalize(self, loop.call_soon_threadsafe, loop.stop)
        self._stop.atexit = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stop()
        self._thread.join()

    def _run(self, start: Callable[[], Awaitable[T]]) -> T:
        async def work() -> T:
            return await start()

        if not self._thread.is_alive():
            raise RuntimeError("This client is closed, or was made before the process forked.")
        future = asyncio.run_coroutine_threadsafe(work(), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    request = _waits(AsyncClient.request)

    research = _waits(AsyncClient.research)
    submit = _waits(AsyncClient.submit)
    job = _waits(AsyncClient.job)
    jobs = _yields(AsyncClient.jobs)
    wait = _waits(AsyncClient.wait)
    watch = _yields(AsyncClient.watch)
    approve = _waits(AsyncClient.approve)
    cancel = _waits(AsyncClient.cancel)
    finish = _waits(AsyncClient.finish)
    retry = _waits(AsyncClient.retry)
    delete = _waits(AsyncClient.delete)
    report = _waits(AsyncClient.report)
    export = _waits(AsyncClient.export)
    share = _waits(AsyncClient.share)
    unshare = _waits(AsyncClient.unshare)
    sections = _waits(AsyncClient.sections)
    sources = _yields(AsyncClient.sources)
    findings = _yields(AsyncClient.findings)
    steps = _yields(AsyncClient.steps)
    page = _waits(AsyncClient.page)

    submit_batch = _waits(AsyncClient.submit_batch)
    preview_batch = _waits(AsyncClient.preview_batch)
    batch = _waits(AsyncClient.batch)
    batches = _yields(AsyncClient.batches)
    wait_batch = _waits(AsyncClient.wait_batch)
    watch_batch = _yields(AsyncClient.watch_batch)
    batch_jobs = _yields(AsyncClient.batch_jobs)
    export_batch = _waits(AsyncClient.export_batch)
    pause_batch = _waits(AsyncClient.pause_batch)
    resume_batch = _waits(AsyncClient.resume_batch)
    cancel_batch = _waits(AsyncClient.cancel_batch)
    retry_batch = _waits(AsyncClient.retry_batch)
    delete_batch = _waits(AsyncClient.delete_batch)
    webhook_secret = _waits(AsyncClient.webhook_secret)

    upload = _waits(AsyncClient.upload)
    document = _waits(AsyncClient.document)
    documents = _yields(AsyncClient.documents)
    delete_document = _waits(AsyncClient.delete_document)
    create_collection = _waits(AsyncClient.create_collection)
    collection = _waits(AsyncClient.collection)
    collections = _yields(AsyncClient.collections)
    search_collection = _waits(AsyncClient.search_collection)
    delete_collection = _waits(AsyncClient.delete_collection)

    search = _waits(AsyncClient.search)
    fetch = _waits(AsyncClient.fetch)
    check_targets = _waits(AsyncClient.check_targets)
    check = _waits(AsyncClient.check)
    create_key = _waits(AsyncClient.create_key)
    keys = _yields(AsyncClient.keys)
    set_quota = _waits(AsyncClient.set_quota)
    revoke_key = _waits(AsyncClient.revoke_key)
