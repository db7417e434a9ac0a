import pytest

from citewell.errors import Invalid
from citewell.settings import load_settings
from citewell.settings.models import GEMINI_URL, ROLES
from citewell_worker.model.request import Prompt, build
from citewell_worker.model.service import price
from citewell_worker.model.traits import expected

DEFAULT = {
    "CITEWELL_MODEL": "small",
    "OPENAI_BASE_URL": "http://localhost:11434/v1/chat/completions",
    "OPENAI_API_KEY": "first, second",
    "CITEWELL_CONTEXT_TOKENS": "4096",
    "CITEWELL_INPUT_PRICE": "0",
    "CITEWELL_OUTPUT_PRICE": "0",
}


def test_without_a_model_no_role_has_one():
    assert not any(map(load_settings({"OPENAI_API_KEY": "key"}).role, ROLES))


def test_a_role_inherits_only_what_holds_for_it():
    settings = load_settings(
        DEFAULT | {"CITEWELL_PLAN_MODEL": "big", "CITEWELL_WRITE_BASE_URL": "https://models.example/v1"}
    )
    chat, plan, write = map(settings.role, ("chat", "plan", "write"))
    assert (chat.base_url, chat.keys, chat.prices) == (
        "http://localhost:11434/v1",
        ("first", "second"),
        (0, 0),
    )
    assert (plan.model, plan.keys, plan.context_tokens, plan.prices) == ("big", chat.keys, 4096, None)
    assert (write.model, write.keys, write.context_tokens, write.prices) == ("small", (), None, None)
    assert "first" not in repr(chat)


def test_one_gemini_key_serves_and_prices_every_role():
    settings = load_settings({"GEMINI_API_KEY": "gemini", "OPENAI_API_KEY": "other"})
    assert {(settings.role(name).base_url, settings.role(name).keys) for name in ROLES} == {
        (GEMINI_URL, ("gemini",))
    }
    assert 0 < price(settings, "compress")[1] < price(settings, "write")[1]


def test_a_gemini_key_goes_to_no_other_address():
    settings = load_settings(DEFAULT | {"GEMINI_API_KEY": "gemini", "CITEWELL_MODEL": "gemini-2.5-flash"})
    assert settings.role("write").keys == ("first", "second")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPENAI_BASE_URL", "localhost:11434"),
        ("CITEWELL_WRITE_BASE_URL", "http://localhost:port"),
        ("OPENAI_API_KEY", "sk-“pasted”"),
        ("CITEWELL_PLAN_INPUT_PRICE", "1"),
        ("CITEWELL_EXTRA_BODY", "top_k=1"),
        ("CITEWELL_CONTEXT_TOKENS", "32"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(Invalid, match=name):
        load_settings(DEFAULT | {name: value})


@pytest.mark.parametrize(
    ("url", "model", "has", "lacks"),
    [
        (
            "https://api.openai.com/v1",
            "gpt-5",
            {"max_completion_tokens": 4196},
            {"max_tokens", "temperature"},
        ),
        ("https://api.deepseek.com", "deepseek-chat", {"response_format": {"type": "json_object"}}, set()),
        ("https://dashscope.aliyuncs.com/compatible-mode/v1", "qwen", {"enable_thinking": False}, set()),
        ("https://openrouter.ai/api/v1", "a/b", {"provider": {"require_parameters": True}}, set()),
        (GEMINI_URL, "gemini", {"reasoning_effort": "low"}, {"chat_template_kwargs"}),
        ("http://localhost:11434/v1", "llama", {"max_tokens": 100, "temperature": 0.2}, {"reasoning_effort"}),
    ],
)
def test_known_servers_get_what_they_take_at_once(url, model, has, lacks):
    role = load_settings({"OPENAI_BASE_URL": url, "CITEWELL_MODEL": model}).role("write")
    request = build(
        role, expected(role), Prompt("p", "Pick.", "\ud800", 100, {"type": "object"}), 32_768, None
    )
    assert has.items() <= request.body.items()
    assert not lacks & request.body.keys()
    assert b"JSON" in request.text.encode()
