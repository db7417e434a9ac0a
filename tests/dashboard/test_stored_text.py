from itertools import accumulate

from hypothesis import given, settings
from hypothesis import strategies as st

from citewell_api.dashboard.stored_text import Excerpt

PAGE = "# Prices\n\nAll in 🚢 crowns.\n\n| Model | Price |\n|---|---|\n| A \\| B | 5 |\n| C |  |\n\nNo more."


def pieces(excerpt):
    for kind, content in excerpt.blocks():
        yield from (
            [piece for row in content for cell in row for piece in cell] if kind == "table" else content
        )


def test_a_cited_row_is_marked_in_its_table():
    marks = [(PAGE.index("crowns"), PAGE.index("crowns") + 6), (PAGE.index("| A"), PAGE.index("\n| C"))]
    rows = [
        [[(" Model ", False)], [(" Price ", False)]],
        [[(" A \\| B ", True)], [(" 5 ", True)]],
        [[(" C ", False)], [("  ", False)]],
    ]
    assert list(Excerpt(PAGE, marks).blocks()) == [
        ("heading", [("Prices", False)]),
        ("text", [("All in 🚢 ", False), ("crowns", True), (".", False)]),
        ("table", rows),
        ("text", [("No more.", False)]),
    ]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.text("ab页🚢|\n #-\\", max_size=20), min_size=5, max_size=5))
def test_the_marks_hold_the_passages_words_and_no_others(parts):
    def words(texts):
        return [character for character in "".join(texts) if character in "ab页🚢"]

    ends = list(accumulate(map(len, parts)))
    excerpt = Excerpt("".join(parts), [(ends[0], ends[1]), (ends[2], ends[3])], earlier=True, later=True)
    assert words(text for text, _ in pieces(excerpt)) == words(parts)
    for shown in (excerpt, excerpt.tidied()):
        assert words(text for text, marked in pieces(shown) if marked) == words(parts[1::2])
