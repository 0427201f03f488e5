#!/usr/bin/env python3
# /// script
# requires-python = ">=3.11"
# dependencies = ["genai-prices"]
# ///
"""Regenerates Link's price table from pydantic's genai-prices. See docs/spending.md."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from importlib.metadata import distribution
from pathlib import Path

from genai_prices import data, types

PROVIDERS = ("anthropic", "openai", "openrouter")
FOLDER = Path(__file__).resolve().parent.parent / "lnk-core/crates/models/src/spend"


def spellings(clause: types.MatchLogic) -> Iterator[str]:
    """Whole names only: a pattern could give a new, dearer model an old one's price."""
    match clause:
        case types.ClauseOr(or_=clauses):
            for inner in clauses:
                yield from spellings(inner)
        case types.ClauseEquals(name) | types.ClauseStartsWith(name):
            yield name.lower()


def rate(price: Decimal | types.TieredPrices | None, above: int) -> float | None:
    if isinstance(price, types.TieredPrices):
        reached = [tier.price for tier in price.tiers if tier.start <= above]
        return float([price.base, *reached][-1])
    return None if price is None else float(price)


def tiers(prices: types.ModelPrice) -> Iterator[list[float]]:
    """Nothing for a model that is not priced by its input and output tokens."""
    tiered = [it for it in vars(prices).values() if isinstance(it, types.TieredPrices)]
    for above in sorted({0, *(tier.start for it in tiered for tier in it.tiers)}):
        plain, output = rate(prices.input_mtok, above), rate(prices.output_mtok, above)
        if not plain or not output or prices.requests_kcount:
            return
        read = rate(prices.cache_read_mtok, above) or plain
        write = rate(prices.cache_write_mtok, above) or plain
        write_hour = rate(prices.cache_write_1h_mtok, above) or max(write, 2 * plain)
        yield [above, plain, output, read, write, write_hour]


def rows(now: datetime) -> Iterator[str]:
    for provider in (it for it in data.providers if it.id in PROVIDERS):
        for model in provider.models:
            spelled = {model.id.lower(), *spellings(model.match)}
            names = sorted(it for it in spelled if provider.find_model(it) is model)
            rates = list(tiers(model.get_prices(now)))
            if names and rates:
                yield json.dumps([provider.id, names, model.context_window, rates])


def main() -> None:
    source, now = distribution("genai-prices"), datetime.now(UTC)
    about = {"source": f"genai-prices {source.version}", "date": str(now.date())}
    models = ",\n".join(rows(now))
    table = f'{json.dumps(about).removesuffix("}")}, "models": [\n{models}\n]}}\n'
    (FOLDER / "prices.json").write_text(table)
    (FOLDER / "prices.LICENSE").write_text(source.read_text("licenses/LICENSE") or "")


if __name__ == "__main__":
    main()
