"""A worker whose steps do what their input says, and write down what they did."""

import asyncio
import os
import signal
import time
from pathlib import Path

from citewell import errors
from citewell.schemas.jobs import Status
from citewell.store import events, lifecycle, steps
from citewell.store.usage import Call
from citewell_worker.engine.contract import Again, Kind, Service
from citewell_worker.engine.process import serve

DIARY = Path(os.environ["PUPPET_DIARY"])


def note(attempt, what, **details):
    line = {"what": what, "step": attempt.step.id, "at": time.time(), "pid": os.getpid(), **details}
    with DIARY.open("a") as diary:
        diary.write(f"{line!r}\n")


def fail(name, **details):
    raise {"bug": ZeroDivisionError}.get(name, getattr(errors, name, None))(f"{name} happened", **details)


async def call(attempt, service, seconds=0, tokens=0, answers=None, retry_after=None):
    """`answers` names the error for a key, or for the nth call of this step."""
    service = Service(**service | {"keys": tuple(service.get("keys", ()))})
    async with attempt.permit(service, tokens=tokens) as permit:
        note(attempt, "call", key=permit.key, service=service.name)
        await asyncio.sleep(seconds)
        note(attempt, "answer")
        with DIARY.with_name(f"calls-{attempt.step.id}").open("ab") as tally:
            tally.write(b".")
            number = tally.tell()
        answers = {} if DIARY.with_name(f"mended-{service.label}").exists() else answers or {}
        if name := answers.get(permit.key) or answers.get(str(number)) or answers.get("always"):
            fail(name, **({"retry_after_seconds": retry_after} if name == "RateLimited" else {}))


async def run(attempt):
    step, script = attempt.step, attempt.step.input
    note(attempt, "start")
    if script.get("die"):
        await asyncio.sleep(0.1)
        os.kill(os.getpid(), signal.SIGKILL)
    if "again" in script and not script.get("been"):
        raise Again(delay_seconds=script["again"], waiting_for="a friend", been=True)
    try:
        for each in script.get("calls", []):
            await call(attempt, **each)
        await asyncio.sleep(script.get("sleep", 0))
    except asyncio.CancelledError:
        note(attempt, "aborted")
        raise
    finally:
        if script.get("pay"):
            attempt.calls.append(Call("write", "small", "write:1", 100, 10, None))
    if "sql" in script:
        await attempt.store.run(lambda tx: tx.execute(script["sql"]))
    if "fail" in script and step.failures < script.get("times", 100):
        fail(script["fail"])

    def outcome(tx):
        if step.job_id:
            events.emit(tx, step.job_id, "step.done", {"step": step.id})
        for child in script.get("then", []):
            steps.add(tx, step.kind, child, owner=step.owner, job_id=step.job_id, priority=step.priority)
        if "fail_outcome" in script:
            fail(script["fail_outcome"])
        if script.get("end"):
            lifecycle.end(tx, step.job_id, Status.COMPLETED)
        return script.get("result")

    return outcome


def give_up(tx, step, error):
    events.emit(tx, step.job_id, "step.given_up", error.as_json())
    if "fail_give_up" in step.input:
        fail(step.input["fail_give_up"])


async def ignore(attempt):
    return lambda tx: None


if __name__ == "__main__":
    serve(
        [
            Kind("plain", run, max_failures=2),
            Kind("forgiving", run, give_up, max_failures=2),
            Kind("hasty", run, max_failures=1, deadline_seconds=0.2),
            Kind("batch.pause", ignore),
            Kind("batch.advance", ignore),
        ]
    )
