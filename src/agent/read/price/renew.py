#!/usr/bin/env python3
"""Print Ralph's price table, from the installed package genai-prices. `just prices` runs this."""

import re
from datetime import UTC, datetime
from importlib import import_module, metadata
from typing import Any

# For each provider, the text models that a coding agent can be run with.
FAMILIES = {"anthropic": r"claude-[a-z]+-\d", "openai": r"gpt-[5-9]|o[3-9]|codex",
            "google": r"gemini-(2\.5|[3-9])"}
SPECIAL = r"image|audio|live|tts|transcribe|search|healthcare|law"


def rate(price: Any, name: str) -> Any:
    """The rate for prompts of the usual length, where long ones cost more."""
    value = getattr(price, f"{name}_mtok", None)
    return getattr(value, "base", value)


def main() -> None:
    now = datetime.now(UTC)
    print(f"# From genai-prices {metadata.version('genai-prices')}, as of {now:%Y-%m-%d}. `just prices` renews it.")
    print("# https://github.com/pydantic/genai-prices, MIT License, (c) Pydantic Services Inc.")
    print("# US dollars for a million tokens: model, input, cached, cache_write, output")
    for provider in import_module("genai_prices.data").providers:
        for model in provider.models if provider.id in FAMILIES else []:
            if not re.match(FAMILIES[provider.id], model.id) or re.search(SPECIAL, model.id):
                continue
            price = model.get_prices(now)
            fresh, output = rate(price, "input"), rate(price, "output")
            if fresh and output:
                rates = [fresh, rate(price, "cache_read") or fresh, rate(price, "cache_write") or fresh, output]
                print(model.id, *(f"{float(each):g}" for each in rates))


if __name__ == "__main__":
    main()
