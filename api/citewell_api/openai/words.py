"""What Citewell says in a chat, in English and Chinese."""

from citewell.render import inline
from citewell.schemas.jobs import Plan

_WORDS = {
    "greeting": (
        "Hello, this is Citewell. Ask me a question, and I will search, read and answer with citations.",
        "你好，我是 Citewell。请提出问题，我会搜索、阅读，并给出带引用的回答。",
    ),
    "welcome": ("Glad to help. Ask a follow-up whenever you like.", "很高兴能帮上忙，欢迎继续追问。"),
    "question": ("One question before I start: ", "开始之前想确认一下："),
    "no_subject": (
        "what should I research, and what do you want to know?",
        "要研究什么主题？你想了解哪些方面？",
    ),
    "no_model": (
        "No model is configured, so I cannot chat. Set CITEWELL_MODEL on the server, or choose "
        "citewell-search for a digest of sources.",
        "服务器尚未配置模型，无法对话。请设置 CITEWELL_MODEL，或选择 citewell-search 获取来源摘录。",
    ),
    "plan": ("Here is my research plan.", "以下是研究计划。"),
    "confirm": (
        "Reply **yes** to start or **no** to cancel, or tell me what to change.",
        "回复“**好**”开始，回复“**取消**”放弃，或告诉我需要修改的地方。",
    ),
    "cancelled": ("The research was cancelled.", "研究已取消。"),
    "failed": ("I could not answer. {}", "未能完成。{}"),
    "partial": ("The research was cut short. {}", "研究未能全部完成。{}"),
    "interrupted": (
        "{} Send the same message again to pick the answer up.",
        "{} 请再次发送同一条消息以继续接收回答。",
    ),
}


def say(key: str, language: str, reason: str = "") -> str:
    return _WORDS[key][language == "zh"].format(inline(reason))


def opens_with(key: str, text: str) -> bool:
    """Whether an earlier answer was of this kind."""
    return text.startswith(_WORDS[key])


def proposal(plan: Plan, language: str) -> str:
    sections = [
        f"{number}. **{inline(section.title)}**"
        + "".join(f"\n    - {inline(one)}" for one in section.questions)
        for number, section in enumerate(plan.sections, 1)
    ]
    title = f"**{inline(plan.title)}**"
    return "\n\n".join([say("plan", language), title, "\n".join(sections), say("confirm", language)])
