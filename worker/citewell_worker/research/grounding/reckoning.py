"""Whether a figure could be the writer's own arithmetic, where no wording says which.

Enough operands yield almost any number. So a result counts only if the numbers around it are mostly not
results too, and even then a judge has the last word.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

from citewell_worker.research.grounding.amounts import is_operand, round_step, rounds_to
from citewell_worker.research.grounding.figures import Figure
from citewell_worker.research.grounding.numerals import CURRENCIES
from citewell_worker.research.grounding.reading import Reading

_MOST_FOR_ONE_STEP, _MOST_FOR_TWO = 16, 6
_NEIGHBOURS, _MOST_NEIGHBOURS_MET = 10, 5
"""Of the ten numbers on each side of the claim's, five may be results too."""
_RATIO = "ratio"
# What two different measures come to, as power times time is energy.
_PRODUCTS = {("power", "time"): "energy", ("speed", "time"): "length", ("length", "length"): "area"}
_CALENDAR = (
    (re.compile(r"month|year|annual|[月年]", re.IGNORECASE), 12),
    (re.compile(r"\bday\b|daily|[每一][天日]|日均", re.IGNORECASE), 365),
    (re.compile(r"\bday\b|daily|[每一全][天日]", re.IGNORECASE), 24),
)
_LIST_ITEM = re.compile(r"^ *(?:[-*+•] |\d{1,3}(?:[.)] |、))", re.MULTILINE)


class _Amount(NamedTuple):
    value: float
    unit: str = ""
    size: float = 1


def follows(claimed: Figure, claim: str, groups: Sequence[Sequence[Figure]]) -> bool:
    """Whether one or two operations on the figures of one group give it. The likeliest figures come first."""
    is_bare = not claimed.unit and "|" not in claim
    calendar = [_Amount(count) for pattern, count in _CALENDAR if pattern.search(claim)]
    for group in groups:
        # The "a year" of "£900 a year" is no operand.
        usable = [f for f in group if is_operand(f) and not (f.loose and f.value == 1)]
        given = list(dict.fromkeys(_Amount(f.value, f.unit, f.size) for f in usable))
        given, few = given[:_MOST_FOR_ONE_STEP], given[:_MOST_FOR_TWO]
        once = [result for a, b in permutations(given, 2) for result in _results(a, b)]
        once += [_Amount(100 - a.value, "%") for a in given if a.unit == "%"]
        once += [result for a in given for b in calendar for result in _scaled(a, b)]
        for results in (once, _twice(few, calendar)):
            # Outside a table, a sum of money keeps its sign.
            if _stands_out(claimed, [r for r in results if not (is_bare and r.unit in CURRENCIES)]):
                return True
    return False


def compares(claimed: Figure, pairs: Sequence[tuple[Figure, Figure]]) -> bool:
    """Whether it sets one of a pair against the other, as a row does with the same column of another row."""
    amounts = [[_Amount(f.value, f.unit, f.size) for f in pair] for pair in pairs]
    return _stands_out(claimed, [r for a, b in amounts for r in (*_results(a, b), *_results(b, a))])


def counts(claimed: Figure, readings: Sequence[Reading]) -> bool:
    """Whether it is the number of rows or listed items, in one passage or in all."""
    each = [
        len(_LIST_ITEM.findall(reading.text))
        + sum(s.is_row and not s.is_header for s in reading.sentences)
        - len({s.columns for s in reading.sentences if s.columns and not s.columns.is_header})
        for reading in readings
    ]
    found = {*each, sum(each), len(readings)}
    for sentence in (sentence for reading in readings for sentence in reading.sentences):
        for mark, joiner in (("、", "、[^、,]*[和与及]"), (", ", ", (?!and )[^,]* and ")):
            if (marks := sentence.text.count(mark)) > 1:
                found.add(marks + 1 + bool(re.search(joiner, sentence.text)))
    return not claimed.unit and not claimed.bound and claimed.value > 1 and claimed.value in found


def _twice(given: Sequence[_Amount], calendar: Sequence[_Amount]) -> Iterator[_Amount]:
    for a, b in permutations(given, 2):
        for first in _results(a, b):
            for c in given:
                # An operand may come back as the whole of which a share is taken.
                if c not in (a, b):
                    yield from (*_results(first, c), *_results(c, first))
                elif first.unit == c.unit and first.value > c.value:
                    yield _Amount(100 * c.value * c.size / (first.value * first.size), "%")
            for c in calendar:
                yield from _scaled(first, c)


def _results(a: _Amount, b: _Amount) -> Iterator[_Amount]:
    if not a.value or not b.value:
        return
    if b.unit == "%" != a.unit:
        share = b.value / 100
        for factor in (share, 1 + share, 1 - share, 1 / share, 1 / (1 + share)):
            yield a._replace(value=a.value * factor)
        return
    if a.unit == "%" != b.unit:
        return
    # A second figure often leaves its unit unsaid: "12,000 square metres, up from 7,500".
    is_near = 0.05 < a.value / b.value < 20
    if a.unit == b.unit or (is_near and not (a.unit and b.unit) and _RATIO not in (a.unit, b.unit)):
        like = a if a.unit else b
        x, y = (n.value * n.size / like.size if n.unit else n.value for n in (a, b))
        yield like._replace(value=x + y)
        if x > y:
            yield like._replace(value=x - y)
        yield from (_Amount(x / y, _RATIO), _Amount(100 * x / y, "%"), _Amount(100 * abs(x - y) / y, "%"))
    if a.unit != b.unit or not a.unit:
        yield from _scaled(a, b)
    if unit := _PRODUCTS.get((a.unit, b.unit)):
        hours = 1 if unit == "area" else 3600
        yield _Amount(a.value * a.size * b.value * b.size / hours * (1000 if a.unit == "speed" else 1), unit)
    for (rate, _), unit in list(_PRODUCTS.items())[:2]:
        per_hour = a.value * a.size / (b.value * b.size) / (1000 if rate == "speed" else 1)
        if (a.unit, b.unit) == (unit, rate):
            yield _Amount(per_hour, "time", 3600)
        elif (a.unit, b.unit) == (unit, "time"):
            yield _Amount(per_hour * 3600, rate)


def _scaled(a: _Amount, b: _Amount) -> Iterator[_Amount]:
    if a.unit != "%":
        yield a._replace(value=a.value / b.value)
        if b.unit not in CURRENCIES:
            yield a._replace(value=a.value * b.value)


def _stands_out(claimed: Figure, results: Sequence[_Amount]) -> bool:
    values = [value for result in results if (value := _in_unit_of(claimed, result)) > 0]
    if not any(rounds_to(value, claimed) for value in values):
        return False
    if claimed.bound or claimed.value >= 1000:
        step = max(claimed.step, min(round_step(claimed), claimed.value / 20))
    else:
        step = claimed.step
    places = {round((value - claimed.value) / step) for value in values}
    return sum(0 < abs(place) <= _NEIGHBOURS for place in places) <= _MOST_NEIGHBOURS_MET


def _in_unit_of(claimed: Figure, result: _Amount) -> float:
    """0 where the result cannot be what the claim measures."""
    if claimed.unit == result.unit:
        return result.value * result.size / claimed.size
    if (claimed.unit, result.unit) == ("length", "speed"):  # "42 km an hour"
        return result.value * result.size * 1000 / claimed.size
    if "%" in (claimed.unit, result.unit):
        return 0
    if result.unit == _RATIO:
        # A cost over a yearly saving is a time.
        return result.value if claimed.unit in ("", "time") else 0
    return 0 if claimed.unit and result.unit else result.value
