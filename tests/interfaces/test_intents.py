import pytest

from citewell_api.openai import intents
from citewell_api.openai.conversation import Conversation


@pytest.mark.parametrize(
    "message",
    [
        "Hi, how are batteries made?",
        "Hello Kitty",
        "Good Friday",
        "Tell me about IT jobs",
        "你好，请研究一下固态电池",
        "-" * 500 + " Why do cells age?",
        "### Task:\nCompare Postgres and MySQL",
    ],
)
def test_a_real_request_is_not_mistaken_for_anything_else(message):
    assert intents.small_talk(message) is None
    assert not intents.names_no_subject(message)
    assert intents.hidden_task(Conversation(message), marked=False, wants_json=False) is None


@pytest.mark.parametrize(
    ("message", "meaning"),
    [
        ("Yes!", True),
        ("好的，开始吧", True),
        ("no thanks", False),
        ("不用了", False),
        ("Yes, but add costs", None),
    ],
)
def test_replies_to_a_plan(message, meaning):
    assert intents.agrees(message) is meaning


def test_a_model_cannot_stop_a_plain_question():
    assert intents.doubts("How much power does the tidal barrage generate in winter?") == []
    assert intents.doubts("Could you compare the two bridges by their length?") == ["chat"]
