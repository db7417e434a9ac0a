import random
from itertools import pairwise

import pytest

from citewell_worker.text.passages import HARD_CAP, sentences, split
from citewell_worker.text.terms import count_tokens


@pytest.mark.parametrize(
    "marked",
    [
        "Dr. Smith paid $3.50 on Jan. 5. ¦It rose.",
        "See Fig. 2, e.g. Table 4. ¦J. R. Tolkien agreed.",
        "Sales rose in the U.S. ¦The U.S. Senate met.",
        "Lee et al. (2020) say so.[1] ¦Is it true? ¦Yes!",
        'He said "stop." ¦Then he left.',
        "Open example.com/a.html now. ¦pgvector is next.",
        "A line that is\nwrapped ends here.\n¦Another\n\n¦Paragraph",
        "增长了3.5%。¦他说：“好吗？”¦没有人回答！",
        "1. First item\n¦2. Second item",
        "| a | b |\n¦| c | d |",
    ],
)
def test_sentences(marked):
    text = marked.replace("¦", "")
    assert [text[start:end] for start, end in sentences(text)] == [part.strip() for part in marked.split("¦")]


def test_a_table_keeps_its_heading_lead_in_header_and_block():
    rows = [f"| Model {n} | ${n} |" for n in range(40)]
    text = (
        "# Acme\n\nIntro.\n\n## Prices\n\nThey are:\n\n| Model | Price |\n|---|---|\n"
        + "\n".join(rows)
        + "\n\nEnd."
    )
    intro, first, *rest, end = split(text, 60)
    assert (text[intro.start : intro.end], intro.heading, intro.block) == ("Intro.", "Acme", None)
    assert text[first.start : first.end].startswith("They are:\n\n| Model | Price |")
    assert first.table_header == ""
    assert {(one.heading, one.table_header, one.block) for one in rest} == {
        ("Acme > Prices", "| Model | Price |", first.block)
    }
    assert all(line in rows for one in rest for line in text[one.start : one.end].split("\n"))
    assert (end.block, end.table_header) == (None, "")


def test_a_label_stays_with_the_text_under_it():
    first, second = (f"`{name}` (integer)\n\n{'It sets a size. ' * 12}".strip() for name in ("one", "two"))
    text = f"{first}\n\n{second}"
    assert [text[one.start : one.end] for one in split(text, 75)] == [first, second]


def test_each_list_is_a_block():
    blocks = [one.block for one in split("- a\n  more\n- b\n\nBetween.\n\n1. c\n\n2. d")]
    assert blocks == [1, None, 2]


def test_a_comment_in_code_is_no_heading():
    text = "Setup\n=====\n\n```sh\n# install\nmake\n```\n\nDone."
    assert {one.heading for one in split(text, 5)} == {"Setup"}


def test_headings_with_nothing_under_them_are_content():
    text = "# Shop\n\n## Red lamp\n\n## Blue lamp"
    assert [text[one.start : one.end] for one in split(text)] == ["## Red lamp\n\n## Blue lamp"]


PARTS = [
    *(
        "Word",
        "word ",
        "It ended. ",
        "Dr. ",
        "3.14",
        "中文句子。",
        "没有标点" * 60,
        "x" * 900,
        "😀",
        "\u3000",
        "\r\n",
        "\t",
    ),
    *(
        "\n",
        "\n\n",
        " " * 700,
        "\n- item ",
        "\n1. ",
        "\n| a | b |",
        "\n|---|---|",
        "\n```\n",
        "：",
        "\n---\n",
        "\n# Head\n",
    ),
]


@pytest.mark.parametrize("seed", range(150))
def test_spans_are_ordered_trimmed_capped_and_lose_no_text(seed):
    chance = random.Random(seed)
    text, target = "".join(chance.choices(PARTS, k=chance.randrange(120))), chance.choice([20, 150])
    passages = split(text, target)
    spans = [(one.start, one.end) for one in passages]
    for found in (spans, sentences(text)):
        assert all(a[1] <= b[0] for a, b in pairwise(found))
        assert all(text[start:end] == text[start:end].strip() != "" for start, end in found)
    assert "".join("".join(text[a:b] for a, b in sentences(text)).split()) == "".join(text.split())
    assert all(count_tokens(text[start:end]) <= HARD_CAP * target for start, end in spans)
    headings = " ".join(one.heading for one in passages)
    for (_, start), (end, _) in pairwise([(0, 0), *spans, (len(text), 0)]):
        for line in text[start:end].split("\n"):
            assert line.strip().strip("#-= ") in headings or line.strip() == "# Head"
