"""A context's size, from errors and from replies that hide having met it."""

import re

from citewell.settings.models import Role
from citewell_worker.model.failures import Overflow
from citewell_worker.model.request import Request
from citewell_worker.model.wire import Received
from citewell_worker.text.terms import UNSPACED

SMALLEST_CONTEXT = 1024
_WORD = re.compile(rf"[^\W{UNSPACED}]+")
_CHARACTER = re.compile(f"[{UNSPACED}]")


def context_after(overflow: Overflow, request: Request) -> int:
    """A size, in our tokens, that is less than the request that did not fit."""
    size = request.input_tokens + request.max_output
    if not overflow.limit:
        return max(SMALLEST_CONTEXT, size * 6 // 10)
    context = overflow.limit
    if overflow.counted and overflow.counted > request.input_tokens:
        context = context * request.input_tokens // overflow.counted
    return max(SMALLEST_CONTEXT, context if context < size else size * 8 // 10)


def hidden_overflow(role: Role, request: Request, received: Received) -> Overflow | None:
    read, written = received.count("prompt_tokens"), received.count("completion_tokens")
    # Below any real context, the figure is made up or leaves out a cached part.
    if read < SMALLEST_CONTEXT - 4:
        return None
    stopped_early = received.finish_reason == "length" and 0 < written < 0.9 * request.max_output
    if stopped_early and _is_round(read + written):
        return Overflow(read + written, read)

    # Ollama cuts a long prompt to its window, or to half of it, and answers as if all were well.
    if read >= 0.9 * request.input_tokens:
        return None
    is_ollama = "ollama" in received.fingerprint or role.host.endswith(":11434")
    if not is_ollama and not _is_round(read, within=64):
        return None
    # Tokenizers differ widely from our estimate, but none spends less than this.
    fewest = len(_WORD.findall(request.text)) + 0.45 * len(_CHARACTER.findall(request.text))
    if read < 0.9 * fewest or (is_ollama and _is_round(read) and read < 0.8 * request.input_tokens):
        window = 2 * read if request.input_tokens > 2 * read else read
        return Overflow(round(window / 256) * 256)
    return None


def _is_round(tokens: int, within: int = 4) -> bool:
    return abs(tokens - round(tokens / 1024) * 1024) <= within
