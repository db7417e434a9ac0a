"""Runs a worker process."""

import argparse
import sys
from typing import NoReturn

from citewell.errors import CitewellError, Invalid


def main(interactive: bool = False, concurrency: int | None = None) -> NoReturn:
    """Serves until SIGTERM, which lets running steps finish, or SIGINT, which hands them back at once.

    An `interactive` worker takes no batch steps, so a single job always finds a free slot.
    """
    if concurrency is not None and not 1 <= concurrency <= 1000:
        raise Invalid("--concurrency must be from 1 to 1000.")
    from citewell_worker.engine.process import serve
    from citewell_worker.kinds import KINDS
    from citewell_worker.model.service import warm

    serve(KINDS, interactive=interactive, concurrency=concurrency, warm=warm)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interactive", action="store_true", help="take no batch steps")
    parser.add_argument("--concurrency", type=int, help="steps to run at once")
    try:
        main(**vars(parser.parse_args()))
    except CitewellError as error:
        sys.exit(error.message)
