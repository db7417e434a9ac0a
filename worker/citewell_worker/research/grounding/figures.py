"""Finds the numbers, dates, times and versions in a sentence, whatever their format."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from citewell_worker.research.grounding import numerals
from citewell_worker.research.grounding.numerals import CARDINALS, MONTHS, ORDINALS, SCALES, UNITS

Date = tuple[int, int, int]
"""Year, month and day, each 0 where it is not given."""


@dataclass(slots=True)
class Figure:
    start: int
    end: int
    kind: Literal["number", "date", "period", "time", "version"] = "number"
    value: float = 0
    """For a period, such as a decade, its first year."""
    step: float = 1
    """The place of the last digit written, or a period's length."""
    scale: float = 1
    unit: str = ""
    size: float = 1
    """The unit's size in its dimension: 1000 for km."""
    also: tuple[float, ...] = ()
    """Other readings, as of "5m" or "1.200"."""
    dates: tuple[Date, ...] = ()
    """Both readings of a date such as 3/4/2020."""
    digits: str = ""
    bound: str = ""
    """">", "<" or "~" where the words before it say so."""
    negative: bool = False
    is_year: bool = False
    may_be_day: bool = False
    is_label: bool = False
    """Part of a name, as in "Python 3.11", so never rounded."""
    loose: bool = False
    """A small number in words, which is often an idiom or the writer's own count."""

    @property
    def key(self) -> str:
        if self.kind == "number":
            return f"#{self.value * self.size:.10g}" if not self.is_year else f"#{self.value:.0f}"
        return f"#{self.kind}{self.dates or self.digits or self.value}"


