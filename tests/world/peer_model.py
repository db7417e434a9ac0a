"""The stand-in model's replies to gpt-researcher's prompts."""


def reply(prompt: str) -> str | None:
    return None
