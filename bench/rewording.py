"""Rule-made changes to a sentence: ones that keep it true, and ones that make it false.

Nothing here uses the product's own reading of figures or names, which is what is being measured.
"""

import re
from random import Random

MONTHS = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
]
SMALL = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
]
MONTH = "|".join(MONTHS)
HAN = re.compile("[一-鿿]")


def _pairs(text: str) -> dict[str, str]:
    return dict(pair.strip().split("=") for pair in text.replace("\n", ",").split(",") if pair.strip())


SYNONYMS = _pairs(
    """about=roughly, many=numerous, large=sizeable, began=started, used=employed, also=additionally
    shows=demonstrates, showed=revealed, important=crucial, often=frequently, because=since, however=yet
    called=named, known as=referred to as, located=situated, made=created, built=erected, main=principal
    several=a number of, people=individuals, received=was given, released=put out, part=portion, area=zone
    including=such as, due to=owing to, during=in the course of, different=distinct, common=widespread
    found=discovered, associated with=linked to, caused=triggered, high=elevated, country=nation, won=secured
    film=movie, song=track, written=penned, developed=devised, became=turned into, study=investigation
    位于=坐落在, 位於=坐落在, 使用=采用, 成立=组建, 开始=着手, 開始=著手, 因此=故而, 主要=首要, 包括=涵盖
    认为=觉得, 認為=覺得, 称为=叫作, 稱為=叫作, 由于=鉴于, 由於=鑑於, 获得=赢得, 獲得=贏得, 许多=大量
    許多=大量, 目前=现今, 之后=以后, 之後=以後, 地区=区域, 地區=區域, 重要=关键, 以及=还有, 进行=开展
    進行=開展, 著名=知名
    发现=察觉, 發現=察覺, 成为=变成, 成為=變成, 通常=往往, 可以=能够, 建立=创设, 大部分=多数, 曾经=一度"""
)
_SYNONYM = re.compile("|".join(rf"\b{word}\b" if word.isascii() else word for word in SYNONYMS))
LEADS = ["According to the source, ", "Records show that ", "Notably, ", "It is reported that "]
CHINESE_LEADS = ["据资料记载，", "资料显示，", "值得注意的是，", "据报道，"]


def paraphrased(sentence: str, chance: Random) -> str:
    """Other words, and a phrase moved, a clause dropped or an opening added."""
    if re.search('["“「《]', sentence):
        text = sentence
    else:
        text = _SYNONYM.sub(lambda found: SYNONYMS[found[0]], sentence)
    text = re.sub(r" ?\([^()]*\)|（[^（）]*）", "", text) if not re.search('["“「]', text) else text
    if HAN.search(text):
        clauses = text.rstrip("。").split("，")
        if len(clauses) > 2 and not re.search("[“「]", text) and chance.random() < 0.6:
            text = "，".join(clauses[: chance.randint(2, len(clauses) - 1)]) + "。"
        if moved := re.fullmatch(r"(\d{4}年(?:\d+月)?(?:\d+日)?)，([^，]{2,12})(在|被|是)(.*)", text):
            return f"{moved[2]}于{moved[1]}{moved[3]}{moved[4]}"
        return chance.choice(CHINESE_LEADS) + text
    if moved := re.fullmatch(r"((?:In|On|By|After|During|Since|At) [^,]{3,40}), (\D.*?) ?\.", text):
        return f"{moved[2][0].upper()}{moved[2][1:]} {moved[1][0].lower()}{moved[1][1:]}."
    text = re.sub(r"^(The|An?|It|This|These|In|There|He|She|They)\b", lambda found: found[0].lower(), text)
    if moved := re.fullmatch(r"((?:(?!\d{4}).)*) (in \d{4}) ?\.", text):
        return f"I{moved[2][1:]}, {moved[1]}."
    return chance.choice(LEADS) + text


