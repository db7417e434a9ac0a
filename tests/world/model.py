"""An OpenAI-compatible model that works from the prompt alone, by word overlap."""

import asyncio
import base64
import contextlib
import functools
import importlib
import importlib.util
import time
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

from tests.world import peer_model
from tests.world.exchange import Options, Reply, Request, message_text
from tests.world.limits import Window, too_many
from tests.world.wire import Wire
from tests.world.words import count_tokens, first_tokens, overlap, reword, sentences, terms

NAME = "stand-in"
FIRST_TOKEN_SECONDS = 0.5
READ_A_SECOND, WRITTEN_A_SECOND = 20_000, 100
CHUNK_CHARACTERS = 80
EMBEDDING_SECONDS = 0.2
DIMENSIONS = 512


@functools.cache
def _citewell_reply() -> Callable[..., str | None]:
    name = "tests.world.citewell_model"
    return importlib.import_module(name).reply if importlib.util.find_spec(name) else lambda *_: None


def answer(request: Request) -> str:
    text = _citewell_reply()(request.messages, request.schema)
    if text is None:
        text = peer_model.reply(request.prompt)
    if text is None:
        *given, asked = sentences(message_text(request.messages[-1])) or [""]
        text = reword(max(given, key=lambda sentence: overlap(asked, sentence))) if given else "OK."
    return text


class Model:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.running = 0
        self.minute = Window(60)
        self.turn = asyncio.Lock()

    def refusal(self, request: Request) -> Reply | None:
        context, concurrency = self.options.context_tokens, self.options.model_concurrency
        if context and (size := count_tokens(request.prompt)) >= context:
            message = f"request ({size} tokens) exceeds the available context size ({context} tokens)"
            error = {
                "code": 400,
                "message": f"{message}, try increasing it",
                "type": "exceed_context_size_error",
                "n_prompt_tokens": size,
                "n_ctx": context,
            }
            return Reply(400, {"error": error})
        if concurrency and self.running >= concurrency:
            return too_many(1)
        return self.minute.refusal(self.options.model_rpm)

    async def complete(self, request: Request, scripted: Reply, wire: Wire) -> None:
        if refusal := self.refusal(request):
            await wire.reply(refusal)
            return
        self.running += 1
        try:
            async with self.turn if self.options.serial_model else contextlib.nullcontext():
                await self._generate(request, scripted, wire)
        finally:
            self.running -= 1

    async def _generate(self, request: Request, scripted: Reply, wire: Wire) -> None:
        began = time.monotonic()

        async def spend() -> None:
            seconds = request.tokens_in / READ_A_SECOND + request.tokens_out / WRITTEN_A_SECOND
            await asyncio.sleep(
                began + (FIRST_TOKEN_SECONDS + seconds) * self.options.pace - time.monotonic()
            )

        request.tokens_in = count_tokens(request.prompt)
        text, finish = answer(request) if scripted.text is None else scripted.text, scripted.finish_reason
        caps = [request.body.get("max_completion_tokens"), request.body.get("max_tokens")]
        if self.options.context_tokens:
            caps.append(self.options.context_tokens - request.tokens_in)
        if (cap := min(filter(None, caps), default=None)) and count_tokens(text) > cap:
            text, finish = first_tokens(text, cap), "length"
        written = count_tokens(text)
        head = {"id": "chatcmpl-world", "created": int(request.start), "model": request.model}
        usage = {
            "prompt_tokens": request.tokens_in,
            "completion_tokens": written,
            "total_tokens": request.tokens_in + written,
        }
        if not request.stream:
            request.text, request.tokens_out = text, written
            await spend()
            choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}
            body = head | {"object": "chat.completion", "choices": [choice], "usage": usage}
            await wire.reply(Reply(body=body, headers=scripted.headers))
            return

        def event(**fields: Any) -> bytes:
            return b"data: %b\n\n" % orjson.dumps(head | {"object": "chat.completion.chunk"} | fields)

        def delta(reason: str | None = None, **fields: str) -> bytes:
            return event(choices=[{"index": 0, "delta": fields, "finish_reason": reason}])

        await spend()
        await wire.start(200, {"content-type": "text/event-stream"} | scripted.headers)
        await wire.write(delta(role="assistant", content=""))
        for first in range(0, len(text), CHUNK_CHARACTERS):
            request.text = text[: first + CHUNK_CHARACTERS]
            request.tokens_out = written * len(request.text) // len(text)
            await spend()
            await wire.write(delta(content=request.text[first:]))
        if finish is None:
            await wire.finish()
            return
        counted = (request.body.get("stream_options") or {}).get("include_usage")
        await wire.finish(
            delta(finish) + (event(choices=[], usage=usage) if counted else b"") + b"data: [DONE]\n\n"
        )


def embeddings(request: Request) -> Reply:
    """Hashed bags of terms, so that texts are as near as their words are alike."""
    inputs = request.body["input"]
    inputs = [inputs] if isinstance(inputs, str) or isinstance(inputs[0], int) else inputs
    data = []
    for index, item in enumerate(inputs):
        # Some clients send token numbers in place of text.
        features = terms(item) if isinstance(item, str) else list(map(str, item))
        request.tokens_in += count_tokens(item) if isinstance(item, str) else len(item)
        vector = np.zeros(DIMENSIONS, "<f4")
        vector[[zlib.crc32(feature.encode()) % DIMENSIONS for feature in features] or [0]] = 1
        vector /= np.linalg.norm(vector)
        packed = request.body.get("encoding_format") == "base64"
        embedding = base64.b64encode(vector.tobytes()).decode() if packed else vector.tolist()
        data.append({"object": "embedding", "index": index, "embedding": embedding})
    usage = {"prompt_tokens": request.tokens_in, "total_tokens": request.tokens_in}
    return Reply(body={"object": "list", "data": data, "model": request.model, "usage": usage})
