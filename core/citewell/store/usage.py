"""What model calls cost."""

from dataclasses import dataclass

from citewell.store.db import Tx


@dataclass(frozen=True)
class Call:
    role: str
    model: str
    prompt: str
    """The prompt's name and hash."""
    input_tokens: int
    output_tokens: int
    cost: float | None


def record(tx: Tx, job_id: str | None, step_id: int, owner: str, calls: list[Call]) -> None:
    """Called as each attempt ends, however it ends, with the job locked."""
