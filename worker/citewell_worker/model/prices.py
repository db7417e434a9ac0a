"""What tokens cost: by the settings, or else by the price list that genai-prices ships."""

from functools import lru_cache
from typing import Any

from citewell.settings.models import Role


def cost(role: Role, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> float | None:
    """In US dollars, or None where no price is known."""
    if role.prices:
        return (input_tokens * role.prices[0] + output_tokens * role.prices[1]) / 1e6
    listed = listing(role.model, role.base_url)
    if listed is None:
        return None
    from genai_prices import Usage

    provider, model = listed
    usage = Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=min(cached_tokens, input_tokens),
    )
    return float(model.calc_price(usage, provider).total_price)


@lru_cache(maxsize=64)
def listing(model: str, base_url: str) -> tuple[Any, Any] | None:
    """The list's provider and model. Slow the first time, when the list is loaded."""
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    model = model.removeprefix("models/")
    try:
        provider = snapshot.find_provider(None, None, base_url)
    except LookupError:
        # An unknown address is a gateway, priced as the model's maker, unless it looks like Ollama.
        if ":" in model or ":11434" in base_url:
            return None
        provider = None
    try:
        return snapshot.find_provider_model(model, provider, None, None)
    except LookupError:
        return None
