"""What a call cost, in US dollars."""

import re
from contextlib import suppress

from sessions_app.llm.spec import ModelSpec, Prices
from sessions_app.messages import Usage

# Nobody can host these, so at an unknown address they are behind a proxy and have their maker's
# price. An open model there may well be free, and its cost stays unknown.
CLOSED_MODELS = {"openai": re.compile(r"gpt-\d|o\d"), "anthropic": re.compile(r"claude-")}


def cost_of(spec: ModelSpec, usage: Usage | None, billed: float | None = None) -> float | None:
    """Price a call by the operator's prices, else the server's figure, else the published ones."""
    if usage and spec.prices:
        return _at_prices(usage, spec.prices)
    if usage is None or billed is not None:
        return billed
    return _at_published_prices(usage, spec)


def has_known_price(spec: ModelSpec) -> bool:
    """Tell whether calls will have a cost, as far as can be known before making one."""
    return spec.served_by.states_cost or cost_of(spec, Usage(input=1, output=1)) is not None


def _at_prices(usage: Usage, prices: Prices) -> float:
    uncached = max(0, usage.input - usage.cache_read - usage.cache_write)
    read = prices.input if prices.cache_read is None else prices.cache_read
    write = prices.input if prices.cache_write is None else prices.cache_write
    return (
        uncached * prices.input
        + usage.cache_read * read
        + usage.cache_write * write
        + usage.output * prices.output
    ) / 1_000_000


def _at_published_prices(usage: Usage, spec: ModelSpec) -> float | None:
    maker = next((name for name, models in CLOSED_MODELS.items() if models.match(spec.model)), None)
    if spec.is_local and not maker:
        return None

    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
    )
    # ValueError is for counts that contradict each other.
    with suppress(LookupError, ValueError):
        price = genai_prices.calc_price(tokens, spec.model, provider_api_url=spec.url)
        return float(price.total_price)
    if maker:
        with suppress(LookupError, ValueError):
            return float(genai_prices.calc_price(tokens, spec.model, provider_id=maker).total_price)
    return None
