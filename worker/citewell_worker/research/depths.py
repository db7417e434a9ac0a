"""Depths are presets of the job options."""

from dataclasses import dataclass, replace

from citewell.schemas.options import JobOptions


@dataclass(frozen=True)
class Limits:
    max_rounds: int
    max_pages: int
    max_sections: int
    queries_per_section: int
    words: int
    max_tokens: int
    """As a preset, this stops further rounds. Only a budget that the user sets is a hard limit."""
    questions_per_section: int
    """With none, a section's title is its question. Nothing evaluates a quick job's findings."""
    expected_rounds: float
    """Pages are shared out over this many rounds."""
    most_pages_a_round: int
    patience_seconds: float
    """Time on the wire after which a section no longer waits for a page of little promise."""


PRESETS = {
    "quick": Limits(1, 12, 3, 1, 700, 60_000, 0, 1, 12, 1.5),
    "standard": Limits(2, 25, 4, 2, 1500, 200_000, 2, 1.4, 25, 3),
    "deep": Limits(8, 150, 6, 2, 4000, 800_000, 2, 2, 5, 3),
}
_WORDS_A_SECTION = 150
_OPTIONS = {"max_rounds", "max_pages", "max_sections", "queries_per_section", "words", "max_tokens"}


def limits_of(options: JobOptions) -> Limits:
    limits = replace(PRESETS[options.depth], **options.model_dump(include=_OPTIONS, exclude_none=True))
    # A short report has no room for many sections.
    sections = options.max_sections or min(limits.max_sections, max(2, limits.words // _WORDS_A_SECTION))
    return replace(
        limits,
        max_sections=max(sections, len(options.sections)),
        expected_rounds=min(limits.expected_rounds, limits.max_rounds),
        most_pages_a_round=options.max_pages or limits.most_pages_a_round,
    )
