"""What tokens cost: the operator's prices, else the published ones for a built-in provider."""

import asyncio
import math
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from retinue.types import Usage

Rate = Annotated[float, Meta(ge=0, le=1e9)]

_PUBLISHED_AS = {
    "anthropic": "anthropic",
    "openai": "openai",
    "gemini": "google",
    "openrouter": "openrouter",
    "deepseek": "deepseek",
}
# Published prices change with the date, or with the time of day, on the half hour.
_HALF_HOUR = 1800
_LOOK_AHEAD = 30 * 86_400


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """USD for a million tokens. Cached tokens cost as much as others unless they have a rate."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None

    def of(self, usage: Usage) -> float:
        cost = usage.input * self.input + usage.output * self.output
        for tokens, rate in (usage.cache_read, self.cache_read), (usage.cache_write, self.cache_write):
            if rate is not None:
                cost += tokens * (rate - self.input)
        return cost / 1e6


class Listing(Struct, frozen=True):
    """What is published about one model, for the time from `since` to `until`."""

    since: float
    until: float
    window: int | None = None
    # Each is for requests with more input tokens than its key.
    tiers: dict[int, Price] = {}

    def cost(self, usage: Usage) -> float | None:
        start = max((start for start in self.tiers if usage.input > start), default=0)
        return self.tiers[start].of(usage) if self.tiers else None


_UNLISTED = Listing(0, math.inf)


class Prices:
    """The price of each model.

    Loading the published table takes as long as a whole cold turn, so each model's listing is kept in `file`.
    """

    def __init__(self, own: Mapping[str, Price], file: Path) -> None:
        self.own = own
        self._file = file
        self._looking_up = asyncio.Lock()

    def cost(self, model: str, usage: Usage) -> float | None:
        """What `usage` costs, if that is known. `usage.cost` is what the provider says that it billed, if it says."""
        if price := self.own.get(model):
            return price.of(usage)
        return self.listing(model).cost(usage) if usage.cost is None else usage.cost

    def listing(self, model: str) -> Listing:
        if listing := self._known(model):
            return listing
        listing = look_up(model, time.time())
        self._listings[model] = listing
        with suppress(OSError):  # it is only a cache, and one that is torn is not read
            self._file.write_bytes(msgspec.json.encode([_edition(), self._listings]))
        return listing

    def last_window(self, model: str) -> int | None:
        return self._listings.get(model, _UNLISTED).window

    async def prepare(self, model: str) -> None:
        """Have the model's listing at hand, without holding up the loop."""
        if not self._known(model):
            async with self._looking_up:
                if not self._known(model):
                    await asyncio.to_thread(self.listing, model)

    def _known(self, model: str) -> Listing | None:
        listing = self._listings.get(model) if model.partition("/")[0] in _PUBLISHED_AS else _UNLISTED
        return listing if listing and listing.since <= time.time() < listing.until else None

    @cached_property
    def _listings(self) -> dict[str, Listing]:
        try:
            edition, listings = msgspec.json.decode(self._file.read_bytes(), type=tuple[int, dict[str, Listing]])
        except (OSError, ValueError):
            return {}
        return listings if edition == _edition() else {}


def _edition() -> int:
    """A number that changes when the published table is upgraded."""
    package = find_spec("genai_prices")
    assert package
    assert package.origin
    return os.stat(package.origin).st_ctime_ns


def look_up(model: str, now: float) -> Listing:
    from genai_prices import Usage, calc_price
    from genai_prices.types import calc_unit_price

    provider, _, model_id = model.partition("/")
    since = int(now // _HALF_HOUR * _HALF_HOUR)
    try:
        found = calc_price(Usage(input_tokens=0, output_tokens=0), model_id, provider_id=_PUBLISHED_AS[provider]).model
    except (LookupError, ValueError):
        return Listing(since, since + _LOOK_AHEAD)

    def prices_at(moment: float) -> Any:
        return found.get_prices(datetime.fromtimestamp(moment, UTC))

    present = prices_at(since)
    later = range(since, since + _LOOK_AHEAD, _HALF_HOUR)
    until = next((moment for moment in later if prices_at(moment) is not present), later.stop)
    rates = {name: rate for name in Price.__struct_fields__ if (rate := getattr(present, f"{name}_mtok")) is not None}

    def price_above(tokens: int) -> Price:
        fixed = {name: float(calc_unit_price(rate, 1, tokens + 1, 1)) for name, rate in rates.items()}
        return Price(**{"input": 0, "output": 0} | fixed)

    starts = {0, *(tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ()))}
    return Listing(since, until, found.context_window, {start: price_above(start) for start in starts})
