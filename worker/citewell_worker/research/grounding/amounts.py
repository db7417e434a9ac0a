"""Whether the evidence gives a claim's figure, or what it can be worked out from."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

from citewell_worker.research.grounding.figures import Figure
from citewell_worker.research.grounding.numerals import CURRENCIES, SCALES

MAX_OPERANDS = 24
_NAMED_SCALE = re.compile(
    r"(?:\bin |\(|[$€£] ?|(?:USD|EUR|RMB) )(thousand|million|billion|bn|mn|[mMbBkK](?=\)))"
    r"|(?:\(|单位:? ?)(?:人民币)?(百万|千万|万|亿|千)"
)
_SUM = re.compile(
    r"total|combin|together|altogether|\bsum\b|in all|overall|between them|\bboth\b|\bplus\b"
    r"|bring|lift|rais|reach|adds? up"
    r"|合计|共|总|加起来|之和|累计|相加",
    re.IGNORECASE,
)
_DIFFERENCE = re.compile(
    r"\b(?:more|less|fewer|extra|additional|up|down|later|earlier|after|before|apart|span\w*|last\w+|took|gap"
    r"|ahead|behind|remain\w*|rest|other|aged?|within|differ\w*|\w+er than|\w+er by|cheaper|higher|lower"
    r"|longer|shorter|faster|slower|rose|rise\w*|fell|fall\w*|grew|grow\w*|gain\w*|drop\w*|cuts?|sav\w+|add\w*"
    r"|increas\w*|decreas\w*|declin\w*|reduc\w*|jump\w*|climb\w*|shr[aiu]nk|exceed\w*|lost|rais\w+|premium"
    r"|discount|chang\w*|improv\w*|margin|short|beat\w*|outperform\w*|trail\w*|leads?|led|versus|vs|over|under|above|below)\b"
    r"|[多少增减差涨跌降升贵省快慢早晚后高低]|便宜|历时|其余|剩|缩短|延长|相隔|持续|用了|享年",
    re.IGNORECASE,
)
_RATIO = re.compile(
    r"times|fold|\d ?[x×]|twice|doubl|tripl|quadrupl|halv|\bper\b|\beach\b|average|\bmean\b|ratio|factor"
    r"|倍|番|每|平均|[人日月年]均",
    re.IGNORECASE,
)
_SHARE = re.compile(
    r"\bof\b|share|account|ma[dk]es? up|represent|rate|margin|half|占|比例|比重|率|的", re.IGNORECASE
)
_YEARLY = re.compile(r"a year|per year|annual|yearly|每年|全年|一年|年费", re.IGNORECASE)


def named_scales(text: str) -> set[float]:
    """Scales that a table's header or caption gives to bare numbers: "(in millions)", "单位:万元"."""
    letters = {"m": 1e6, "b": 1e9, "k": 1e3}
    words = (english or chinese for english, chinese in _NAMED_SCALE.findall(text))
    return {SCALES.get(word) or letters[word.lower()] for word in words}


def states(given: Figure, claimed: Figure, scales: set[float]) -> bool:
    """Whether the evidence's figure says what the claim's does, in any format and honestly rounded."""
    if claimed.kind == "date":
        return any(
            month == m and day in (0, d) and (year == y or not year or not y)
            for year, month, day in claimed.dates
            for y, m, d in given.dates
        )
    if claimed.kind == "period":
        length = given.step if given.kind == "period" else 1
        starts = [given.value] if given.kind == "period" else years(given)
        return any(claimed.value <= start <= claimed.value + claimed.step - length for start in starts)
    if claimed.kind == "version":
        return f"{given.digits}.".startswith(f"{claimed.digits}.") or claimed.digits == f"{given.digits}.0"
    if claimed.kind == "time":
        if given.kind == "time":
            return (claimed.value - given.value) % 720 == 0
        return (
            given.kind == "number"
            and not claimed.value % 60
            and claimed.value / 60 % 12 == given.value % 12
            and given.value <= 24
        )
    if given.kind == "date":
        days = [day for _, _, day in given.dates if claimed.may_be_day]
        return claimed.value in years(given) + days
    if given.kind == "version":
        return (
            bool(claimed.digits)
            and given.digits.startswith(f"{claimed.digits}.")
            and (claimed.is_label or "." in claimed.digits)
        )
    if given.kind == "time":
        return claimed.value in given.also
    if given.kind == "period":
        return claimed.value in (given.value, given.value / 100 + 1) or (
            given.step == 10 and claimed.value == given.value % 100
        )
    return _same_amount(given, claimed, scales)


