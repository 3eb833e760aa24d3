import subprocess
import sys
import time
from datetime import UTC, datetime

import genai_prices
import pytest

from retinue.models.prices import Prices, look_up
from retinue.types import Usage

NOON = datetime(2026, 12, 1, 12, 10, tzinfo=UTC)


@pytest.mark.parametrize(
    ("model", "published_as"),
    [
        ("anthropic/claude-sonnet-4-5", "anthropic"),
        ("openai/gpt-5", "openai"),
        ("gemini/gemini-2.5-pro", "google"),
        ("deepseek/deepseek-chat", "deepseek"),
        ("openrouter/anthropic/claude-sonnet-4.5", "openrouter"),
    ],
)
@pytest.mark.parametrize("tokens", [1000, 200_000, 200_001])
def test_a_listing_gives_the_cost_that_the_table_does(model, published_as, tokens):
    usage = genai_prices.Usage(input_tokens=tokens, output_tokens=70, cache_read_tokens=300, cache_write_tokens=200)
    table = genai_prices.calc_price(
        usage, model.partition("/")[2], provider_id=published_as, genai_request_timestamp=NOON
    )
    listing = look_up(model, NOON.timestamp())
    assert listing.cost(Usage(tokens, 70, 300, 200)) == pytest.approx(float(table.total_price))
    assert listing.window == table.model.context_window


def test_a_listing_ends_when_the_price_changes():
    by_day = look_up("deepseek/deepseek-chat", datetime(2025, 6, 1, 12, tzinfo=UTC).timestamp())
    assert datetime.fromtimestamp(by_day.until, UTC) == datetime(2025, 6, 1, 16, 30, tzinfo=UTC)
    assert look_up("deepseek/deepseek-chat", by_day.until).tiers[0].input < by_day.tiers[0].input


def test_a_later_process_does_not_load_the_table(tmp_path):
    file = tmp_path / "prices.json"
    file.write_text('[1, {"torn')
    assert Prices({}, file).listing("openai/gpt-5") == look_up("openai/gpt-5", time.time())
    code = f"""
import pathlib, sys
from retinue.models.prices import Prices
listing = Prices({{}}, pathlib.Path({str(file)!r})).listing("openai/gpt-5")
print(listing.tiers[0].input, "genai_prices" in sys.modules)"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout == "1.25 False\n"
