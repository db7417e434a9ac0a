"""Asking a model: prompt files, budgets, and what a step does when the model cannot help."""

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any

from citewell.errors import CitewellError, Refused
from citewell.schemas.common import Problem
from citewell_worker.engine.contract import Again, Attempt
from citewell_worker.model import service
from citewell_worker.model.service import Prompt, Reply
from citewell_worker.research import sources
from citewell_worker.research.library import Item
from citewell_worker.research.run import Run, Snapshot, snapshot
from citewell_worker.research.state import GATHERING, Section
from citewell_worker.text.terms import count_tokens

_GATHERING_SHARE = 0.45
"""Of a budget. The rest is kept for writing and checking."""
_BUDGET_MARGIN = 0.75
_LEAST_USEFUL_TOKENS = 900
_MESSAGE_TOKENS = 120

LANGUAGES = {
    "ar": "Arabic", "de": "German", "en": "English", "es": "Spanish", "fr": "French", "hi": "Hindi",
    "id": "Indonesian", "it": "Italian", "ja": "Japanese", "ko": "Korean", "nl": "Dutch", "pl": "Polish",
    "pt": "Portuguese", "ru": "Russian", "th": "Thai", "tr": "Turkish", "uk": "Ukrainian",
    "vi": "Vietnamese",
    "zh-Hans": "Simplified Chinese (简体中文)", "zh-Hant": "Traditional Chinese (繁體中文)",
}  # fmt: skip
TEXTS = {"type": "array", "items": {"type": "string"}}
NUMBERS = {"type": "array", "items": {"type": "integer"}}


def shape(**properties: dict[str, Any]) -> dict[str, Any]:
    """An object's JSON Schema, in the strict form that OpenAI requires."""
    required = list(properties)
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def language_name(code: str) -> str:
    return LANGUAGES.get(code) or f"the language whose code is {code}"


def clip(text: str, tokens: int) -> str:
    while (size := count_tokens(text)) > max(tokens, 1):
        text = text[: max(0, len(text) * tokens // size - 2)] + "…"
    return text


def numbered(numbers: Sequence[int], among: Sequence[Any]) -> list[Any]:
    """What a model picked, counting from 1. Numbers that it was not given pick nothing."""
    return [among[number - 1] for number in dict.fromkeys(numbers) if 1 <= number <= len(among)]


@cache
def _templates(name: str) -> list[Template]:
    text = (files(__package__) / "prompts" / f"{name}.md").read_text(encoding="utf-8")
    return [Template(part) for part in text.split("\n=== user ===\n")]


def fill(name: str, **values: object) -> list[str]:
    """A prompt file's parts. A line left empty by its variable goes; a missing variable raises."""
    parts = []
    for template in _templates(name):
        lines = [line for line in template.template.split("\n") if not _is_blank(line, values)]
        parts.append(Template("\n".join(lines)).substitute(values).strip())
    return parts


def _is_blank(line: str, values: dict[str, object]) -> bool:
    names = re.findall(r"\$(\w+)", line)
    return bool(names) and all(values[name] == "" for name in names)


async def load(attempt: Attempt) -> Snapshot:
    if job := await attempt.store.run(snapshot, attempt.step.job_id):
        return job
    raise Refused("The job has ended.", code="cancelled")


class Asker:
    """One step's use of one model role."""

    def __init__(self, attempt: Attempt, job: Snapshot, role: str) -> None:
        self.attempt, self.job, self.role = attempt, job, role
        self.room = 0
        """Tokens for the prompt and the reply. 0 when the step must do without the model."""
        self.shortage: Problem | None = None
        """The budget that held this step back."""

    @classmethod
    async def of(cls, attempt: Attempt, job: Snapshot, role: str) -> "Asker":
        asker = cls(attempt, job, role)
        if asker._is_usable():
            asker.room = await service.room(attempt, role)
            asker._keep_to_budget()
        return asker

    def space(self, name: str, reply_tokens: int, **values: object) -> int:
        """What is left for material, given the rest of the prompt."""
        return self.room - reply_tokens - _MESSAGE_TOKENS - sum(map(count_tokens, fill(name, **values)))

    async def ask(
        self,
        name: str,
        reply_tokens: int,
        schema: dict[str, Any] | None = None,
        *,
        about: Sequence[Item] = (),
        **values: object,
    ) -> Reply:
        """If a content filter refuses what it is `about`, the step reruns without each page in turn."""
        system, user = fill(name, **values)
        try:
            return await service.ask(
                self.attempt, self.role, Prompt(name, system, user, reply_tokens, schema)
            )
        except Refused as error:
            pages = list(dict.fromkeys(item.span.page_id for item in about))
            suspects = self.attempt.step.input.get("suspects", pages)
            if error.code != "content_filter" or not suspects:
                raise
            raise Again(leave_out=suspects[0], suspects=suspects[1:]) from error

    def settle(self, run: Run, section: Section | None = None) -> None:
        """Stores what this step learned about the model and the budget."""
        if self.shortage:
            run.state.cut(self.shortage)
        if section and not self.room and run.state.has_model:
            section.fell_short()
        if source := run.state.evidence.get(self.attempt.step.input.get("leave_out", "")):
            sources.withdraw(run, source, "The model's content filter refused it.")

    def _is_usable(self) -> bool:
        state, settings = self.job.state, self.attempt.settings
        role = settings.role(self.role)
        if not role or state.hurry == "stop" or self.attempt.step.input.get("without_model"):
            return False
        broken = filter(None, map(settings.role, state.broken_roles))
        return not any((other.model, other.base_url) == (role.model, role.base_url) for other in broken)

    def _keep_to_budget(self) -> None:
        """Shares what is left among the steps that may be asking at the same time."""
        state, usage = self.job.state, self.job.usage
        gathering = self.role in ("compress", "evaluate")
        budgets: list[tuple[str, float | None, float, float]] = [
            ("max_tokens", state.options.max_tokens, usage.tokens, 1.0)
        ]
        if prices := state.options.max_cost and service.price(self.attempt.settings, self.role):
            # Replies are about a fifth of the tokens.
            each = 0.8 * prices[0] + 0.2 * prices[1]
            budgets.append(("max_cost", state.options.max_cost, usage.cost or 0, each))
        for name, budget, spent, each in budgets:
            if not budget or not each:
                continue
            left = (budget * (_GATHERING_SHARE if gathering else 1) - spent) / each
            share = int(_BUDGET_MARGIN * left / self._rivals(gathering))
            if share < self.room:
                self.room = share if share >= _LEAST_USEFUL_TOKENS else 0
            if not self.room:
                self.shortage = Problem(code="over_budget", message=f"The job reached its `{name}` budget.")

    def _rivals(self, gathering: bool) -> float:
        stages = [section.stage for section in self.job.state.sections]
        if self.role == "plan":
            return 4
        if gathering:
            return max(1, sum(stage in GATHERING for stage in stages) - 1)
        # Checking a section takes about two thirds of what writing it does.
        unwritten = sum(stage in GATHERING or stage == "write" for stage in stages)
        calls = 1.7 * unwritten + 0.7 * sum(stage in ("verify", "repair") for stage in stages)
        return max(1, calls / (0.7 if self.role == "verify" else 1))


def note_failure(run: Run, role: str, error: CitewellError) -> None:
    """A bad or filtered reply costs one step. A model that fails in itself is not asked again in this job."""
    if error.code in ("bad_reply", "content_filter"):
        return
    run.state.cut(Problem(code=error.code, message=error.message))
    if error.code not in ("over_budget", "too_large", "internal", "worker_lost"):
        run.state.broken_roles.append(role)
