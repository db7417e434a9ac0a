"""Passages shown as they stand, where no model wrote or nothing that it wrote survived."""

import re
from collections.abc import Iterator

from citewell_worker.research.compress import is_about_the_documents, queries_of
from citewell_worker.research.library import Item, Library
from citewell_worker.research.ranking import Ranker
from citewell_worker.research.state import Draft, Section, Span, State
from citewell_worker.text.terms import fold, terms

_CLOSE = 0.6
_OPENING_CHARS = 12
_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_RULE = re.compile(r"[-|: ]+")
_FENCE = re.compile(r"^[ \t]*(?:```|~~~).*$", re.MULTILINE)


def quotable(state: State, section: Section, library: Library, items: list[Item]) -> list[Item]:
    """No model stands between these passages and the reader, so only close matches are shown."""
    asked = fold(state.topic).strip(" ?")
    # A passage that quotes the question matches it well and answers nothing, unless it opens with it.
    echoes = {
        item for item in items if len(terms(asked)) > 2 and fold(item.text).find(asked) > _OPENING_CHARS
    }
    others = [item for item in library.items if item not in echoes]
    found = set(items)
    close = [
        item
        for item in Ranker(others, library.promise).rank(queries_of(state, section), _CLOSE)
        if item in found
    ]
    # A request about the files themselves, such as "compare these", matches none of them.
    unmatched = {item.span.page_id for item in items} - {item.span.page_id for item in close}
    wants_all = is_about_the_documents(state) and any(library.sources[id].given for id in unmatched)
    return items if wants_all or not close else close


def drafts(library: Library, spans: list[Span]) -> list[Draft]:
    """Each keeps its form: rows as a table, code as code, the rest as a quotation."""
    found: list[Draft] = []
    for block, item in enumerate(_by_heading(library.resolve(spans))):
        text = library.books[item.span.page_id].page.text
        header = _cells(item.table_header)
        for span, is_code in _around_fences(text, item.span):
            if is_code:
                found.append(_draft(library, span, block, kind="code"))
                continue
            lines = [Span(span.page_id, *line.span()) for line in _LINE.finditer(text, span.start, span.end)]
            rows = [line for line in lines if text[line.start] == "|"]
            if prose := [line for line in lines if not rows or line.start < rows[0].start]:
                found.append(_draft(library, span._replace(end=prose[-1].end), block, kind="quote"))
            for row in (row for row in rows if not _RULE.fullmatch(library.text(row))):
                cells = _cells(library.text(row))
                if header:
                    cells = (cells + [""] * len(header))[: len(header)]
                    found.append(_draft(library, row, block, kind="table", header=header, cells=cells))
                header = header or cells
    return [draft for draft in found if any(map(str.isalnum, draft.text))]


def _by_heading(items: list[Item]) -> list[Item]:
    """Best first, but those under one heading together, as they stand."""
    order = list(dict.fromkeys((item.span.page_id, item.heading) for item in items))
    return sorted(items, key=lambda item: (order.index((item.span.page_id, item.heading)), item.span.start))


def _draft(library: Library, span: Span, block: int, **form: object) -> Draft:
    fields = {
        "text": library.text(span),
        "cites": [span],
        "block": block,
        "verdict": "kept",
        "verbatim": True,
    }
    return Draft.model_validate(fields | form)


def _cells(row: str) -> list[str]:
    return (
        [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", row.strip().strip("|"))]
        if row
        else []
    )


def _around_fences(text: str, span: Span) -> Iterator[tuple[Span, bool]]:
    is_code = len(_FENCE.findall(text, 0, span.start)) % 2 == 1
    start = span.start
    for stop, after in [
        *(fence.span() for fence in _FENCE.finditer(text, span.start, span.end)),
        (span.end, 0),
    ]:
        part = text[start:stop]
        if body := part.strip():
            first = start + part.index(body)
            yield Span(span.page_id, first, first + len(body)), is_code
        start, is_code = after, not is_code