def years(figure: Figure) -> list[float]:
    return [figure.value] if figure.is_year else [year for year, _, _ in figure.dates if year]


def _same_amount(given: Figure, claimed: Figure, scales: set[float]) -> bool:
    if (claimed.is_label or given.is_label) and "." in claimed.digits + given.digits:
        # 3.1 and 3.10 are different versions.
        if claimed.digits.removesuffix(".0") == given.digits.removesuffix(".0"):
            return True
        if claimed.is_label and given.is_label:
            return given.digits.startswith(f"{claimed.digits}.")
    if claimed.unit and given.unit:
        if claimed.unit != given.unit:
            if (claimed.unit, given.unit) == ("°F", "°C"):
                return rounds_to(given.value * 1.8 + 32, claimed)
            if (claimed.unit, given.unit) == ("°C", "°F"):
                return rounds_to((given.value - 32) / 1.8, claimed)
            if {claimed.unit, given.unit} == {"speed", "length"}:  # "160 km an hour"
                return claimed.value == given.value
            return claimed.value in given.also or given.value in claimed.also
        if claimed.size != given.size:
            converted = given.value * given.size / claimed.size
            binary = given.unit == "data" and claimed.value in (converted * 1.024, converted / 1.024)
            return (
                binary
                or rounds_to(converted, claimed)
                or math.isclose(converted, claimed.value, rel_tol=0.02)
            )
    elif "%" in (claimed.unit, given.unit):
        share, plain = (claimed, given) if claimed.unit else (given, claimed)
        if (
            plain.value <= 1
            and not plain.loose
            and math.isclose(plain.value * 100, share.value, abs_tol=share.step / 2)
        ):
            return True
    if any(math.isclose(a, b) for a in (claimed.value, *claimed.also) for b in (given.value, *given.also)):
        return True
    if claimed.is_year or given.is_year or (given.loose and not given.unit):
        return False
    if (claimed.unit == "%") != (given.unit == "%") and given.unit:
        return False
    if given.scale == 1 and any(rounds_to(given.value * scale, claimed) for scale in scales):
        return True
    return rounds_to(given.value, claimed)


def round_step(figure: Figure) -> float:
    """The place of the last digit that is not a closing zero."""
    step = figure.step
    while figure.value and step >= 1 and figure.value % (10 * step) == 0:
        step *= 10
    return step


def is_operand(figure: Figure) -> bool:
    return figure.kind == "number" and not figure.is_year and not figure.is_label and bool(figure.value)


def rounds_to(exact: float, claimed: Figure) -> bool:
    value, error = claimed.value, abs(exact - claimed.value)
    if error <= 1e-9 * value:
        return True
    if not value or not exact or (claimed.loose and not claimed.bound and not claimed.unit):
        return False
    step = round_step(claimed)
    slack = max(step, 0.1 * value) if value % (5 * claimed.step) == 0 else step
    if claimed.bound == ">":
        return value < exact < value + slack and error <= 0.5 * value
    if claimed.bound == "<":
        return value - slack < exact < value and error <= 0.25 * value
    if claimed.bound:
        fives = 2.5 * step if value % (5 * step) == 0 else 0
        return error <= min(step / 2, 0.15 * exact) * 1.001 or error <= min(fives, 0.03 * exact)
    # With no "about", only the digits that are left out may differ, and not by much.
    if value < 1000:
        step = claimed.step
    return error <= min(step / 2, 0.05 * exact) * 1.001


