from tests.support import docs


def test_the_reference_pages_are_fresh():
    stale = [path.name for path, text in docs.pages().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "Run `python -m tests.support.docs`"
