"""The limiter in real Redis, on a made-up clock."""

import itertools

import pytest
import redis
from hypothesis import given, settings
from hypothesis import strategies as some

from citewell.store.limits import Limits
from tests.engine.simulation import Provider, simulate, use


@pytest.fixture(scope="module")
def client(servers):
    with redis.Redis.from_url(servers.fresh(migrated=False)["CITEWELL_REDIS_URL"]) as connected:
        yield connected


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    keys=some.sampled_from([["a"], ["a", "b", "c"]]),
    concurrency=some.integers(1, 6),
    per_minute=some.sampled_from([10, 120, 6000]),
    tokens=some.sampled_from([1000, 5000, 100_000]),
    callers=some.integers(1, 20),
    seed=some.integers(0, 1000),
)
def test_no_key_ever_passes_a_set_limit(client, keys, concurrency, per_minute, tokens, callers, seed):
    limits = {"concurrency": concurrency, "requests_per_minute": per_minute, "tokens_per_minute": tokens}
    work = {"calls": 40, "callers": callers, "tokens": (1, 1000), "seed": seed}
    made = simulate(client, limits | {"keys": keys}, Provider(), **work)
    assert {call.key for call in made} == set(keys)
    for call in made:
        earlier = [other for other in made if other.key == call.key and other.start <= call.start]
        minute = [other for other in earlier if other.start > call.start - 60]
        assert sum(other.end > call.start for other in earlier) <= concurrency
        assert len(minute) <= per_minute
        assert sum(other.tokens for other in minute) <= tokens


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(
    ("provider", "limits", "seconds"),
    [
        (Provider(concurrency=8), {"concurrency": 8}, (0.5, 2)),
        (Provider(requests=2), {"requests_per_minute": 120}, (0.8, 0.8)),
        (Provider(requests=60, per_seconds=60), {"requests_per_minute": 60}, (0.5, 2)),
    ],
)
def test_a_limit_is_well_used_whether_it_is_set_or_learned(client, provider, limits, seconds, known):
    made = simulate(
        client, limits if known else {}, provider, calls=200 if known else 500, callers=40, seconds=seconds
    )
    assert use(made, provider) >= 0.9
    assert sum(call.refused for call in made) / len(made) <= (0 if known else 0.1)


class Asker:
    def __init__(self, client, name, **limits):
        self.limits, self.now, self.ids = Limits(client), 1e9, itertools.count()
        self.service = {"name": name, "label": name, "keys": ["a"], **limits}

    def __call__(self, operation, **request):
        return self.limits.call(
            operation, self.service["name"], service=self.service, now=self.now, **request
        )

    def take(self, priority=0, tokens=0):
        self.now += 0.001
        return self("take", id=str(next(self.ids)), tokens=tokens, priority=priority, urgent=True).get(
            "permit"
        )

    def take_all(self, most=100, priority=0):
        return list(itertools.islice(iter(lambda: self.take(priority), None), most))

    def finish(self, permit, result="answered", tokens=0, **details):
        self("finish", permit=permit, result=result, tokens=tokens, **details)


def test_a_dead_workers_permit_expires(client):
    ask = Asker(client, "model:expiry", concurrency=1)
    assert len(ask.take_all()) == 1
    ask.now += 11
    assert len(ask.take_all()) == 1


def test_tokens_are_settled_by_what_was_used_and_an_oversized_call_goes_alone(client):
    ask = Asker(client, "model:settled", tokens_per_minute=1000)
    ask.finish(ask.take(tokens=900), tokens=100)
    assert ask.take(tokens=900)
    assert not ask.take(tokens=5000)
    ask.now += 62
    assert ask.take(tokens=5000)
    assert not ask.take(tokens=1)


def test_time_outs_halve_the_concurrency_once_and_successes_raise_it_again(client):
    ask = Asker(client, "model:local")
    for permit in ask.take_all(9):
        ask.finish(permit, "timed_out")
    assert ask("view")["down"]
    sizes = []
    for _ in range(12):
        sizes.append(len(permits := ask.take_all()))
        for permit in permits:
            ask.finish(permit)
    assert sizes[0] == 4
    assert sizes == sorted(sizes)
    assert sizes[-1] > 9
    assert not ask("view")["down"]


def test_a_hanging_page_teaches_nothing_about_its_host(client):
    ask = Asker(client, "host:hangs", host=True, concurrency=4)
    for permit in ask.take_all():
        ask.finish(permit, "timed_out")
    assert len(ask.take_all()) == 4


def test_a_batch_starts_slowly_on_an_unknown_provider_and_a_single_job_does_not(client):
    ask = Asker(client, "model:unknown")
    for permit in (first := ask.take_all(priority=1)):
        ask.finish(permit)
    assert len(first) == 8 < len(ask.take_all(priority=1))
    assert len(ask.take_all()) == 100


def test_a_key_that_was_set_aside_is_tried_again_later(client):
    ask = Asker(client, "search:rest", keys=["a", "b"])
    ask.finish(ask.take(), "key_rejected", code="out_of_credit", message="No credit.")
    assert {permit["key"] for permit in ask.take_all(4)} == {"b"}
    ask.now += 301
    assert ask.take()["key"] == "a"


def test_a_set_limit_is_lowered_by_frequent_429s_but_not_by_rare_ones(client):
    ask = Asker(client, "model:trusted", concurrency=8)
    for result in ["rate_limited", *["answered"] * 20] * 4:
        ask.finish(ask.take(), result)
        ask.now += 2
    assert not ask("view")["learned"]
    made = simulate(client, {"concurrency": 20}, Provider(concurrency=4), calls=200, callers=40)
    assert sum(call.refused for call in made) / len(made) < 0.1


def test_a_provider_that_keeps_answering_429_counts_as_down(client):
    ask, down = Asker(client, "search:refusing"), []
    for _ in range(4):
        ask.finish(ask.take(), "rate_limited", retry_after=1)
        down.append(ask("view")["down"])
        ask.now += 1
    assert down == [False, False, False, True]


def test_a_rate_that_was_first_read_as_one_call_at_a_time_is_read_again(client):
    ask, provider = Asker(client, "search:misread"), Provider(requests=2)
    ask.finish(ask.take(), "rate_limited", retry_after=1)
    assert ask("view")["lanes"] == [{"concurrency": 1}]
    made = simulate(client, ask.service, provider, calls=400, callers=40, seconds=(0.8, 0.8))
    assert use(made[100:], provider) > 0.85


def test_a_raise_that_a_later_burst_disproves_is_taken_back_and_not_read_as_a_rate(client):
    ask = Asker(client, "model:full")
    running = []

    def refuse_with_every_slot_taken():
        running.extend(ask.take_all(10))
        ask.finish(running.pop(), "rate_limited", retry_after=1)
        ask.now += 1.5

    refuse_with_every_slot_taken()
    while len(running) > 8:
        ask.finish(running.pop(0))
    refuse_with_every_slot_taken()
    (trimmed,) = ask("view")["lanes"]
    # Work goes on at the limit until it is raised, and then just below, so that the raise is never tested.
    for _ in range(80):
        ask.now += 0.1
        ask.finish(running.pop(0))
        running += ask.take_all(100 if ask("view")["lanes"] == [trimmed] else max(0, 8 - len(running)))
    assert ask("view")["lanes"] == [{"concurrency": trimmed["concurrency"] + 1}]
    refuse_with_every_slot_taken()
    assert ask("view")["lanes"] == [trimmed]
