"""What tokens cost: the operator's prices, else the published ones for a built-in provider."""

from functools import cache
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from retinue.types import Usage

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

Rate = Annotated[float, Meta(ge=0, le=1e9)]
_PUBLISHED_AS = {
    "anthropic": "anthropic",
    "openai": "openai",
    "gemini": "google",
    "openrouter": "openrouter",
    "deepseek": "deepseek",
}


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """USD for a million tokens. Cached tokens cost as much as others unless they have a rate."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None

    def of(self, usage: Usage) -> float:
        cost = usage.input * self.input + usage.output * self.output
        for tokens, rate in (usage.cache_read, self.cache_read), (usage.cache_write, self.cache_write):
            cost += 0 if rate is None else tokens * (rate - self.input)
        return cost / 1e6


def may_be_published(model: str) -> bool:
    return model.partition("/")[0] in _PUBLISHED_AS


def published_cost(model: str, usage: Usage) -> float | None:
    found = _look_up(model, usage)
    return float(found.total_price) if found else None


@cache
def published_window(model: str) -> int | None:
    """The first call loads the price table, which takes longer than a loop should wait."""
    found = _look_up(model, Usage())
    return found.model.context_window if found else None


def _look_up(model: str, usage: Usage) -> "PriceCalculation | None":
    if not may_be_published(model):
        return None
    import genai_prices

    provider, _, model_id = model.partition("/")
    tokens = genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
    )
    try:
        return genai_prices.calc_price(tokens, model_id, provider_id=_PUBLISHED_AS[provider])
    except (LookupError, ValueError):
        return None
