import secrets
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import httpx
import psutil

from citewell.settings import load_settings
from citewell.store.db import Store
from citewell_cli.stack import parts
from citewell_cli.stack.process import free_port
from tests.support.environment import clean_environment
from tests.support.servers import TestServers


class Stack:
    """The API and workers on a fresh database. Without `servers` it runs its own Postgres and Redis."""

    def __init__(self, env=None, workers=1, *, servers=None, api=True, worker_arguments=()):
        self._given = env or {}
        self._worker_count = workers
        self._worker_arguments = worker_arguments
        self._with_api = api
        self.servers = servers
        self.workers = []
        self.key = f"cw_{secrets.token_urlsafe(32)}"

    def __enter__(self):
        self._exits = ExitStack()
        try:
            self._start()
        except BaseException:
            self._exits.close()
            raise
        return self

    def _start(self):
        self.home = Path(self._exits.enter_context(tempfile.TemporaryDirectory(prefix="citewell-")))
        self.servers = self.servers or self._exits.enter_context(TestServers(durable=True))
        self.postgres, self.redis = self.servers.postgres, self.servers.redis
        own = {
            "CITEWELL_HOME": self.home,
            "CITEWELL_API_KEY": self.key,
            "CITEWELL_SECRET_KEY": self.key[::-1],
        }
        self.env = clean_environment(self.servers.fresh() | own | self._given)
        self.settings = load_settings(self.env)
        port = free_port()
        self.url = parts.local_url("127.0.0.1", port)
        self.api = parts.api("127.0.0.1", port, **self._options("api"))
        self._exits.callback(self.api.kill)
        if self._with_api:
            self.api.start()
        for _ in range(self._worker_count):
            self.add_worker(*self._worker_arguments)
        if self._with_api:
            self.api.wait_ready()
        for worker in self.workers:
            worker.wait_ready()

    def __exit__(self, failure, *_):
        if failure:
            print(self.logs()[-20_000:])
        self._exits.close()

    def _options(self, name):
        folder = self.home / name
        folder.mkdir()
        return {
            "env": self.env | {"CITEWELL_HOME": str(folder)},
            "cwd": folder,
            "log": self.home / f"{name}.log",
        }

    def add_worker(self, *arguments):
        worker = parts.worker(*arguments, **self._options(f"worker-{len(self.workers)}"))
        self._exits.callback(worker.kill)
        self.workers.append(worker)
        worker.start()
        return worker

    def logs(self):
        return "".join(log.read_text(errors="replace") for log in sorted(self.home.glob("*.log")))

    def processes(self):
        """Every process of the stack, as psutil sees it."""
        parts = (self.postgres, self.redis, self.api, *self.workers)
        tops = [psutil.Process(part.pid) for part in parts if part.running]
        return [process for top in tops for process in (top, *top.children(recursive=True))]

    @cached_property
    def http(self):
        headers = {"Authorization": f"Bearer {self.key}"}
        client = httpx.Client(base_url=self.url, headers=headers, timeout=90, trust_env=False)
        return self._exits.enter_context(client)

    @cached_property
    def client(self):
        from citewell import Client

        return self._exits.enter_context(Client(self.url, self.key))

    @cached_property
    def store(self):
        store = Store(self.settings)
        self._exits.callback(store.close)
        return store
