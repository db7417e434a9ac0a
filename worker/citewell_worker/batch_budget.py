"""What a batch's jobs are likely to spend, and each one's share of its budget."""

import asyncio
from dataclasses import dataclass
from statistics import fmean

from citewell.schemas.batches import Estimate
from citewell.schemas.common import Problem
from citewell.schemas.options import Depth, JobOptions
from citewell.settings import Settings
from citewell.store import batches
from citewell.store.batch_tally import Tally
from citewell.store.db import Tx
from citewell_worker.engine.contract import Attempt, Outcome
from citewell_worker.model.service import price
from citewell_worker.research.depths import PRESETS

TYPICAL_TOKENS: dict[Depth, int] = {"quick": 15_000, "standard": 45_000, "deep": 120_000}
# Roughly how a job's tokens divide, by role and by direction.
_ROLE_SHARES = {"plan": 0.05, "compress": 0.3, "evaluate": 0.1, "write": 0.35, "verify": 0.2}
_OUTPUT_SHARE = 0.15
_HEADROOM = 4
"""A job trims its prompts well before its limit, so a share is this many typical jobs."""


def token_price(settings: Settings) -> float | None:
    """Slow the first time, when the price list is loaded."""
    total = 0.0
    for role, share in _ROLE_SHARES.items():
        if (prices := price(settings, role)) is None:
            return None
        total += share * (prices[0] * (1 - _OUTPUT_SHARE) + prices[1] * _OUTPUT_SHARE)
    return total


def _one_job(tx: Tx, owner: str, options: JobOptions, each: float | None) -> Estimate:
    past = batches.history(tx, owner, options.depth, options.format)
    tokens = fmean(spend.tokens for spend in past) if past else TYPICAL_TOKENS[options.depth]
    tokens = min(tokens, options.max_tokens or tokens)
    # Past tokens at today's prices, since the model may have changed.
    cost = None if each is None else min(tokens * each, options.max_cost or float("inf"))
    return Estimate(tokens=round(tokens), cost=cost, basis="history" if past else "typical")


async def estimate(attempt: Attempt) -> Outcome:
    """What one job with the input's options is likely to spend."""
    step, options = attempt.step, JobOptions.model_validate(attempt.step.input)
    each = await asyncio.to_thread(token_price, attempt.settings)
    return lambda tx: _one_job(tx, step.owner, options, each).model_dump()


@dataclass
class Purse:
    """One measure of a budget, `tokens` or `cost`. No job can pass its share, and shares fit in `free`."""

    name: str
    free: float
    typical: float
    least: float
    """Prompts have a size below which they do not work, however little a typical job spends."""
    most: float

    def share(self, tally: Tally) -> float:
        """For the next job, or 0 if it should wait."""
        needed = _HEADROOM * self.typical
        rivals = min(tally.counts.queued, 2 * tally.window_size)
        wanted = min(self.most, max(self.least, needed, self.free / rivals))
        if self.free >= wanted:
            return wanted
        # The last of the budget goes to one job at a time, unless it would only buy reports cut short.
        is_enough = not tally.spenders or self.free >= min(needed, self.typical * tally.counts.queued)
        return max(0, self.free) if is_enough and not tally.counts.running else 0

    def problem(self, tally: Tally) -> Problem:
        amount = f"{tally.budget.tokens:,} tokens" if self.name == "tokens" else f"${tally.budget.cost:g}"
        message = (
            f"Too little is left of the budget of {amount} for another job, with {tally.counts.queued:,} to "
            "go. Resume with a larger budget, or cancel the rest."
        )
        return Problem(code="over_budget", message=message)


def purses(tx: Tx, tally: Tally, options: JobOptions, each: float | None) -> list[Purse]:
    """`each` is a token's price."""
    held = tx.all("SELECT share FROM batch_rows WHERE batch_id = %s AND status = 'running'", (tally.id,))
    spent = {"tokens": tally.usage.tokens, "cost": tally.usage.cost or 0}
    if tally.spenders:
        typical = {name: amount / tally.spenders for name, amount in spent.items()}
    else:
        guess = _one_job(tx, tally.owner, options, each)
        typical = {"tokens": guess.tokens, "cost": guess.cost or 0}
    # A larger `max_tokens` than the depth's own would make jobs go further than they do with no budget.
    most = {
        "tokens": options.max_tokens or max(PRESETS[options.depth].max_tokens, _HEADROOM * typical["tokens"]),
        "cost": options.max_cost or float("inf"),
    }
    return [
        Purse(
            name,
            free=limit - spent[name] - sum(row["share"].get(name, 0) for row in held),
            typical=typical[name],
            least=TYPICAL_TOKENS[options.depth] * (1 if name == "tokens" else each or 0),
            most=most[name],
        )
        for name, limit in tally.budget.model_dump(exclude_none=True).items()
    ]
