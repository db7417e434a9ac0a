"""From what a model wrote to text or data that can be used."""

import json
import re
from typing import Any

from citewell_worker.model.fitting import Misfit, fit

_THINKING = "think|thinking|thought|reasoning"
_OPENS = re.compile(rf"\s*<({_THINKING})>")
_LONE_CLOSE = re.compile(r"</think>(?=\s*\n|\s*[{\[`]|\s*$)")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*(?:"|\\?\Z)|[\[\]{},]', re.DOTALL)
_ESCAPE = re.compile(r'\\(u[0-9a-fA-F]{4}|["\\/bfnrt])?')
_START = re.compile(r"""\{\s*(?:["'“}]|\w+\s*:|//)|\[\s*[\]\[{"'\d]""")
_SENTENCE_END = re.compile(r"[.!?](?=\s)|[。！？\n]")
_DECODER = json.JSONDecoder(strict=False)
LOOP_CHARACTERS = 1000
MAX_REPAIR_CHARACTERS = 60_000


def without_thinking(content: str) -> str:
    """Reasoning may be closed, unclosed, or opened by the server's template and so only closed."""
    if opened := _OPENS.match(content):
        return content.partition(f"</{opened[1]}>")[2].strip()
    if not content.lstrip().startswith(("{", "```")) and (closed := _LONE_CLOSE.search(content)):
        return content[closed.end() :].strip()
    return content.strip()


def loop_start(text: str) -> int | None:
    """If the text ends by saying one thing over and over, where the first repeat begins."""
    tail = text[-100:]
    previous = text.rfind(tail, 0, len(text) - 1)
    if previous < 0:
        return None
    period = len(text) - len(tail) - previous
    span = max(3 * period, LOOP_CHARACTERS)
    if len(text) < span + period or text[-span:] != text[-span - period : -period]:
        return None
    start = len(text) - span
    while start > period and text[start - 1] == text[start - 1 - period]:
        start -= 1
    # The repeat may begin in mid-sentence.
    end = _SENTENCE_END.search(text, start - 1, start + period - 1)
    return end.end() if end else start


def parse(text: str, schema: dict[str, Any], *, cut_off: bool = False) -> tuple[dict[str, Any], bool]:
    """Returns the object in `text`, and whether its end was missing. Raises `Misfit`."""
    problem = Misfit("it held no JSON object")
    position = 0
    # Prose may hold brackets of its own, such as "[1]", before the object.
    starts = [found.start() for found in _START.finditer(text)]
    if any(text[start] == "{" for start in starts) and not re.match(r"(```\w*\s*)?\[\s*\{", text):
        starts = starts[next(n for n, start in enumerate(starts) if text[start] == "{") :]
    tries = 0
    for start in starts:
        if start < position or (tries := tries + 1) > 5:
            continue
        piece, length, unfinished = _balanced(text[start:], cut_off)
        position = start + length
        try:
            value = _decode(piece)
            data = fit(_unwrapped(value, schema), schema, schema)
        except Misfit as misfit:
            problem = misfit
        except (ValueError, RecursionError):
            problem = Misfit("it was not valid JSON")
        else:
            if not isinstance(data, dict):
                continue
            if unfinished and not any(data.values()):
                raise Misfit("it was cut off; be briefer")
            return (_without_repeats(data) if unfinished else data), unfinished
    raise problem


def _balanced(text: str, cut_off: bool) -> tuple[str, int, bool]:
    """The JSON value that `text` opens with, its length, and whether it was unfinished.

    An unfinished one is cut back to its last whole item: half a sentence or number may mean something else.
    """
    closers = ""
    whole = ""
    end = 0
    for token in _TOKEN.finditer(text):
        mark = token[0]
        if mark in "{[":
            closers = ("}" if mark == "{" else "]") + closers
        elif mark in "}]":
            closers = closers[1:]
            if not closers:
                return text[: token.end()], token.end(), False
        if len(closers) > 50:
            break
        inside_an_item = "]" in closers.lstrip("]") if closers.startswith("}") else closers.count("]") > 1
        if mark in ",}]" and not inside_an_item:
            end, whole = token.start() if mark == "," else token.end(), closers
    # An unescaped quotation mark upsets the count, though the reply is whole.
    closed = text.rstrip("` \n")
    if not cut_off and closed.endswith("}") and closed.count('"') % 2:
        return closed, len(text), False
    return text[:end] + whole, len(text), True


def _decode(piece: str) -> Any:
    piece = _ESCAPE.sub(lambda found: found[0] if found[1] else "\\\\", piece)
    try:
        return _DECODER.decode(piece)
    except ValueError:
        if len(piece) > MAX_REPAIR_CHARACTERS:
            raise
        import json_repair

        return json_repair.loads(piece, skip_json_loads=True)


def _unwrapped(value: Any, schema: dict[str, Any]) -> Any:
    """Models leave out the object around a lone list, or put the object inside another."""
    fields = schema.get("properties", {})
    if isinstance(value, list):
        if len(value) == 1 and isinstance(value[0], dict) and fields.keys() & value[0].keys():
            return value[0]
        lists = [name for name, field in fields.items() if field.get("type") == "array"]
        return {lists[0]: value} if len(lists) == 1 else value
    if isinstance(value, dict) and fields and not fields.keys() & value.keys() and len(value) == 1:
        (inner,) = value.values()
        if isinstance(inner, dict):
            return inner
    return value


def _without_repeats(data: dict[str, Any]) -> dict[str, Any]:
    """Short items may rightly recur, as the cells of a row or a list of verdicts do."""

    def distinct(items: list[Any]) -> list[Any]:
        keyed = {(text if len(text := repr(item)) > 40 else n): item for n, item in enumerate(items)}
        return list(keyed.values())

    return {name: distinct(value) if isinstance(value, list) else value for name, value in data.items()}
