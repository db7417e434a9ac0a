"""What model calls cost, and what a job may still spend."""

from dataclasses import dataclass

from citewell.errors import OverBudget
from citewell.schemas.jobs import Spend, Usage
from citewell.store.db import Tx, as_json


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
    for call in calls:
        # The step is gone if its job was deleted during the call.
        tx.execute(
            """INSERT INTO model_calls
                   (step_id, job_id, owner, role, model, prompt, input_tokens, output_tokens, cost)
               SELECT id, job_id, %(owner)s, %(role)s, %(model)s, %(prompt)s, %(input_tokens)s,
                      %(output_tokens)s, %(cost)s FROM steps WHERE id = %(step_id)s""",
            {"step_id": step_id, "owner": owner, **vars(call)},
        )
    if not calls or job_id is None:
        return
    stored = tx.value("SELECT usage FROM jobs WHERE id = %s", (job_id,))
    if stored is None:
        return
    usage = Usage.model_validate(stored)
    for call in calls:
        role = _plus(usage.roles.get(call.role, Spend()), call)
        usage = Usage(**vars(_plus(usage, call)), roles=usage.roles | {call.role: role})
    tx.execute("UPDATE jobs SET usage = %s WHERE id = %s", (as_json(usage), job_id))


def _plus(spend: Spend, call: Call) -> Spend:
    # A sum that left out the calls of unknown price would pass for the whole cost.
    unknown = call.cost is None or (spend.calls and spend.cost is None)
    return Spend(
        calls=spend.calls + 1,
        input_tokens=spend.input_tokens + call.input_tokens,
        output_tokens=spend.output_tokens + call.output_tokens,
        cost=None if unknown else round((spend.cost or 0) + (call.cost or 0), 10),
    )


def budget(tx: Tx, job_id: str) -> tuple[int | None, float | None]:
    """A job's `max_tokens` and `max_cost`."""
    row = tx.first(
        "SELECT options->'max_tokens' AS tokens, options->'max_cost' AS cost FROM jobs WHERE id = %s",
        (job_id,),
    )
    return (row["tokens"], row["cost"]) if row else (None, None)


def reserve(tx: Tx, job_id: str, step_id: int, tokens: int, cost: float) -> bool:
    """Sets aside the most that a running step's call can spend, until its attempt ends.

    Returns False if only other calls in flight are in the way. Raises `OverBudget` if it can never fit.
    """
    stored = tx.value("SELECT usage FROM jobs WHERE id = %s FOR NO KEY UPDATE", (job_id,))
    spent = Usage.model_validate(stored or {})
    max_tokens, max_cost = budget(tx, job_id)
    tokens_left = (max_tokens or float("inf")) - spent.tokens - tokens
    cost_left = (max_cost or float("inf")) - (spent.cost or 0) - cost
    if tokens_left < 0:
        raise OverBudget(f"The budget of {max_tokens:,} tokens (max_tokens) allows no further model call.")
    if cost_left < 0:
        raise OverBudget(f"The budget of ${max_cost:g} (max_cost) allows no further model call.")
    # A cancelled step's call goes on until its worker hears of it, and is recorded only then.
    held = tx.all(
        """SELECT r.tokens, r.cost FROM model_reservations r JOIN steps s ON s.id = r.step_id
           WHERE r.job_id = %s AND r.step_id <> %s AND s.attempt = r.attempt
             AND (s.state = 'running' OR s.state = 'cancelled' AND s.finished_at > now() - interval '3 s')""",
        (job_id, step_id),
    )
    if sum(row["tokens"] for row in held) > tokens_left or sum(row["cost"] for row in held) > cost_left:
        return False
    tx.execute(
        """INSERT INTO model_reservations (step_id, job_id, attempt, tokens, cost)
           SELECT id, job_id, attempt, %s, %s FROM steps WHERE id = %s
           ON CONFLICT (step_id) DO UPDATE
           SET attempt = excluded.attempt, tokens = excluded.tokens, cost = excluded.cost""",
        (tokens, cost, step_id),
    )
    return True
