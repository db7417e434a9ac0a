import re
from importlib.resources import files
from string import Formatter

import pytest
from starlette.requests import HTTPConnection

from citewell.settings import load_settings
from citewell.store.stored_settings import Stored
from citewell_api.dashboard import cards, words
from citewell_api.dashboard.frame import templates


def english():
    """Every text that the dashboard asks to have translated."""
    found = set(
        re.findall(r'translate\(language, "(.+?)"', files(words.__package__).joinpath("words.py").read_text())
    )
    for name in templates.list_templates():
        found |= set(re.findall(r'\b_\("(.+?)"[,)]', templates.loader.get_source(templates, name)[0]))
    for tab in ("models", "search", "limits"):
        for card in cards.cards_of(tab, load_settings({}), {}, Stored(0, {}, {})):
            found |= {card.group, *(entry.label for entry in card.entries if entry.label != entry.name)}
            found |= {card.title} if " " in card.title or card.id in cards.ROLE_TITLES else set()
    return found - {""}


def test_everything_has_chinese_with_the_same_blanks():
    def blanks(text):
        return {name for _, name, _, _ in Formatter().parse(text) if name}

    assert english() - words.chinese().keys() == set()
    assert [text for text, chinese in words.chinese().items() if blanks(text) != blanks(chinese)] == []


@pytest.mark.parametrize(
    ("header", "cookie", "language"),
    [
        ("zh-CN,zh;q=0.9,en;q=0.8", "", "zh"),
        ("en-GB,zh;q=0.5", "", "en"),
        ("fr, zh-TW;q=0.7", "", "zh"),
        ("fr", "odd", "en"),
        ("zh-CN", "en", "en"),
    ],
)
def test_the_language_is_the_chosen_one_or_the_browsers(header, cookie, language):
    headers = [(b"accept-language", header.encode()), (b"cookie", f"citewell_language={cookie}".encode())]
    assert words.language_of(HTTPConnection({"type": "http", "headers": headers})) == language
