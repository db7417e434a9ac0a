"""A model endpoint that you answer yourself, to judge the prompts: `python -m bench.relay FOLDER`.

Each prompt is written to FOLDER/NNN.prompt, and is answered with FOLDER/NNN.reply once that file exists.
It prints the settings that point Citewell at it. Search and pages are the test world's, unless you keep
your own SEARXNG_URL and CITEWELL_ALLOW_NETWORKS.
"""

import asyncio
import itertools
import sys
import threading
from pathlib import Path

from tests.world import Reply, World


def main():
    folder, numbers = Path(sys.argv[1]), itertools.count(1)
    folder.mkdir(parents=True)

    async def relay(request):
        prompt = folder / f"{next(numbers):03}.prompt"
        prompt.write_text(request.prompt + "\n", encoding="utf-8")
        reply = prompt.with_suffix(".reply")
        while not (reply.exists() and reply.stat().st_size):
            await asyncio.sleep(0.2)
        return Reply(text=reply.read_text(encoding="utf-8"))

    with World() as world, world.script("model", relay):
        for name, value in (world.env | {"CITEWELL_MODEL_SILENCE_SECONDS": "3000"}).items():
            print(f"export {name}={value}", flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
