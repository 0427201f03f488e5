#!/usr/bin/env python3
# /// script
# requires-python = ">=3.11"
# dependencies = ["genai-prices", "litellm"]
# ///
"""Regenerates Link's catalog of models, from the packages that each provider's row names.

LiteLLM says what a model can do and what it costs; genai-prices has prices and windows. Where a
row's catalogs disagree, the later one counts. See "Adding a provider" in CONTRIBUTING.md.
"""

import json
import re
import tomllib
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from fnmatch import fnmatch
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from genai_prices import data, types

CRATES = Path(__file__).resolve().parent.parent / "lnk-core/crates"
PROVIDERS = CRATES / "agent/src/model/providers.toml"
FOLDER = CRATES / "models/src/catalog"
SOURCES = ("genai-prices", "litellm")
# The fields of `Entry` in catalog/mod.rs, in order.
FIELDS = ("window", "max_output", "vision", "tools", "reasoning", "tiers")
LITELLM_RATES = (
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
    "cache_creation_input_token_cost_above_1hr",
)

Facts = dict[str, Any]
Tier = list[float]


def tier(above: int, rates: list[float | None]) -> Tier | None:
    """Dollars for a million tokens. Nothing for a model that is not priced by its tokens."""
    plain, output, read, write, write_hour = rates
    if not plain or not output:
        return None
    write = write or plain
    filled = [plain, output, read or plain, write, write_hour or max(write, 2 * plain)]
    return [above, *(round(it, 6) for it in filled)]


def whole(tiers: list[Tier | None]) -> list[Tier]:
    return [it for it in tiers if it] if all(tiers) else []


def litellm_tiers(model: Facts) -> list[Tier]:
    def rates(source: Facts, suffix: str = "") -> list[float | None]:
        found = (source.get(key + suffix, source.get(key)) for key in LITELLM_RATES)
        return [it and it * 1e6 for it in found]

    if ranges := model.get("tiered_pricing"):
        return whole([tier(int(it["range"][0]), rates(it)) for it in ranges])
    steps = (re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key) for key in model)
    higher = sorted((int(it[2]) * 1000, it[1]) for it in steps if it)
    return whole([tier(above, rates(model, suffix)) for above, suffix in [(0, ""), *higher]])


def from_litellm(
    table: dict[str, Facts], source: str, now: datetime
) -> Iterator[tuple[str, Facts]]:
    for key, model in table.items():
        if model.get("litellm_provider") != source:
            continue
        prefixes = (source, source.split("-")[0], source.split("_")[0])
        first, _, rest = key.partition("/")
        name = rest if first in prefixes else key
        # A regional price has the region before the model's id.
        is_regional = re.match(r"([a-z]{2}(-gov)?-[a-z]+-\d|eu|us|global(-standard)?)/", name)
        if model.get("mode") not in ("chat", "responses") or is_regional:
            continue
        inputs = model.get("supported_modalities")
        facts = {
            "window": model.get("max_input_tokens"),
            "max_output": model.get("max_output_tokens"),
            "vision": model.get("supports_vision", inputs and "image" in inputs),
            "tools": model.get("supports_function_calling"),
            "reasoning": model.get("supports_reasoning"),
            "tiers": litellm_tiers(model),
        }
        if model.get("deprecation_date", "9999") < str(now.date()):
            # A retired name may now stand for a newer model, which must not be refused for it.
            del facts["tools"], facts["reasoning"]
        yield name.lower(), facts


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
        reached = [step.price for step in price.tiers if step.start <= above]
        return float([price.base, *reached][-1])
    return None if price is None else float(price)


def genai_tiers(prices: types.ModelPrice) -> list[Tier]:
    if prices.requests_kcount:
        return []
    rates = (
        prices.input_mtok,
        prices.output_mtok,
        prices.cache_read_mtok,
        prices.cache_write_mtok,
        prices.cache_write_1h_mtok,
    )
    tiered = [it for it in vars(prices).values() if isinstance(it, types.TieredPrices)]
    starts = sorted({0, *(step.start for it in tiered for step in it.tiers)})
    return whole([tier(above, [rate(it, above) for it in rates]) for above in starts])


def from_genai_prices(pattern: str, now: datetime) -> Iterator[tuple[str, Facts]]:
    """`router_*` is a router with hosts: `ID:HOST` has that host's price, and `ID` the highest."""
    found: list[tuple[str, Facts]] = []
    for provider in (it for it in data.providers if fnmatch(it.id, pattern)):
        host = provider.id.removeprefix(pattern.removesuffix("*"))
        for model in provider.models:
            facts: Facts = {
                "window": model.context_window,
                "tiers": genai_tiers(model.get_prices(now)),
            }
            for name in {model.id.lower(), *spellings(model.match)}:
                if facts["tiers"] and provider.find_model(name) is model:
                    found += [(it, facts) for it in {name, f"{name}:{host}".removesuffix(":")}]
    yield from sorted(found, key=lambda it: it[1]["tiers"])


def lines(row: Facts, litellm: dict[str, Facts], now: datetime) -> Iterator[str]:
    models: dict[str, Facts] = {}
    for catalog in row.get("catalogs", []):
        match catalog.split(":"):
            case ["litellm", source]:
                listed = list(from_litellm(litellm, source, now))
            case ["genai-prices", source]:
                listed = list(from_genai_prices(source, now))
            case _:
                listed = []
        if not listed:
            raise SystemExit(f"{catalog}, a catalog of {row['name']}, lists no model")
        for name, facts in listed:
            stated = {key: it for key, it in facts.items() if it is not None and it != []}
            models.setdefault(name, {"tiers": []}).update(stated)
    for name, facts in models.items():
        for size in ("window", "max_output"):
            facts[size] = int(facts.get(size, 0)) or None
        fields = json.dumps([facts.get(it) for it in FIELDS], separators=(",", ":"))
        yield f"{row['name']}/{name}\t{fields}\n"


def main() -> None:
    packages, now = [distribution(it) for it in SOURCES], datetime.now(UTC)
    table = distribution("litellm").locate_file(
        "litellm/model_prices_and_context_window_backup.json"
    )
    litellm = json.loads(table.read_text())
    rows = tomllib.loads(PROVIDERS.read_text())["provider"]
    made_from = ", ".join(f"{it.name} {it.version}" for it in packages)
    # Sorted, since Link searches the file by halves. The heading sorts first.
    models = sorted(line for row in rows for line in lines(row, litellm, now))
    (FOLDER / "models.tsv").write_text(f"# {now.date()}\t{made_from}\n{''.join(models)}")
    licenses = (f"{it.name}\n\n{it.read_text('licenses/LICENSE')}" for it in packages)
    (FOLDER / "LICENSE").write_text("\n\n".join(licenses))


if __name__ == "__main__":
    main()
