"""Run the test world, and print the settings that point Citewell at it as one line of JSON."""

import argparse
import contextlib
import json
import sys
import threading

from tests.world import World, load_corpus

parser = argparse.ArgumentParser(prog="python -m tests.world", description=__doc__)
parser.add_argument("--data", help="a folder with documents.jsonl in or under it (default: the small corpus)")
parser.add_argument("--pace", type=float, default=0.0, help="scales every delay: 1 is lifelike")
parser.add_argument("--hostile", action="store_true")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--serial-model", action="store_true", help="serve one model call at a time")
for limit in ("--model-concurrency", "--model-rpm", "--search-rps", "--context-tokens"):
    parser.add_argument(limit, type=int)
parser.add_argument("--until-input-ends", action="store_true", help="stop when standard input closes")
options = vars(parser.parse_args())
data, attached = options.pop("data"), options.pop("until_input_ends")

with (
    World(load_corpus(data)[0] if data else None, **options) as world,
    contextlib.suppress(KeyboardInterrupt),
):
    print(json.dumps(world.env), flush=True)
    if attached:
        sys.stdin.read()
    else:
        threading.Event().wait()
