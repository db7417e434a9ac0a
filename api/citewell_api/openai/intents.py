"""What can be told about a chat message without a model."""

import json
import re
from dataclasses import dataclass

from citewell_api.openai.conversation import Conversation

_TASK_REPLIES = {
    "Generate 1-3 broad tags": '{"tags": ["General"]}',
    "Suggest 3-5 relevant follow-up": '{"follow_ups": []}',
    "Analyze the chat history": '{"queries": []}',
    "You are an autocompletion system": '{"text": ""}',
    "Generate a detailed prompt": '{"prompt": ""}',
}
_TITLE_PROMPTS = (
    "Summarize the conversation into a title",
    "总结给出的会话",
    "You are a professional conversation summarizer",
    "你是一名擅长会话的助理",
)
_FIRST_QUESTION = re.compile(r"(?:^user: ?|<user>)\s*([^\n<]+)", re.IGNORECASE | re.MULTILINE)


def _phrases(english: str, chinese: str) -> re.Pattern[str]:
    """Matches any run of these phrases, in the form that `_plain` gives."""
    choices = sorted(
        [*(f"{one} " for one in english.split("|")), *(f"{one} ?" for one in chinese.split("|"))], key=len
    )
    return re.compile(f"(?:{'|'.join(reversed(choices))})++")


_GREETING = _phrases(
    "hi|hello|hey|hiya|yo|there|citewell|test|testing|ping|help|good morning|good afternoon|good evening|"
    "how are you|how are you doing|today|who are you|what are you|what can you do|are you there|what s up",
    "你好|您好|嗨|哈喽|在吗|在嗎|测试|測試|早上好|下午好|晚上好|早安|你是谁|你是誰|你能做什么|你能做什麼|吗|嗎|呀|啊",
)
_THANKS = _phrases(
    "thanks|thank you|thx|a lot|so much|very much|"
    "ok|okay|great|good|nice|cool|perfect|got it|cheers|bye|goodbye",
    "谢谢|謝謝|多谢|多謝|感谢|感謝|非常|你|您|好的|明白|收到|了|再见|再見|辛苦|太棒",
)
_NO_SUBJECT = _phrases(
    "please|can|could|you|i|me|want|need|help|to|do|a|an|some|the|tell|find|out|look|up|into|research|search|"
    "write|report|about|on|for|with|it|this|that|something|anything|stuff|things|more|info|information",
    "请|請|帮|幫|我|想|要|查|找|一下|研究|调研|調研|搜索|写|寫|个|個|一份|报告|報告|这|這|那|东西|東西|资料|資料|点|吧",
)
_YES = _phrases(
    "yes|y|yeah|yep|ok|okay|sure|go|go ahead|go on|start|proceed|continue|approve|approved|confirm|do it|"
    "looks good|sounds good|lgtm|good|great|fine|please|thanks",
    "是|的|好|可以|行|对|對|确认|確認|同意|开始|開始|继续|繼續|没问题|沒問題|研究|请|請|吧|嗯",
)
_NO = _phrases(
    "no|n|nope|cancel|stop|never mind|forget it|thanks", "不|否|不用|不要|取消|停止|算|了|吧|谢谢|謝謝"
)
_PERSONAL = re.compile(r"\b(?:you|your|yourself|thanks|thank|hi|hello|hey|lol|joke|sorry)\b|[你您谢謝哈]")


@dataclass(frozen=True)
class Task:
    """A request that a client makes behind its user's back."""

    reply: str | None
    """What will do without a model. None where only a model can answer."""
    title_as_json: bool | None = None
    """Set for a request for a title."""


def _plain(text: str) -> str:
    """Lower-case words, each with a space after it. A long text is left alone, and so matches no phrase."""
    return "".join(f"{word} " for word in re.findall(r"\w+", text.lower())) if len(text) < 200 else f"{text}."


def _title_task(conversation: Conversation, as_json: bool) -> Task:
    try:
        first = str(json.loads(conversation.message)[0]["mainText"])
    except (ValueError, LookupError, TypeError, RecursionError):
        found = _FIRST_QUESTION.search(conversation.message.rpartition("<chat_history>")[2])
        first = found[1] if found else conversation.last("user") or conversation.message
    title = " ".join(first.split()[:8])[:60] or "Research"
    return Task(json.dumps({"title": title}, ensure_ascii=False) if as_json else title, as_json)


def hidden_task(conversation: Conversation, *, marked: bool, wants_json: bool) -> Task | None:
    """`marked` says that a header has already given the request away."""
    message, system = conversation.message, conversation.instructions
    if system.startswith(_TITLE_PROMPTS) or message.startswith('[{"role":"user","mainText":'):
        return _title_task(conversation, wants_json)
    if system.startswith("Available Tools:") or message.startswith("Available Tools:"):
        return Task('{"tool_calls": []}')
    if message.startswith("### Task:"):
        opening = message.removeprefix("### Task:").lstrip()[:200]
        if opening.startswith("Generate a concise") and "title" in opening:
            return _title_task(conversation, as_json=True)
        for start, reply in _TASK_REPLIES.items():
            if opening.startswith(start):
                return Task(reply)
    return Task(None) if marked or "</chat_history>" in message else None


def small_talk(message: str) -> str | None:
    """The name of the phrase that answers it."""
    plain = _plain(message)
    if not plain or _GREETING.fullmatch(plain):
        return "greeting"
    return "welcome" if _THANKS.fullmatch(plain) else None


def names_no_subject(message: str) -> bool:
    return bool(_NO_SUBJECT.fullmatch(_plain(message)))


def agrees(message: str) -> bool | None:
    """None for anything but a plain yes or no."""
    plain = _plain(message)
    if _YES.fullmatch(plain):
        return True
    return False if _NO.fullmatch(plain) else None


def doubts(message: str) -> list[str]:
    """The verdicts besides "research" that a model may give. A weak one must not stop a plain question."""
    words = len(re.findall(r"[一-鿿]{1,2}|[^\W一-鿿]+", message))
    if words <= 6:
        return ["chat", "unclear"]
    return ["chat"] if words <= 30 and _PERSONAL.search(message.lower()) else []
