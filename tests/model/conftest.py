import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from citewell.settings import load_settings
from citewell.store import steps, usage
from citewell.store.db import new_id
from citewell_worker.engine.contract import Again, Step
from citewell_worker.model.service import ask


class Attempt:
    """The adapter's side of the step contract, in a process of its own as far as it can tell."""

    def __init__(self, runner, step):
        self.step, self.store, self.settings = step, runner.store, runner.settings
        self.calls, self.objects, self.permits = [], {}, runner.permits

    @asynccontextmanager
    async def permit(self, service, *, tokens=0):
        permit = SimpleNamespace(key=next(iter(service.keys), None), tokens=tokens, service=service)
        self.permits.append(permit)
        yield permit

    def shared(self, factory):
        return self.objects.setdefault(factory, factory())


class Runner:
    """Runs a handler as a step, again while it asks to be, and records its calls."""

    def __init__(self, store, env):
        self.store, self.env, self.permits, self.waits = store, env, [], []
        self.configure()

    def configure(self, **env):
        self.settings = load_settings({k: v for k, v in (self.env | env).items() if v is not None})

    def job(self, **options):
        job_id = new_id("job")
        sql = "INSERT INTO jobs (id, owner, topic, options) VALUES (%s, 'admin', 'Ferries', %s)"
        self.store.call(lambda tx: tx.execute(sql, (job_id, options)))
        return job_id

    def usage(self, job_id):
        return self.store.call(lambda tx: tx.value("SELECT usage FROM jobs WHERE id = %s", (job_id,)))

    def ask(self, prompt, role="write", job_id=None):
        return self.run(lambda attempt: ask(attempt, role, prompt), job_id)

    def run(self, handler, job_id=None):
        return asyncio.run(self.step(handler, job_id))

    async def step(self, handler, job_id=None):
        step_id = self.store.call(steps.add, "ask", {}, owner="admin", job_id=job_id, delay_seconds=3600)
        state = {}

        def move(tx, to, calls=()):
            tx.execute("SELECT FROM jobs WHERE id = %s FOR UPDATE", (job_id,))
            usage.record(tx, job_id, step_id, "admin", list(calls))
            tx.execute("UPDATE steps SET state = %s, attempt = attempt + 1 WHERE id = %s", (to, step_id))

        while True:
            attempt = Attempt(self, Step(step_id, "ask", job_id, "admin", 0, state, 0))
            self.store.call(move, "running")
            try:
                return await handler(attempt)
            except Again as again:
                state = state | again.changes
                self.waits += filter(None, [again.waiting_for])
                delay = again.delay_seconds
            finally:
                self.store.call(move, "delayed", attempt.calls)
                for shared in attempt.objects.values():
                    if hasattr(shared, "aclose"):
                        await shared.aclose()
            await asyncio.sleep(delay / 5)


@pytest.fixture
def runner(store, env, world):
    return Runner(store, env | world.env | {"OPENAI_API_KEY": "sk-private-0123456789"})
