"""The settings pages' forms, made from the fields of `Settings`."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from citewell.settings import Settings
from citewell.settings.models import ROLES
from citewell.settings.sources import KEYLESS_PROVIDERS, READERS, SEARCH_PROVIDERS
from citewell.store.stored_settings import FIELDS, SECRETS, Stored, locks, masked

Tab = Literal["models", "search", "limits"]

# By the end of the variable's name. The first that fits is used.
LABELS = {
    "_MODEL": "Model name",
    "_URL": "Address",
    "_API_KEY": "API key",
    "_API_TOKEN": "API key",
    "_CONTEXT_TOKENS": "Context size",
    "_INPUT_PRICE": "Input price",
    "_OUTPUT_PRICE": "Output price",
    "_REASONING_EFFORT": "Reasoning effort",
    "_EXTRA_BODY": "Extra request fields",
    "_MODEL_CONCURRENCY": "Calls at once",
    "_RPM": "Calls a minute",
    "_TPM": "Tokens a minute",
    "_SILENCE_SECONDS": "Longest silence (seconds)",
    "_RPS": "Searches a second",
    "_DATASET_ID": "Knowledge bases",
    "_SEARCH_PROVIDERS": "Search providers",
    "_READERS": "Reader services",
    "_BLOCKLIST": "Blocked domains",
    "_CONTACT": "Contact",
    "_HOST_CONNECTIONS": "Connections to one site",
    "_FETCH_SECONDS": "Longest silence (seconds)",
    "_PAGE_CACHE_SECONDS": "Keep pages (seconds)",
    "_SEARCH_CACHE_SECONDS": "Keep searches (seconds)",
    "_BROWSER_PAGES": "Browser pages at once",
}
ROLE_TITLES = {
    "chat": "Chat",
    "plan": "Planning",
    "compress": "Picking passages",
    "evaluate": "Looking for gaps",
    "write": "Writing",
    "verify": "Checking claims",
}
_BRANDS = {
    "searxng": "SearXNG",
    "deepseek": "DeepSeek",
    "crawl4ai": "Crawl4AI",
    "arxiv": "arXiv",
    "ddgs": "DDGS",
}
_DEFAULT_MODEL = ("CITEWELL_MODEL", "OPENAI_BASE_URL", "OPENAI_API_KEY")
_MODEL_DETAILS = ("CONTEXT_TOKENS", "REASONING_EFFORT", "INPUT_PRICE", "OUTPUT_PRICE", "EXTRA_BODY")


@dataclass(frozen=True)
class Entry:
    name: str
    label: str
    description: str
    default: str
    secret: bool
    is_set: bool
    value: str
    """What may be shown: nothing, of a secret."""
    locked_by: str | None
    stale: bool


@dataclass
class Card:
    id: str
    title: str
    names: list[str]
    check: str | None = None
    """What its Test button tries."""
    group: str = ""
    """The heading that it is folded away under."""
    note: str = ""
    in_use: bool = False
    entries: list[Entry] = field(default_factory=list)
    state: str = ""
    """Changes when one of its settings is saved, so that only this form is drawn anew."""


def _starting(prefix: str) -> list[str]:
    return [name for name in FIELDS if name.startswith(prefix.upper())]


def _models(settings: Settings) -> list[Card]:
    details = [f"CITEWELL_{detail}" for detail in _MODEL_DETAILS]
    cards = [
        Card("default", "Default model", list(_DEFAULT_MODEL), "model"),
        Card("details", "Context, prices and reasoning", details, group="More about the default model"),
        Card("gemini", "Gemini", ["GEMINI_API_KEY"], "model", "More about the default model"),
    ]
    for name in ROLES:
        role = settings.role(name)
        names, note = _starting(f"CITEWELL_{name}_"), role.label if role else ""
        cards.append(Card(name, ROLE_TITLES.get(name, name), names, f"model:{name}", "Models by role", note))
    return cards


def _search(settings: Settings) -> list[Card]:
    used = {*settings.web_providers(), *settings.page_readers(), *(["dify"] if settings.dify_api_key else [])}

    def card(name: str, check: str, group: str) -> Card:
        return Card(
            name, _BRANDS.get(name, name.title()), _starting(f"{name}_"), check, group, in_use=name in used
        )

    return [
        *(card(name, f"search:{name}", "Search providers") for name in SEARCH_PROVIDERS),
        *(card(name, f"search:{name}", "Search with no key") for name in KEYLESS_PROVIDERS),
        card("dify", ":".join(["search:dify", *settings.dify_datasets[:1]]), "Knowledge bases"),
        *(
            card(name, f"reader:{name}", "Reader services")
            for name in READERS
            if name not in SEARCH_PROVIDERS
        ),
        Card("order", "Which to use, in order", ["CITEWELL_SEARCH_PROVIDERS", "CITEWELL_READERS"]),
    ]


def _limits(settings: Settings) -> list[Card]:
    cards = [
        Card("rates", "Limits for the whole fleet", [*_starting("CITEWELL_MODEL_"), "CITEWELL_SEARCH_RPS"]),
        Card("blocklist", "Blocklist", ["CITEWELL_BLOCKLIST"]),
    ]
    placed = {name for card in (*_models(settings), *_search(settings), *cards) for name in card.names}
    return [
        *cards,
        Card("reading", "Reading pages", [name for name in FIELDS if name not in placed], "browser"),
    ]


def cards_of(tab: Tab, settings: Settings, env: Mapping[str, str], stored: Stored) -> list[Card]:
    values, stale = stored.over(env)
    locked = locks(env)

    def entry(name: str) -> Entry:
        about = FIELDS[name]
        return Entry(
            name=name,
            label=next((label for end, label in LABELS.items() if name.endswith(end)), name),
            description=" ".join((about.description or "").split()),
            default=str(about.default) if about.default else "",
            secret=name in SECRETS,
            is_set=name in values or name in stale,
            value="" if name in SECRETS else masked(values.get(name, "")),
            locked_by=locked.get(name),
            stale=name in stale,
        )

    cards = {"models": _models, "search": _search, "limits": _limits}[tab](settings)
    for card in cards:
        card.entries = [entry(name) for name in card.names]
        saved = [card.entries, *(stored.sealed.get(name) for name in card.names)]
        card.state = hashlib.sha256(repr(saved).encode()).hexdigest()[:8]
    return cards
