"""Asking a role's model. An attempt makes one call: whatever needs another raises `Again`."""

import asyncio
import threading
import time
import zlib
from dataclasses import dataclass
from typing import Any, NoReturn

from citewell.errors import CitewellError, OverBudget, Refused
from citewell.settings import Settings
from citewell.settings.models import GEMINI_URL, OPENAI_URL, ROLES, Role
from citewell.store import usage
from citewell_worker.engine.contract import Again, Attempt, Service
from citewell_worker.model import prices, wire
from citewell_worker.model.failures import Adapt, Overflow, bad_key, explain
from citewell_worker.model.fitting import Misfit
from citewell_worker.model.overflow import context_after, hidden_overflow
from citewell_worker.model.replies import loop_start, parse, without_thinking
from citewell_worker.model.request import Prompt, Request, build
from citewell_worker.model.traits import THINKING_STEPS, Lesson, Memory, Traits
from citewell_worker.text.terms import count_tokens

__all__ = ["DEADLINE_SECONDS", "Prompt", "Reply", "ask", "price", "room", "warm"]

DEADLINE_SECONDS = wire.TOTAL_SECONDS + 60
"""For the kinds of step that ask a model."""
FAST_TOKENS_A_SECOND = 25
MAX_ADAPTATIONS = 12
# For the chat template, and for the schema where it has to be spelled out.
SPARE_TOKENS = 200


@dataclass(frozen=True)
class Reply:
    text: str
    data: dict[str, Any] | None
    cut_off: bool


class _Process:
    """What this process need not find out again."""

    def __init__(self) -> None:
        self.without_budget: set[str] = set()
        self.priced: set[str] = set()
        self.fast: set[str] = set()


def warm(settings: Settings) -> None:
    """Loads the SDK and the price list in the background, so that the first question need not wait."""

    def load() -> None:
        wire.load_sdk()
        for name in ROLES:
            price(settings, name)

    if any(map(settings.role, ROLES)):
        threading.Thread(target=load, name="model-warm-up", daemon=True).start()


def price(settings: Settings, role: str) -> tuple[float, float] | None:
    """US dollars for one token in and for one out."""
    found = settings.role(role)
    if not found or (reading := prices.cost(found, 1000, 0)) is None:
        return None
    return reading / 1000, (prices.cost(found, 0, 1000) or 0) / 1000