def derivations(claimed: Figure, claim: str, given: Sequence[Figure]) -> Iterator[Sequence[Figure]]:
    """The sets of figures from which the claim's follows, by a calculation that its wording signals."""
    if claimed.kind != "number" or claimed.is_label:
        return
    changes, ratios, sums = _DIFFERENCE.search(claim), _RATIO.search(claim), _SUM.search(claim)
    dated = [figure for figure in given if years(figure)][:MAX_OPERANDS]
    if claimed.unit == "time" and (changes or re.search(r"\b(?:for|in|over)\b|间|内", claim)):
        for first, second in combinations(dated, 2):
            if any(rounds_to(span / claimed.size, claimed) for span in _seconds_between(first, second)):
                yield first, second
    numbers = [figure for figure in given if is_operand(figure)][:MAX_OPERANDS]
    if claimed.is_year:
        spans = [span for span in numbers if span.unit == "time" and span.size > 3e7]
        for date, span in ((date, span) for date in dated for span in spans):
            if abs(claimed.value - years(date)[0]) == round(_base(span) / 31_557_600):
                yield date, span
        return

    percent = claimed.unit == "%"
    for first, second in permutations(numbers, 2):
        a, b = _base(first), _base(second)
        results = []
        if first.unit == second.unit:
            if _may_be(claimed, first):
                size = claimed.size if claimed.unit else first.size
                results += [(a - b) / size] if changes and a > b else []
                results += [(a + b) / 2 / size] if re.search("average|mean|平均", claim) else []
            if percent:
                results += [100 * abs(a - b) / b] if changes else []
                results += [100 * a / b] if a < b and _SHARE.search(claim) else []
            elif ratios and not claimed.unit:
                results += [a / b, a / b - 1] if "倍" in claim else [a / b]
        elif second.unit == "%" and _may_be(claimed, first):
            results += [first.value * b / 100] if _SHARE.search(claim) else []
        units = {first.unit, second.unit}
        if "%" not in units and (len(units) == 2 or not first.unit) and _may_be(claimed, first):
            results += [first.value / second.value] if ratios else []
            results += [first.value * second.value] if first.unit in CURRENCIES and sums else []
        if any(rounds_to(result, claimed) for result in results):
            yield first, second

    alike = [figure for figure in numbers if _may_be(claimed, figure) and not figure.loose]
    for figure in alike:
        if percent and changes and rounds_to(100 - figure.value, claimed):
            yield (figure,)
        if figure.unit != "%" and _YEARLY.search(claim) and rounds_to(12 * figure.value, claimed):
            yield (figure,)
    if sums or (ratios and not percent):
        alike = [figure for figure in numbers if _may_be(claimed, figure)]
        runs = [alike[i:j] for i in range(len(alike)) for j in range(i + 4, len(alike) + 1)]
        for terms in (*combinations(alike, 2), *combinations(alike[:10], 3), *runs):
            if len({term.unit for term in terms}) == 1:
                total = sum(map(_base, terms)) / (claimed.size if claimed.unit else terms[0].size)
                if rounds_to(total if sums else total / len(terms), claimed):
                    yield terms


def _base(figure: Figure) -> float:
    return figure.value * figure.size


def _may_be(claimed: Figure, given: Figure) -> bool:
    """Whether both can be amounts of one thing. A table's cells often leave the unit to the header."""
    return claimed.unit == given.unit or not given.unit or (not claimed.unit and given.unit != "%")


def _seconds_between(first: Figure, second: Figure) -> list[float]:
    year = 31_557_600
    spans = [abs(years(first)[0] - years(second)[0]) * year]
    if first.dates and second.dates:
        (y1, m1, d1), (y2, m2, d2) = first.dates[0], second.dates[0]
        months = abs(12 * (y1 - y2) + m1 - m2)
        spans += [months * year / 12, months // 12 * year]
        if d1 and d2:
            spans.append(abs((y1 - y2) * 365 + round((m1 - m2) * 30.44) + d1 - d2) * 86_400)
    return spans