def _either(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


_ZH = "零〇○一二两三四五六七八九"
_MONTH = rf"(?:{_either([*MONTHS, *map(str.upper, MONTHS)])})(?![A-Za-z])\.?"
_DAY = r"(?:[12]\d|3[01]|0?[1-9])(?:st|nd|rd|th)?(?![\d%A-Za-z]|[.,:]\d{1,3}\b)"
_YEAR = r"[12]\d{3}(?!\d)"
_ZH_SMALL = r"(?:\d{1,2}|[一二三四五六七八九十]{1,3})"
_WORD = _either([*CARDINALS, "dozen", "hundred", "thousand", "million", "billion", "trillion"])
_BIG = "hundred|thousand|million|billion|trillion"
_PARTS = {"half": 2, "quarter": 4} | {word: n for word, n in ORDINALS.items() if 2 < n <= 10}
_MULTIPLES = {"twice": 2, "double": 2, "tripl": 3, "quadrupl": 4, "halv": 0.5, "翻": 2}
_FIGURE = re.compile(
    rf"""(?P<note>\[\d{{1,3}}(?:[,–-]\ ?\d{{1,3}})*\]|24/7\b|7\ ?[x×]\ ?24)
    |(?=\d)(?:
      (?P<iso>{_YEAR}(?P<mark>[-/.])(?:1[0-2]|0?[1-9])(?P=mark)\d\d?(?!\d|\.\d)|{_YEAR}-0[1-9](?![\d-]))
      |(?P<slashed>\d\d?(?P<slash>[-/.])\d\d?(?P=slash){_YEAR})
      |(?P<time>\d\d?(?::[0-5]\d)?\ ?[apAP]\.?[mM]\b|\d\d?:[0-5]\d(?!\d))
      |(?P<version>\d{{1,9}}(?:\.\d{{1,9}}){{2,}})
      |(?P<decade>\d{{3}}0(?:'?s\b|\ ?年代)))
    |(?P<day_first>{_DAY}(?:\ of)?[ -]{_MONTH}(?:,?[ -]{_YEAR})?)
    |(?P<month_first>\b{_MONTH}(?:\ {_DAY})?(?:(?:\ ?,|\ of)?\ {_YEAR})?)
    |(?P<zh_date>(?:(?:\d{{3,4}}|[{_ZH}]{{4}})\ ?年\ ?)?{_ZH_SMALL}\ ?月份?(?:\ ?{_ZH_SMALL}\ ?[日号])?)
    |(?P<zh_period>(?:{_ZH_SMALL}|上个?|本)\ ?世纪(?:\ ?{_ZH_SMALL}\ ?年代)?)
    |(?P<quarter>\bQ[1-4]\b)
    |(?P<zh_part>[{_ZH}十百千]{{1,3}}分之(?:[{_ZH}十百点]{{1,8}}|\d{{1,9}}(?:\.\d{{1,9}})?)
        |[{_ZH}1-9]成(?![立为员本功果熟]))
    |(?P<zh_mixed>(?:\d{{1,4}}[亿万千])+\d{{1,4}}(?![\d.,年月])[千百]?万?)
    |(?P<slash_part>\b[1-9]/(?:10|[2-9])(?![\d/]))
    |(?P<digits>(?:\d{{1,3}}(?:,\d{{3}}){{1,6}}(?!\d)|\d{{1,3}}(?:\ \d{{3}})*\ 000(?!\d)|\d{{1,24}})
        (?:\.\d{{1,24}})?
        |(?<![\w.)\]])\.\d{{1,24}})(?:st\b|nd\b|rd\b|th\b)?
    |(?P<zh_words>(?!十分[^钟之])(?:[{_ZH}十]|[百千](?=[年余多]|万[^不别要]))
        [{_ZH}十百千万亿]{{0,16}}(?:点[{_ZH}]{{1,6}}[万亿]*)?)
    |(?P<zh_half>一半|半数|过半|减半|半(?=年|个|小时|天))
    |(?P<zh_twice>翻了?一?[番倍])
    |\b(?i:(?P<part>(?:a|one|two|three|four|nine)[ -](?:{_either(_PARTS)})s?(?!\ (?:a\ )?(?:{_BIG}))
                   |half(?!\ a\ (?:{_BIG}|dozen)))
      |(?P<words>(?:half\ a\ |a\ (?={_BIG}|dozen))?(?:{_WORD})
          (?:(?:(?<=undred|ousand|illion)\ and)?[ -](?:{_WORD})\b){{0,9}}
          (?:\ and\ a\ half(?:\ (?:{_BIG}))?)?
          (?:-(?!second)(?:{_either(ORDINALS)})|-second(?<=y-second))?(?:fold)?
          |{_either(ORDINALS)}|a(?=\ (?:decade|year|month|week|day)\b)|an(?=\ hour))
      |(?P<multiple>twice|doubl(?:ed?|ing)|tripl(?:ed?|ing)|quadrupl(?:ed?|ing)|halv(?:ed|ing)))\b
    """,
    re.VERBOSE,
)
_UNIT = rf"(?:(?P<unit>{_either(UNITS)})(?:(?<=[a-z]{{2}})s)?(?!(?<=[A-Za-z])[A-Za-z]|(?<=年)[代级]))"
_ONLY_UNIT = re.compile(rf"[多余]?[ -]?{_UNIT}")
_SCALE = re.compile(
    rf"[多余]?[ -]?(?P<word>(?i:{_either(SCALES)}))(?!(?<=[A-Za-z])[A-Za-z]|分)"
    r"|(?P<letter>[kKmMbBT])(?![A-Za-z\d])"
)
_CURRENCY = re.compile(r"(US\$|[$€£¥]|\b(?:USD|EUR|GBP|RMB|CNY|JPY)|人民币) ?$")
_BOUND = re.compile(
    r"(?:(?P<over>(?<!no )(?<!not )(?:more|greater|higher) than"
    r"|\b(?:over|above|at least|exceed\w*|upwards of)"
    r"|(?<!不)超过了?|逾|至少|不少于|不低于|(?<!不)[多高大]于|超|[>≥])"
    r"|(?P<under>(?:less|fewer|lower|no more|not more) than|\b(?:under|below|at most|up to)"
    r"|不到|不足|不超过|[少低小]于|至多|最多|[<≤])"
    r"|\b(?:about|around|roughly|approximately|approx\.|some|nearly|almost|close to|estimated|circa)"
    r"|约[为有合]?|大概|近|[~≈]) ?$",
    re.IGNORECASE,
)
_RANGE = re.compile(r" ?(?:[-–—~至到]|to|and|or) ?")
_LABEL = re.compile(r"(?:[A-Za-z]-?|(?<=\S )[A-Z][\w+]* |(?i:version|release) |版本 ?)$")
_MEASURE = re.compile("[个位名家次种项条款座所件台辆艘部人倍年岁届场层份只张本国大季章类枚间支]")
_COUNTED = re.compile(rf"{_MEASURE.pattern}| (?:people|staff|[a-z]{{3,}}s)\b")
_BEFORE_YEAR = re.compile(r"\b(?:in|the|its|since|by|until|from) $", re.IGNORECASE)
_OWN_COUNT = re.compile(r"\b(?:[Aa]ll|[Tt]hese|of the) $|(?:这|上述)$")
_MAY = re.compile(r"\b(?:[Ii]n|of|by|since|until|from|to|and|early|late|mid|last|this|next|through)[ -]$")


def figures(text: str) -> list[Figure]:
    """`text` is in plain widths and Simplified Chinese."""
    found: list[Figure] = []
    at = 0
    while match := _FIGURE.search(text, at):
        figure = _read(match, text)
        at = max(match.end(), figure.end if figure else 0)
        if not figure:
            continue
        before = text[max(found[-1].end if found else 0, figure.start - 20) : figure.start]
        if figure.kind == "number":
            _qualify(figure, before, text)
        if found and _RANGE.fullmatch(text, found[-1].end, figure.start):
            _join(found[-1], figure)
        found.append(figure)
    return found


def _read(match: re.Match[str], text: str) -> Figure | None:
    form, written = match.lastgroup, match[0]
    figure = Figure(match.start(), match.end())
    if form == "note":
        return None
    if form in ("iso", "slashed", "day_first", "month_first", "zh_date"):
        if written.rstrip(".") in ("May", "MAY", "Mar", "Jan") and not _MAY.search(
            text, max(0, match.start() - 9), match.start()
        ):
            return None
        figure.kind, figure.dates = "date", _dates(form, written)
        figure.end -= written.endswith(".")
    elif form == "time":
        hour, minute, *_ = [*map(int, re.findall(r"\d+", written)), 0]
        if written[-1] in "mM":
            hour = hour % 12 + 12 * ("p" in written.lower())
        figure.kind, figure.value, figure.also = "time", 60 * hour + minute, (hour, minute)
    elif form == "version":
        figure.kind, figure.digits = "version", written
    elif form == "decade":
        figure.kind, figure.value = "period", int(written[:4])
        figure.step = 100 if written[2:4] == "00" and written[0] == "1" else 10
    elif form == "zh_period":
        written = re.sub("^上个?", "20", written).replace("本", "21")
        century, *decade = map(numerals.chinese_value, re.findall(_ZH_SMALL, written))
        figure.kind, figure.value, figure.step = (
            "period",
            100 * century - 100 + sum(decade),
            10 if decade else 100,
        )
    elif form == "quarter":
        figure.value = int(written[1])
    elif form in ("zh_part", "slash_part", "part", "zh_half"):
        _share(figure, written, text)
    elif form in ("multiple", "zh_twice"):
        figure.value = next(n for word, n in _MULTIPLES.items() if written.lower().startswith(word[:5]))
        figure.loose, figure.bound = True, "~"
    else:
        _amount(figure, match, text)
    return figure


def _dates(form: str, written: str) -> tuple[Date, ...]:
    if form == "zh_date":
        parts = {
            unit: int(numerals.chinese_value(n))
            for n, unit in re.findall(r"([^年月份 ]+) ?([年月日号])", written)
        }
        return ((parts.get("年", 0), parts["月"], parts.get("日") or parts.get("号", 0)),)
    numbers = [int(digits) for digits in re.findall(r"\d+", written)]
    if form == "iso":
        return ((numbers[0], numbers[1], sum(numbers[2:])),)
    if form == "slashed":
        first, second, year = numbers
        return ((year, first, second), (year, second, first))
    month = MONTHS[re.findall("[A-Z][A-Za-z]+", written)[0].title()]
    return ((sum(n for n in numbers if n > 31), month, sum(n for n in numbers if n <= 31)),)


def _share(figure: Figure, written: str, text: str) -> None:
    """Fractions are read as percentages."""
    written = written.lower()
    figure.unit, figure.bound = "%", "~"
    if "分之" in written:
        below, above = map(numerals.chinese_value, written.split("分之"))
        figure.bound = "" if below == 100 else "~"
    elif written.endswith("成"):
        above, below = numerals.chinese_value(written[0]), 10
    elif "/" in written:
        above, below = map(int, written.split("/"))
        figure.also = (above, below)
    else:
        count, part = ["a", *re.split("[ -]", written)][-2:]
        above, below = CARDINALS.get(count, 1), _PARTS.get(part.removesuffix("s"), 2)
        # "A third option", "the first half", "three quarters in a row".
        figure.loose = not text.startswith(" of ", figure.end) or written == "half"
        figure.also = (below, above) if figure.loose else ()
        if below == 2 and (unit := re.compile(rf"(?: an?|个)? ?{_UNIT}").match(text, figure.end)):
            figure.end, figure.value, figure.step = unit.end(), 0.5, 0.1
            figure.unit, figure.size = UNITS[unit["unit"]]
            return
    figure.value, figure.step = 100 * above / (below or 1), {100: 1, 10: 10}.get(int(below), 5)
    figure.step = 0.1 if below == 100 and above % 1 else figure.step


def _amount(figure: Figure, match: re.Match[str], text: str) -> None:
    form, written = match.lastgroup, match[match.lastgroup or 0]
    if form == "digits":
        figure.digits = re.sub("[, a-z]", "", written)
        figure.value = float(figure.digits)
        figure.step = 10.0 ** -len(figure.digits.partition(".")[2])
        figure.may_be_day = written[-1].isalpha() or text.startswith(("日", "号"), figure.end)
        figure.is_year = len(written) == 4 and written.isdecimal() and 1000 <= figure.value < 2200
    else:
        figure.value = (numerals.english_value if form == "words" else numerals.chinese_value)(written) or (
            written.lower() in ("a", "an")
        )
        figure.is_year = form == "zh_words" and len(written) == 4 and text.startswith("年", figure.end)
        figure.is_year &= not re.search("[十百千万]", written)
        figure.loose = form != "zh_mixed" and figure.value <= 12
        if form == "zh_words" and (half := re.compile("个半").match(text, figure.end)):
            figure.end, figure.value, figure.step = half.end(), figure.value + 0.5, 0.1
    if century := re.compile(r"[ -][Cc]entury").match(text, figure.end):
        figure.kind, figure.value, figure.step = "period", 100 * figure.value - 100, 100
        figure.end, figure.loose, figure.digits = century.end(), False, ""
        return

    unit = _ONLY_UNIT.match(text, figure.end)
    scale = _SCALE.match(text, figure.end)
    in_money = bool(_CURRENCY.search(text, max(0, figure.start - 4), figure.start))
    if scale and (not unit or unit.end() < scale.end() or in_money):
        figure.scale = (
            SCALES[scale["word"].lower()] if scale["word"] else numerals.SCALE_LETTERS[scale["letter"]]
        )
        if scale["letter"] and not in_money:
            figure.also = (figure.value,)
        figure.value, figure.step = figure.value * figure.scale, figure.step * figure.scale
        figure.end, figure.is_year, figure.loose = scale.end(), False, False
        unit = _ONLY_UNIT.match(text, figure.end)
    elif scale and scale["letter"] == "m":
        figure.also = (figure.value * 1e6,)
    if unit and figure.is_year and unit["unit"] == "年":
        figure.end = unit.end()
    elif unit and not (figure.is_year and len(unit["unit"]) == 1 and unit["unit"] in "天周米克瓦"):
        figure.end, figure.is_year = unit.end(), False
        figure.unit, figure.size = UNITS[unit["unit"]]
        if half := re.compile(" and a half|半").match(text, figure.end):
            figure.end, figure.value, figure.step, figure.loose = half.end(), figure.value + 0.5, 0.1, False
    elif figure.is_year and _COUNTED.match(text, figure.end):
        figure.is_year = bool(_BEFORE_YEAR.search(text, max(0, figure.start - 8), figure.start))
    if form == "zh_words" and figure.end == match.end() and not _MEASURE.match(text, figure.end):
        # Numerals also spell words and names, such as 十分, 三星 and 五一.
        figure.loose |= len(written) < 3 and "十" not in written
    if re.search("[多余]|\\+$", text[match.end() : max(figure.end, match.end() + 1)]):
        figure.bound = ">"


def _qualify(figure: Figure, before: str, text: str) -> None:
    if currency := _CURRENCY.search(before):
        figure.start -= len(currency[0])
        (figure.unit, figure.size), before = UNITS[currency[1]], before[: currency.start()]
        figure.is_year = False
    figure.negative = bool(re.search(r"(?:[\s(|]-|−|minus |零下|负)$", before))
    is_count = figure.digits.isdecimal() and figure.value <= 12 and not figure.unit
    if (before.endswith(("数", "几", "上", "每")) and not figure.digits) or (
        is_count and _OWN_COUNT.search(before)
    ):
        figure.loose = True
    if bound := _BOUND.search(before):
        figure.bound = ">" if bound["over"] else "<" if bound["under"] else "~"
    elif figure.unit and text.startswith("多", figure.end):
        figure.bound = ">"
    elif text.startswith(("左右", "以上", "以下"), figure.end):
        figure.bound = {"右": "~", "上": ">", "下": "<"}[text[figure.end + 1]]
    elif figure.digits and not figure.unit and figure.scale == 1 and not figure.is_year:
        figure.is_label = bool(_LABEL.search(before)) or bool(
            re.fullmatch(r"[A-Z][\w+]* ", before) and "." in figure.digits
        )


def _join(first: Figure, second: Figure) -> None:
    """The ends of a range share what only one of them says: "3 to 5 million", "2019-21", "May 3-5"."""
    if first.is_year and len(second.digits) == 2 and not second.unit and second.start - first.end == 1:
        if second.value > first.value % 100:
            second.also = (second.value,)
            second.value, second.is_year = first.value // 100 * 100 + second.value, True
    elif first.kind == second.kind == "number" and not first.is_year and not second.is_year:
        if first.scale == 1 and second.scale > 1 and first.value * second.scale <= second.value:
            first.also = (first.value,)
            first.value, first.step = first.value * second.scale, first.step * second.scale
            first.scale = second.scale
        if not first.unit and second.start - first.end < 5:
            first.unit, first.size = second.unit, second.size
    elif first.kind == "date" and first.dates[0][2] and second.digits.isdecimal() and second.value <= 31:
        if not second.unit:
            second.kind, second.dates = "date", ((*first.dates[0][:2], int(second.value)),)
    elif second.kind == "date" and second.dates[0][2] and first.digits.isdecimal() and first.value <= 31:
        first.kind, first.dates = "date", ((*second.dates[0][:2], int(first.value)),)