async def room(attempt: Attempt, role: str) -> int:
    """The tokens that a prompt and its reply may use together."""
    traits = await _traits(attempt, _role(attempt, role))
    window = _window(attempt, traits)
    return window - min(traits.thinking, window // 4) - SPARE_TOKENS


async def ask(attempt: Attempt, role: str, prompt: Prompt) -> Reply:
    """Raises `Again` to adapt, shrink, wait for budget or ask once more, and else a `CitewellError`."""
    chosen = _role(attempt, role)
    if not chosen.keys and chosen.base_url in (OPENAI_URL, GEMINI_URL):
        raise bad_key(chosen)
    state = attempt.step.input
    traits = await _traits(attempt, chosen)
    fast = chosen.label in attempt.shared(_Process).fast
    request = build(chosen, traits, prompt, _window(attempt, traits), state.get("model_complaint"), fast=fast)
    if _size(prompt) >= state.get("model_too_large", float("inf")):
        raise _too_large(chosen)
    await _reserve(attempt, chosen, traits, prompt, request)

    received = await _call(attempt, chosen, prompt, request)
    if isinstance(received, Adapt):
        await _adapt(attempt, chosen, received)
    if isinstance(received, Overflow):
        await _shrink(attempt, chosen, prompt, request, received)
    if overflow := hidden_overflow(chosen, request, received):
        await _shrink(attempt, chosen, prompt, request, overflow)
    if received.refusal or received.finish_reason in ("content_filter", "safety", "sensitive"):
        raise Refused(f"The model {chosen.label} refused the text.", code="content_filter")

    lesson: Lesson = dict(state.get("model_trial", {})) if state.get("model_trial_lasts") else {}
    if (density := 100 * received.count("prompt_tokens") // request.input_tokens) > traits.density:
        lesson["density"] = min(density + 20, 400)
    if lesson:
        await attempt.shared(Memory).learn(attempt.store, chosen, lesson)
    return await _reply(attempt, chosen, traits, prompt, received)


def _role(attempt: Attempt, name: str) -> Role:
    role = attempt.settings.role(name)
    if role is None:
        raise Refused("No model is configured. Set CITEWELL_MODEL.", code="bad_setting")
    return role


async def _traits(attempt: Attempt, role: Role) -> Traits:
    state = attempt.step.input
    # The step's last attempt may have learned something in another process.
    traits = await attempt.shared(Memory).recall(attempt.store, role, fresh="model_adapted" in state)
    return traits.knowing(state.get("model_trial", {}))


def _window(attempt: Attempt, traits: Traits) -> int:
    return min(traits.context, attempt.settings.model_tpm or traits.context)


def _service(settings: Settings, role: Role) -> Service:
    limits = (settings.model_concurrency, settings.model_rpm, settings.model_tpm)
    # Limits that were set hold for the server, whichever of its models is asked. Providers' own limits,
    # which are learned, are for each model.
    name = f"model:{role.host}" if any(limits) else f"model:{role.host}/{role.model}"
    return Service(name, f"the model {role.label}", role.keys, *limits)


async def _reserve(attempt: Attempt, role: Role, traits: Traits, prompt: Prompt, request: Request) -> None:
    process, job_id = attempt.shared(_Process), attempt.step.job_id
    if not role.prices and role.label not in process.priced:
        await asyncio.to_thread(prices.listing, role.model, role.base_url)
        process.priced.add(role.label)
    if job_id is None or job_id in process.without_budget:
        return
    max_tokens, max_cost = await attempt.store.run(usage.budget, job_id)
    if not max_tokens and not max_cost:
        if len(process.without_budget) > 10_000:
            process.without_budget.clear()
        process.without_budget.add(job_id)
        return
    # Some providers count the schema as input.
    most_input = request.input_tokens * traits.density // 100 + count_tokens(str(prompt.schema or ""))
    cost = prices.cost(role, most_input, request.max_output)
    if max_cost and cost is None:
        prefix = role.model_setting.removesuffix("MODEL")
        raise OverBudget(
            f"max_cost cannot be kept, because no price is known for {role.label}. Set {prefix}INPUT_PRICE "
            f"and {prefix}OUTPUT_PRICE (US dollars for a million tokens), or use max_tokens.",
            code="no_price",
        )
    tokens = most_input + request.max_output
    if not await attempt.store.run(usage.reserve, job_id, attempt.step.id, tokens, cost or 0):
        raise Again(delay_seconds=0.5, waiting_for="other model calls that share the job's budget")


async def _call(
    attempt: Attempt, role: Role, prompt: Prompt, request: Request
) -> wire.Received | Adapt | Overflow:
    settings = attempt.settings
    client = await attempt.shared(wire.Clients).get(role, settings.proxy_for(role.base_url))
    received = wire.Received()
    tokens = request.input_tokens + request.max_output
    async with attempt.permit(
        _service(settings, role), tokens=min(tokens, settings.model_tpm or tokens)
    ) as permit:
        began = time.monotonic()
        try:
            await wire.send(client, role, permit.key, request, received, settings.model_silence_seconds)
        except wire.Rejected as rejected:
            received.sent = bool(received.content or received.reasoning)
            meaning = explain(rejected, role, request)
            if isinstance(meaning, CitewellError):
                raise meaning from None
            return meaning
        finally:
            _note_speed(attempt.shared(_Process).fast, role, received, time.monotonic() - began)
            permit.tokens = 0
            if received.sent:
                call = _account(role, prompt, request, received)
                attempt.calls.append(call)
                permit.tokens = call.input_tokens + call.output_tokens
    return received


def _note_speed(fast: set[str], role: Role, received: wire.Received, seconds: float) -> None:
    """It takes a reply of some length to show that a model is fast, and one slow call to show otherwise."""
    written = received.count("completion_tokens") or count_tokens(received.reasoning + received.content)
    if not received.finish_reason or seconds > 10 + written / FAST_TOKENS_A_SECOND:
        fast.discard(role.label)
    elif written >= 50 and seconds < written / FAST_TOKENS_A_SECOND:
        fast.add(role.label)


def _account(role: Role, prompt: Prompt, request: Request, received: wire.Received) -> usage.Call:
    read = received.count("prompt_tokens")
    # Gemini leaves reasoning out of `completion_tokens`, but bills it.
    written = max(received.count("completion_tokens"), received.count("total_tokens") - read if read else 0)
    read = read or request.input_tokens
    written = written or min(count_tokens(received.reasoning + received.content), request.max_output)
    cached = received.count("prompt_tokens_details", "cached_tokens")
    name = f"{prompt.name}:{zlib.crc32(prompt.system.encode(errors='replace')):08x}"
    return usage.Call(role.name, role.model, name, read, written, prices.cost(role, read, written, cached))


async def _adapt(attempt: Attempt, role: Role, adapt: Adapt, **changes: Any) -> NoReturn:
    state = attempt.step.input
    if (count := state.get("model_adapted", 0) + 1) > MAX_ADAPTATIONS:
        raise adapt.error
    if adapt.sure:
        await attempt.shared(Memory).learn(attempt.store, role, adapt.lesson)
    else:
        trial = state.get("model_trial", {})
        if adapt.lesson.items() <= trial.items():
            raise adapt.error
        changes |= {"model_trial": trial | adapt.lesson, "model_trial_lasts": adapt.lasting}
    raise Again(model_adapted=count, **changes)


async def _shrink(
    attempt: Attempt, role: Role, prompt: Prompt, request: Request, overflow: Overflow
) -> NoReturn:
    adapt = Adapt({"context": context_after(overflow, request)}, _too_large(role))
    # Where it was the allowance for reasoning that did not fit, the same prompt may.
    had_allowance = request.max_output > prompt.max_tokens
    await _adapt(attempt, role, adapt, **({} if had_allowance else {"model_too_large": _size(prompt)}))


def _size(prompt: Prompt) -> int:
    return count_tokens(prompt.system) + count_tokens(prompt.user) + prompt.max_tokens


def _too_large(role: Role) -> Refused:
    return Refused(
        f"The prompt does not fit the context of {role.label}. Give its server at least 4,096 tokens.",
        code="too_large",
    )


async def _reply(
    attempt: Attempt, role: Role, traits: Traits, prompt: Prompt, received: wire.Received
) -> Reply:
    text = without_thinking(received.content)
    cut_off = received.finish_reason in ("length", "max_tokens")
    written = received.count("completion_tokens")
    thought = (
        received.reasoning
        or text != received.content.strip()
        or received.count("completion_tokens_details", "reasoning_tokens")
        or not text
        or max(written, received.count("total_tokens") - received.count("prompt_tokens"))
        > 3 * count_tokens(text) + 50
    )
    if (start := loop_start(text)) is not None:
        text, cut_off = text[:start].rstrip(), True
    elif cut_off and thought and count_tokens(text) < 0.8 * prompt.max_tokens:
        more = next((step for step in THINKING_STEPS if step > traits.thinking), None)
        spent = Refused(
            f"The model {role.label} spends its whole reply on reasoning. Turn that down with "
            "CITEWELL_REASONING_EFFORT or CITEWELL_EXTRA_BODY, or give it a larger context.",
            code="bad_reply",
        )
        if more:
            await _adapt(attempt, role, Adapt({"thinking": more}, spent))
        if not text:
            raise spent
    try:
        if not text:
            raise Misfit("it was empty")
        if prompt.schema is None:
            return Reply(text, None, cut_off)
        data, unfinished = parse(text, prompt.schema, cut_off=cut_off)
        return Reply(text, data, unfinished)
    except Misfit as misfit:
        if "model_complaint" in attempt.step.input:
            message = f"The model {role.label} twice gave a reply that could not be used: {misfit}."
            raise Refused(message, code="bad_reply") from None
        raise Again(model_complaint=str(misfit)) from None
