"""The pure parts: reading a model's prose, building data, and rendering a report."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from citewell import render
from citewell.schemas.report import Report
from citewell_worker.research import prose, shapes
from citewell_worker.research.state import Span

NUMBERED = [[Span("page", number, number + 1)] for number in range(1, 6)]
PIECES = [
    "[",
    "]",
    "(",
    ")",
    "<",
    ">",
    "`",
    "*",
    "_",
    "|",
    "\\",
    "#",
    "!",
    "\n",
    " ",
    "-",
    "1.",
    "&amp;",
    "a",
    "中",
]
PIECES += [
    "[1]",
    "<b>",
    "http://x.test/a",
    "```",
    "~~",
    "[inference]",
    "GAP:",
    "😀",
    "\ue000",
    "\ue001",
    "---",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("One [1]. Two.[2][3] Three.", [("One.", [1]), ("Two.", [2, 3]), ("Three.", [])]),
        ("甲【1】。乙。[2，3]丙［4］。", [("甲。", [1]), ("乙。", [2, 3]), ("丙。", [4])]),
        ("Range [1-3], or [Passage 5](http://a.test).", [("Range, or.", [1, 2, 3, 5])]),
        ("Use `rows[0]. Then` twice [2].", [("Use `rows[0]. Then` twice.", [2])]),
        ("A `List<String>` holds **text** [9].", [("A `List<String>` holds text.", [])]),
        ("The plans are:\n\n- Small [1]\n- Large [2]", [("Small", [1]), ("Large", [2])]),
        ("Same [1]. Same [1]. Same [2].", [("Same.", [1])]),
    ],
)
def test_prose_becomes_claims(text, expected):
    drafts = prose.read(text, NUMBERED).drafts
    assert [(draft.text, [span.start for span in draft.cites]) for draft in drafts] == expected


def test_an_inference_mark_stays_with_its_sentence():
    drafts = prose.read(
        "A is cheaper. [1] [2] [inference] B is red [3]. C wins. [4] [inference]", NUMBERED
    ).drafts
    assert [(draft.inference, len(draft.cites)) for draft in drafts] == [(True, 2), (False, 1), (True, 1)]


@seeded
@given(TEXTS)
def test_any_reply_is_read_and_leaves_no_address_in_prose(text):
    for draft in prose.read(text, NUMBERED).drafts:
        assert set(draft.cites) <= {spans[0] for spans in NUMBERED}
        assert draft.kind == "code" or "x.test" not in "".join(draft.text.split("`")[::2])


def report_of(text, kind):
    cited = {"source": 1, "page_id": "page", "start": 0, "end": 1, "quote": "q"}
    claim = {
        "section": text,
        "text": f"a{text}",
        "kind": "supported",
        "citations": [cited],
        "cells": [text, text],
    }
    block = {"kind": kind, "claims": [0, 0], "header": [text, text]}
    source = {
        "n": 1,
        "url": "https://ok.test/a (b)|c",
        "title": f"t{text}",
        "site": text,
        "published_at": None,
    }
    return Report.model_validate(
        {"title": text, "mode": "written", "language": "en", "markdown": "", "removed": [], "gaps": [text]}
        | {"sections": [{"title": text, "blocks": [block]}], "claims": [claim], "sources": [source]}
        | {"counts": {"supported": 1, "inference": 0, "removed": 0}}
    )


@seeded
@given(TEXTS, st.sampled_from(["paragraph", "list", "numbered", "table", "quote", "code"]))
def test_text_stays_text_and_every_citation_is_a_link(text, kind):
    markdown, links = render.markdown(report_of(text, kind))
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    inline = [child for token in tokens for child in token.children or []]
    address = "https://ok.test/a%20%28b%29%7Cc"
    assert [token.attrs["href"] for token in inline if token.type == "link_open"] == [address] * 3
    assert not {token.type for token in tokens + inline} & {"html_block", "html_inline", "image"}
    assert [markdown[link.start : link.end] for link in links] == [f"[[1]]({address})"] * 2


MODEL = {
    "properties": {"name": {"type": "string"}, "price": {"anyOf": [{"type": "number"}, {"type": "null"}]}}
}
SCHEMA = {
    "$defs": {"Model": MODEL},
    "properties": {
        "models": {"type": "array", "items": {"$ref": "#/$defs/Model"}},
        "tier": {"enum": ["Low", "High"]},
        "since": {"type": "string", "format": "date"},
        "self": {"$ref": "#"},
    },
}


@pytest.mark.parametrize(
    ("path", "text", "value"),
    [
        ("/models/0/price", "$1,299.50", 1299.5),
        ("/models/0/price", "1,5", None),
        ("/models/0/price", "cheap", None),
        ("/models/x/price", "1", None),
        ("/tier", "high", "High"),
        ("/since", "May 2020", None),
        ("/models/0/name", "not stated", None),
        ("/models", "3", None),
    ],
)
def test_values_must_fit_their_field(path, text, value):
    assert shapes.convert(SCHEMA, path, text) == value


def test_data_has_no_holes_and_null_for_the_rest():
    data, moved = shapes.build(SCHEMA, {"/models/7/name": "B", "/models/2/name": "A", "/models/2/price": 5})
    assert data["models"] == [{"name": "A", "price": 5}, {"name": "B", "price": None}]
    assert (data["tier"], moved["/models/7/name"]) == (None, "/models/1/name")
    assert "/models/N/price (number)" in shapes.describe(SCHEMA)
