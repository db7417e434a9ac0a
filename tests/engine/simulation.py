"""Drives the real limiter in Redis on a made-up clock, against a made-up provider."""

import heapq
import itertools
import math
import random
import secrets
from collections import deque
from dataclasses import dataclass

from citewell.store.limits import Limits


@dataclass
class Call:
    key: str
    start: float
    end: float
    tokens: int
    refused: bool


@dataclass
class Provider:
    concurrency: float = math.inf
    requests: float = math.inf
    per_seconds: float = 1

    def retry_after(self, now, accepted):
        recent = [call.start for call in accepted if call.start > now - self.per_seconds]
        if len(recent) >= self.requests:
            return math.ceil(min(recent) + self.per_seconds - now)
        return 1 if sum(call.end > now for call in accepted) >= self.concurrency else None


def simulate(
    redis, service, provider, *, calls, callers, seconds=(0.5, 2), tokens=(0, 0), priority=1, seed=0
):
    """`callers` make `calls` successful calls in all. Returns every call as the provider saw it."""
    chance, limits, numbers = random.Random(seed), Limits(redis), itertools.count()
    service = {"name": f"model:{secrets.token_hex(4)}", "label": "it", "keys": ["-"]} | service
    agenda, parked, made, accepted, pump_times = [], deque(), [], [], set()
    now, left = 1e9, calls

    def ask(operation, **request):
        return limits.call(operation, service["name"], service=service, now=now, **request)

    def later(seconds, action, *arguments):
        heapq.heappush(agenda, (now + seconds, next(numbers), action, arguments))

    def begin():
        nonlocal left
        if left:
            left -= 1
            take(chance.randint(*tokens))

    def take(size, granted=None):
        reply = ask("take", id=str(next(numbers)), tokens=size, priority=priority, granted=granted)
        if "permit" in reply:
            later(reply["wait"] + chance.uniform(0, 0.01), arrive, reply["permit"])
        else:
            park(size)

    def park(size):
        parked.append(size)
        pump()

    def arrive(permit):
        wait = provider.retry_after(now, [call for call in accepted[-200:] if call.key == permit["key"]])
        call = Call(
            permit["key"], now, now + (0 if wait else chance.uniform(*seconds)), permit["tokens"], bool(wait)
        )
        made.append(call)
        if not wait:
            accepted.append(call)
        later(call.end - now + chance.uniform(0.002, 0.02), finish, permit, wait)

    def finish(permit, wait):
        result, used = ("rate_limited", 0) if wait else ("answered", permit["tokens"])
        ask("finish", permit=permit, result=result, tokens=used, retry_after=wait)
        if wait:
            park(permit["tokens"])
        else:
            pump()
            later(0.02, begin)

    def pump():
        waiting = itertools.islice(parked, 16)
        waiters = [{"id": str(next(numbers)), "tokens": size, "priority": priority} for size in waiting]
        reply = ask("grant", waiters=waiters)
        for permit in reply["permits"]:
            later(chance.uniform(0.005, 0.05), take, parked.popleft(), permit)
        wait = min(1, reply.get("wait", 0)) + 0.002
        if parked and not any(now < at <= now + wait + 0.001 for at in pump_times):
            pump_times.difference_update([at for at in pump_times if at <= now])
            pump_times.add(now + wait)
            later(wait, pump)

    for _ in range(callers):
        later(chance.uniform(0, 0.3), begin)
    while agenda:
        now, _, action, arguments = heapq.heappop(agenda)
        action(*arguments)
    assert len(accepted) == calls
    return made


def use(calls, provider):
    """The share of the provider's tighter limit that was used."""
    accepted = [call for call in calls if not call.refused]
    span = accepted[-1].start - accepted[0].start
    busy = sum(min(call.end, accepted[-1].start) - call.start for call in accepted) / span
    return max(busy / provider.concurrency, len(accepted) / span * provider.per_seconds / provider.requests)