def reformatted(sentence: str) -> str:
    """The same figures, written another way."""
    if re.search('["“「《]', sentence):
        return sentence
    if HAN.search(sentence):
        rules = [
            (r"(\d{4})年(\d\d?)月(\d\d?)日", lambda m: f"{m[1]}-{int(m[2]):02}-{int(m[3]):02}"),
            (r"(?<![\d.,])(\d+)[%％]", lambda m: f"百分之{m[1]}"),
            (r"(?<![\d.,亿億])(\d+)[万萬](?![\d亿億])", lambda m: f"{int(m[1]) * 10_000:,}"),
            (r"(?<![\d.,])([1-9])(?=[个個名次座])", lambda m: "一两三四五六七八九"[int(m[1]) - 1]),
            (r"(?<![\d.,])(\d+),(\d{3})(?![\d,])", lambda m: m[1] + m[2]),
            ("公里", lambda _: "千米"),
        ]
    else:
        rules = [
            (rf"({MONTH}) (\d\d?) ?, (\d{{4}})|(\d\d?) ({MONTH}) (\d{{4}})", _other_date),
            (r"(?<=\d) ?%", lambda _: " percent"),
            (r"(?<![\d.,])(\d+(?:\.\d+)?) million", lambda m: f"{round(float(m[1]) * 1e6):,}"),
            (r"(?<= )(\d\d,\d{3})(?= [a-z])", lambda m: f"about {round(int(m[1].replace(',', '')), -3):,}"),
            (r"(?<= )(\d),(\d{3})(?= )", lambda m: m[1] + m[2]),
            (rf"(?<= )({'|'.join(SMALL[2:])})(?= [a-z]+s\b)", lambda m: str(SMALL.index(m[1]))),
            (r"(?<=[a-z] )([2-9])(?= (?:days|years|months|weeks|times))", lambda m: SMALL[int(m[1])]),
        ]
    for pattern, change in rules:
        sentence = re.sub(pattern, change, sentence)
    return sentence


def _other_date(found: re.Match[str]) -> str:
    if found[1]:
        return f"{found[2]} {found[1]} {found[3]}"
    return f"{found[6]}-{MONTHS.index(found[5]) + 1:02}-{int(found[4]):02}"


NUMBER = re.compile(r"(?<![\dA-Za-z.,\[/:-])\d+(?:,\d{3})*(?:\.\d+)?(?![\d\]A-Za-z/:]|[.,]\d)")
DATE = re.compile(rf"(?<![\d.,])(?:1\d|20)\d\d(?![\ds]|[.,]\d)|\b(?:{MONTH})\b|(?<!\d)\d\d?[月日]")
CAPITALISED = re.compile(rf"(?<=[a-z,] )(?!{MONTH})[A-Z][a-z]{{2,}}(?: [A-Z][a-z]+)*(?![\w-])")


def other_figure(figure: str, chance: Random) -> str:
    """A figure of the same form, from one digit off to a tenfold slip."""
    if figure in MONTHS:
        return chance.choice([month for month in MONTHS if month != figure])
    if figure[-1] in "月日":
        return f"{(int(figure[:-1]) + chance.randint(0, 9)) % 12 + 1}{figure[-1]}"
    if DATE.fullmatch(figure):
        return str(int(figure) + chance.choice([-10, -3, -1, 1, 2, 7]))
    if figure.isdecimal() and chance.random() < 0.15:
        return f"{figure}0"
    at = chance.choice([at for at, mark in enumerate(figure) if mark.isdigit()])
    return figure[:at] + chance.choice([d for d in "123456789" if d != figure[at]]) + figure[at + 1 :]


def negated(sentence: str) -> str:
    """A denial taken out, or else put in."""
    rules = [
        (r" not(?! only)(?= )| never(?= )|[并並]?不(?=[是会會能])|[没沒](?=有)", ""),
        (r"\b(is|are|was|were|will|has|have|can)(?= [a-z])", r"\1 not"),
        (r"(?<![但于於就还還或总總只可凡而])(是|可以|属于|屬於|位于|位於)", r"不\1"),
    ]
    for pattern, change in rules:
        if re.search(pattern, sentence):
            return re.sub(pattern, change, sentence, count=1)
    return sentence
