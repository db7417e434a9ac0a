"""Numbers in words, their scales and their units, in English and Simplified Chinese."""

import re

_ONES = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen"""
_NTH = """zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth
    fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"


def _counted(words: str, first: int = 0, step: int = 1) -> dict[str, int]:
    return {word: first + step * n for n, word in enumerate(words.split())}


CARDINALS = _counted(_ONES) | _counted(_TENS, 20, 10)
ORDINALS = _counted(_NTH) | _counted(_TENS.replace("y", "ieth"), 20, 10)
MONTHS = _counted("January February March April May June July August September October November December", 1)
MONTHS |= {name[:3]: number for name, number in MONTHS.items()} | {"Sept": 9}
SCALES = {
    **{"dozen": 12, "hundred": 1e2, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12},
    **{"lakh": 1e5, "crore": 1e7, "mn": 1e6, "mln": 1e6, "bn": 1e9, "tn": 1e12, "trn": 1e12},
    **{"百": 1e2, "千": 1e3, "万": 1e4, "十万": 1e5, "百万": 1e6, "千万": 1e7},
    **{"亿": 1e8, "十亿": 1e9, "百亿": 1e10, "千亿": 1e11, "万亿": 1e12},
}
SCALE_LETTERS = {"k": 1e3, "K": 1e3, "m": 1e6, "M": 1e6, "b": 1e9, "B": 1e9, "T": 1e12}
DIGITS = {digit: n for n, digit in enumerate("零一二三四五六七八九")} | {"〇": 0, "○": 0, "两": 2}

# A dimension, then each unit's size in it and its spellings.
_UNITS: dict[str, dict[float, str]] = {
    "%": {1: "%|percent|per cent|pct|percentage point|个百分点|百分点", 0.01: "basis point|个基点"},
    "USD": {1: "$|US$|USD|dollar|US dollar|U.S. dollar|美元|美金", 0.01: "cent|美分"},
    "EUR": {1: "€|EUR|euro|欧元"},
    "GBP": {1: "£|GBP|英镑"},
    "CNY": {1: "RMB|CNY|yuan|人民币|元人民币"},
    "JPY": {1: "JPY|yen|日元|日圆"},
    "length": {
        1e-9: "nm|nanometre|nanometer|纳米",
        1e-3: "mm|millimetre|millimeter|毫米|公厘",
        0.01: "cm|centimetre|centimeter|厘米|公分",
        1: "m|metre|meter|米|公尺",
        1e3: "km|kilometre|kilometer|公里|千米",
        0.0254: "inch|inches|英寸",
        0.3048: "ft|foot|feet|英尺",
        1609.344: "mi|mile|英里",
    },
    "area": {
        1: "m2|square metre|square meter|平方米|平方公尺",
        1e4: "hectare|公顷",
        1e6: "km2|sq km|square kilometre|square kilometer|平方公里|平方千米",
        4046.86: "acre|英亩",
        2_589_988: "sq mi|square mile|平方英里",
    },
    "speed": {1: "km/h|kph", 1.609344: "mph"},
    "mass": {
        1e-3: "mg|milligram|毫克",
        1: "g|gram|克",
        1e3: "kg|kilogram|公斤|千克",
        1e6: "ton|tonne|metric ton|吨|公吨",
        453.592: "lb|磅",
    },
    "time": {
        1e-3: "ms|millisecond|毫秒",
        1: "s|sec|second|秒|秒钟",
        60: "min|minute|分钟",
        3600: "h|hr|hour|小时|个小时",
        86_400: "day|天",
        604_800: "week|周|星期|个星期",
        2_629_800: "month|个月",
        31_557_600: "year|年",
        315_576_000: "decade",
        3_155_760_000: "centuries|个世纪",
    },
    "data": {
        1e3: "KB|kB|KiB|kilobyte",
        1e6: "MB|MiB|megabyte",
        1e9: "GB|GiB|gigabyte",
        1e12: "TB|TiB|terabyte",
    },
    "power": {1: "W|watt|瓦", 1e3: "kW|kilowatt|千瓦", 1e6: "MW|megawatt|兆瓦", 1e9: "GW|gigawatt|吉瓦"},
    "energy": {
        1: "Wh|watt-hour|瓦时",
        1e3: "kWh|kilowatt-hour|kilowatt hour|千瓦时",
        1e6: "MWh|megawatt-hour|megawatt hour|兆瓦时",
        1e9: "GWh|gigawatt-hour|gigawatt hour|吉瓦时",
        1e12: "TWh|terawatt-hour|terawatt hour|太瓦时",
    },
    "°C": {1: "°C|degrees Celsius|摄氏度"},
    "°F": {1: "°F|degrees Fahrenheit|华氏度"},
    # These stand for more than one currency.
    "": {1: "¥|元"},
}
CURRENCIES = ("USD", "EUR", "GBP", "CNY", "JPY")
UNITS = {
    spelling: (dimension, size)
    for dimension, sizes in _UNITS.items()
    for size, spellings in sizes.items()
    for spelling in spellings.split("|")
}


def english_value(words: str) -> float:
    total = group = 0.0
    for word in re.findall("[a-z]+", words.lower()):
        if word in ("hundred", "dozen"):
            group = (group or 1) * SCALES[word]
        elif word in SCALES:
            total, group = total + (group or 1) * SCALES[word], 0
        else:
            group += 0.5 if word == "half" else CARDINALS.get(word) or ORDINALS.get(word, 0)
    return total + group


def chinese_value(text: str) -> float:
    """Reads 三千五百, 一万二, 二〇二四, 三点五亿 and 1亿2000万."""
    parts = re.findall(r"\d[\d,]*(?:\.\d+)?|[零〇○一二两三四五六七八九点]+|.", text)
    total = group = number = last_scale = 0.0
    for part in parts:
        if part in "万亿":
            last_scale = SCALES[part]
            group += number
            if total < last_scale:
                total = ((total + group) or 1) * last_scale
            else:
                total += group * last_scale
            group = number = 0
        elif part in "十百千":
            last_scale = SCALES.get(part, 10)
            group, number = group + (number or 1) * last_scale, 0
        else:
            digits = "".join(str(DIGITS.get(mark, mark)) for mark in part if mark != ",")
            whole, _, decimals = digits.replace("点", ".").partition(".")
            number = float(f"0{whole}.{decimals.replace('.', '')}")
    if last_scale > 10 and len(parts[-1]) == 1:
        number *= last_scale / 10
    return total + group + number
