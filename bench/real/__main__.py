"""Bring up Debian's manuals, searx and llama.cpp on loopback, installing what is missing.

Prints Citewell's settings and serves until Ctrl-C, or runs a command with them:

    python -m bench.real -- citewell ask "How does PostgreSQL reclaim dead rows?"
"""

import argparse
import contextlib
import os
import shlex
import signal
import subprocess
import sys

from bench.real import real_servers

parser = argparse.ArgumentParser(
    prog="python -m bench.real", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
)
parser.add_argument("--no-model", action="store_true", help="pages and search only")
parser.add_argument("--threads", type=int, default=1, help="for the model")
parser.add_argument("command", nargs="*", help="what to run with the settings, after --")
args = parser.parse_args()

signal.signal(signal.SIGTERM, signal.default_int_handler)
with (
    contextlib.suppress(KeyboardInterrupt),
    real_servers(model=not args.no_model, threads=args.threads) as env,
):
    if args.command:
        sys.exit(subprocess.run(args.command, env=os.environ | env).returncode)
    print("\n".join(f"export {name}={shlex.quote(value)}" for name, value in env.items()), flush=True)
    signal.pause()
