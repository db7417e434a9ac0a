"""The stand-in model's replies to the prompts behind chat."""

import json
import re

PLEASANTRY = re.compile(r"\b(joke|weekend|pleased to meet|you are|appreciate)\b", re.IGNORECASE)


def reply(messages, schema_name):
    """Returns None for a prompt that is not one of these."""
    system = messages[0]["content"]
    message = messages[-1]["content"].rpartition("</conversation>")[2].strip()
    if system.startswith("You sort the messages sent to Citewell"):
        if PLEASANTRY.search(message):
            return json.dumps({"kind": "chat", "reply": "That is kind of you."})
        if len(message.split()) == 1 and message.isascii():
            return json.dumps({"kind": "unclear", "reply": f"What about {message} do you want to know?"})
        return json.dumps({"kind": "research", "reply": ""})
    if system.startswith("Give this conversation a title"):
        return '"' + " ".join(re.findall(r"\w{5,}", message)[:3]).title() + '"'
    if system.startswith("You are the chat side of Citewell"):
        return json.dumps({"said": message}) if schema_name else f"You said: {message}"
    return None
