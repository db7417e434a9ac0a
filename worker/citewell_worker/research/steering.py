"""Steering in plain words. The planner names each rule with the user's words for it; code checks both."""

import re
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from citewell.schemas.options import JobOptions
from citewell_worker.text.terms import fold

RULES = [
    *("language", "search_language", "only_site", "not_site", "after", "before"),
    *("words", "sections", "queries", "sources"),
]
_OPTIONS = {
    "language": "language",
    "search_language": "search_languages",
    "only_site": "include_domains",
    "not_site": "exclude_domains",
    "after": "after",
    "before": "before",
    "words": "words",
    "sections": "max_sections",
    "queries": "queries_per_section",
}
_LISTS = ("search_languages", "include_domains", "exclude_domains")


@dataclass
class Steering:
    options: dict[str, Any] = field(default_factory=dict)
    source_rule: str = ""


def language_code(tag: str) -> str:
    """`zh-TW` and `ZH_hk` are `zh-Hant`; other languages lose their region."""
    language, *rest = re.split("[-_]", tag.lower())
    if language != "zh":
        return language
    return "zh-Hant" if {"hant", "tw", "hk", "mo"} & set(rest) and "hans" not in rest else "zh-Hans"


def read(rules: list[dict[str, str]], users_words: str, given: JobOptions) -> Steering:
    """A rule counts only if its words are the user's and its value is valid. Options outrank words."""
    steering, said = Steering(), " ".join(fold(users_words).split())
    for rule in rules:
        name, value, words = rule["name"], rule["value"].strip(), " ".join(fold(rule["words"]).split())
        if len(words) < 2 or words not in said:
            continue
        if name == "sources":
            # The whole topic is what a weak model copies when it has no rule to report.
            if len(words) < 0.8 * len(said):
                steering.source_rule = f"{steering.source_rule}; {rule['words']}".strip("; ")
            continue
        option = _OPTIONS.get(name)
        if not option or getattr(given, option):
            continue
        values = [*steering.options.get(option, []), value] if option in _LISTS else value
        try:
            checked = getattr(JobOptions.model_validate({option: values}), option)
        except ValidationError:
            continue
        if name.endswith("site") and not _names_site(said, checked[-1]):
            continue
        steering.options[option] = checked
    try:
        JobOptions.model_validate(given.model_dump() | steering.options)
    except ValidationError:
        return Steering(source_rule=steering.source_rule)
    return steering


def _names_site(said: str, domain: str) -> bool:
    """Whether the user wrote the domain or its name, which for a Chinese site is not in Latin letters."""
    labels = domain.split(".")
    if len(labels) == 1:
        return f".{domain}" in said
    return domain in said or max(labels[:-1], key=len) in said.replace(" ", "") or not said.isascii()
