"""PDF by Typst, in its own Latin fonts and the system's others."""

import re
from dataclasses import asdict
from importlib.resources import files

import orjson
import typst

from citewell.errors import Conflict
from citewell.schemas.report import Report
from citewell_api.exports.layout import parts

_TEMPLATE = files(__package__).joinpath("report.typ").read_bytes()
# The same character is drawn differently in each region. Typst skips the fonts that are not installed.
_FONTS = {
    "zh": ["Noto Serif CJK SC", "Noto Sans CJK SC", "Songti SC", "PingFang SC", "Microsoft YaHei", "SimSun"],
    "zh-Hant": ["Noto Serif CJK TC", "Noto Sans CJK TC", "Songti TC", "PingFang TC", "Microsoft JhengHei"],
    "ja": ["Noto Serif CJK JP", "Noto Sans CJK JP", "Hiragino Mincho ProN", "Yu Gothic"],
}


def write(report: Report, fonts: typst.Fonts | None = None) -> bytes:
    # Looked for each time, so that a font works as soon as it is installed.
    fonts = fonts or typst.Fonts()
    laid_out = parts(report)
    _check_fonts("".join(run.text for part in laid_out for line in part.lines for run in line), fonts)
    language = re.split("[-_]", report.language.lower())[0]
    region = "zh-Hant" if re.match("zh[-_](hant|tw|hk)", report.language.lower()) else language
    document = {
        "title": laid_out[0].lines[0][0].text,
        "language": language if re.fullmatch("[a-z]{2,3}", language) else "en",
        "fonts": _FONTS.get(region, []) + _FONTS["zh"],
        "parts": [asdict(part) for part in laid_out],
    }
    inputs = {"report": orjson.dumps(document).decode()}
    pdf: bytes = typst.compile(_TEMPLATE, font_paths=fonts, sys_inputs=inputs)
    return pdf


def _check_fonts(text: str, fonts: typst.Fonts) -> None:
    """Typst draws a box for a letter that it has no font for, and complains only when making PDF/A."""
    letters = " ".join(sorted({letter for letter in text if letter.isalpha() and not letter.isascii()}))
    try:
        typst.compile(
            b"#sys.inputs.letters", font_paths=fonts, sys_inputs={"letters": letters}, pdf_standards="a-2b"
        )
    except typst.TypstError as error:
        quoted = re.search(r'"(.+?)"', error.message)
        raise Conflict(
            f"The server has no font for {f'“{quoted[1]}”' if quoted else 'some letters'} in this report. "
            "Install the Noto fonts there (on Debian or Ubuntu: apt install fonts-noto-cjk fonts-noto-core), "
            "or choose DOCX or HTML.",
            code="missing_font",
        ) from error
