"""A query's operators: read from what a person typed, and written back for a provider."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from citewell_worker.search.hits import SearchRequest
from citewell_worker.search.urls import allowed, site

Operator = Literal["site", "-site", "phrase", "-word", "lang", "dates"]

# A quote after a digit opens nothing: it means inches.
_TOKEN = re.compile(r'(-?)(?<!\d)"([^"]*)"|[^\s"]+')
_OPERATOR = re.compile(r"(-?site|lang|after|before)[:：](.+)", re.IGNORECASE)
_DATE = re.compile(r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?))?)?", re.ASCII)
_LANGUAGE = re.compile(r"[a-z]{2,3}(-[a-z0-9]{2,8})*")
_PLACE = re.compile(r"(?:https?://)?[*.]*([\w-]+(?:\.[\w-]+)*)\.?(?::\d+)?(/[^\s()]*)?", re.IGNORECASE)
# Search engines cope badly with a longer list of sites in the query; the rest are filtered afterwards.
_SITES_IN_QUERY = 8


@dataclass
class Query:
    parts: list[tuple[str, bool]] = field(default_factory=list)
    """Words and phrases in order, each with whether it is a phrase."""
    without: list[str] = field(default_factory=list)
    sites: list[str] = field(default_factory=list)
    not_sites: list[str] = field(default_factory=list)
    languages: list[str] = field(default_factory=list)
    after: date | None = None
    before: date | None = None

    @property
    def phrases(self) -> list[str]:
        return [text for text, is_phrase in self.parts if is_phrase]

    @property
    def domains(self) -> list[str]:
        """`sites` without their paths."""
        return list(dict.fromkeys(place.partition("/")[0] for place in self.sites))

    @property
    def not_domains(self) -> list[str]:
        """The sites that are left out whole."""
        return [place for place in self.not_sites if "/" not in place]

    def text(
        self, operators: Collection[Operator] = (), *, max_chars: int = 2000, max_words: int = 500
    ) -> str:
        """The query with the `operators` that a provider reads. To fit, words are dropped first."""
        tail: list[str] = []
        if "site" in operators and 0 < len(self.sites) <= _SITES_IN_QUERY:
            tail.append(" OR ".join(f"site:{place}" for place in self.sites))
        if "lang" in operators and self.languages:
            tail.append("lang:" + ",".join(dict.fromkeys(code.partition("-")[0] for code in self.languages)))
        if "dates" in operators:
            tail += [f"{name}:{day}" for name, day in (("after", self.after), ("before", self.before)) if day]
        if "-word" in operators:
            tail += [f'-"{text}"' if not text.isalnum() else f"-{text}" for text in self.without]
        if "-site" in operators:
            tail += [f"-site:{place}" for place in self.not_sites[:_SITES_IN_QUERY]]

        def fits(pieces: list[str], share: float = 1) -> bool:
            joined = " ".join(pieces)
            return len(joined) <= max_chars * share and joined.count(" ") < max_words * share

        words = [
            f'"{text}"' if is_phrase and "phrase" in operators else text for text, is_phrase in self.parts
        ]
        if fits(words + tail):
            return " ".join(words + tail)
        # Operators may not crowd out the words. One that is left out is still applied to the hits.
        kept: list[str] = []
        for operator in tail:
            if fits([*kept, operator], 0.75):
                kept.append(operator)
        chosen: dict[int, str] = {}
        for index in sorted(range(len(words)), key=lambda index: not self.parts[index][1]):
            if fits([*chosen.values(), words[index], *kept]):
                chosen[index] = words[index]
            elif not chosen or not words[index].isascii():
                # Chinese has no spaces to stop at.
                used = [*chosen.values(), *kept]
                room = max_chars - sum(len(piece) + 1 for piece in used)
                spare = max_words - sum(piece.count(" ") + 1 for piece in used)
                cut = self.parts[index][0][: max(room, 0)]
                chosen[index] = " ".join((cut.rpartition(" ")[0] or cut).split()[: max(spare, 0)])
                break
            elif not self.parts[index][1]:
                break
        return " ".join(filter(None, [*(chosen[index] for index in sorted(chosen)), *kept]))


def parse(text: str) -> Query:
    """Never fails: what is not a well-formed operator is an ordinary word."""
    query = Query()
    text = "".join(character if character.isprintable() else " " for character in text)
    text = re.sub("[“”＂]", '"', text)
    after_site = False
    for match in _TOKEN.finditer(text):
        word = match[0]
        if match[2] is not None:
            if phrase := " ".join(match[2].split()):
                query.without.append(phrase) if match[1] else query.parts.append((phrase, True))
        elif _take_operator(query, word.strip("(),")):
            after_site = True
            continue
        elif word[0] == "-" and word[1:2].isalpha() and len(word) > 2 - (not word.isascii()):
            # `-5`, `-v` and `--verbose` are things that people search for.
            query.without.append(word[1:])
        elif not (after_site and word in ("OR", "|")):
            query.parts.append((word, False))
        after_site = False
    return query


def _take_operator(query: Query, word: str) -> bool:
    if not (match := _OPERATOR.fullmatch(word)):
        return False
    name, value = match[1].lower(), match[2]
    if name == "lang":
        codes = value.lower().replace("_", "-").split(",")
        if not all(_LANGUAGE.fullmatch(code) for code in codes):
            return False
        query.languages += codes
    elif name in ("after", "before"):
        if not (day := _DATE.fullmatch(value)):
            return False
        try:
            setattr(query, name, date(*(int(number or 1) for number in day.groups())))
        except ValueError:
            return False
    elif (place := _PLACE.fullmatch(value)) and (host := site(f"http://{place[1]}")):
        (query.not_sites if name[0] == "-" else query.sites).append(host + (place[2] or "").rstrip("/"))
    else:
        return False
    return True


def of_request(request: SearchRequest) -> Query:
    """The query's own operators, within the request's limits."""
    query = parse(request.query)
    # A query that names only sites outside the request's is asked of the request's.
    inside = [place for place in query.sites if allowed(f"http://{place}", request.include_domains)]
    wider = [domain for domain in request.include_domains if allowed(f"http://{domain}", query.sites)]
    query.sites = inside or wider or list(request.include_domains)
    query.not_sites = list(dict.fromkeys([*query.not_sites, *request.exclude_domains]))
    query.after = max(filter(None, (query.after, request.after)), default=None)
    query.before = min(filter(None, (query.before, request.before)), default=None)
    return query
