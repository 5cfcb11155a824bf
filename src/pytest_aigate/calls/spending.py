"""What calls cost, and who spent it.

One model has another price at each provider, so this also tells who serves a model.
"""

import re
from collections import Counter
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from typing import Any

from pytest_aigate.config.settings import Price
from pytest_aigate.records.reply import Usage
from pytest_aigate.records.spending import LIBRARY_CURRENCY, Spending
from pytest_aigate.util import clock

CURRENT_CHECK: ContextVar[str | None] = ContextVar("CURRENT_CHECK", default=None)
"""The key of the check on whose behalf a judge is being asked."""

_NAMES_OF_A_TIER = ("service_tier", "speed", "processing")
_PRICE_KEYS = {
    "input_audio_tokens": "input_audio_mtok",
    "output_audio_tokens": "output_audio_mtok",
    "output_image_tokens": "output_image_mtok",
    "web_searches": "web_searches_kcount",
    "storage_searches": "storage_searches_kcount",
    "code_executions": "code_executions_kcount",
}
"""The price library's units that cost more than text, each with the key of its price."""


@dataclass(slots=True)
class CaseSpend:
    """What one case has spent, and how its calls are scheduled."""

    case_id: str = ""
    priority: int = 0
    is_urgent: bool = False
    """Its questions go straight to the judge, even to one that otherwise answers in batches."""
    opened: float = field(default_factory=clock.now)
    calls: dict[str, int] = field(default_factory=dict)
    tokens: dict[str, int] = field(default_factory=dict)
    cost: dict[str, float] = field(default_factory=dict)
    unpriced: dict[str, int] = field(default_factory=dict)
    estimated: dict[str, int] = field(default_factory=dict)
    check_cost: dict[str, float] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    verdicts: dict[str, Any] | None = None
    """With `[reuse]`: the judges' replies that it used, by their key in the cache."""
    kept_verdicts: Mapping[str, Any] = field(default_factory=dict)
    """Those that were kept with the draws that it is being replayed on."""

    def spending(self) -> Spending:
        return Spending.model_validate(self, from_attributes=True)


class Prices:
    def __init__(self, own: Mapping[str, Price], currency: str = LIBRARY_CURRENCY) -> None:
        self._uses_the_library = currency == LIBRARY_CURRENCY
        self._own = own
        self._unlisted: set[tuple[str, str | None]] = set()

    def cost(
        self, usage: Usage | None, per_call: float | None, *models: str | None
    ) -> float | None:
        """From the reply, else the fixed cost, else the user's prices, else the price library."""
        if usage and usage.cost is not None:
            return usage.cost
        if per_call is not None or usage is None or usage.tokens is None:
            return per_call
        parts = usage.by_request
        # Not so if a hook has edited the total.
        if parts and sum(part.tokens or 0 for part in parts) == usage.tokens:
            costs = [self._of_a_part(part, usage, models) for part in parts]
            return None if None in costs else sum(cost or 0.0 for cost in costs)
        names = [model for model in (usage.model, *models) if model]
        for name in names:
            if price := self._own.get(name):
                return None if _needs_its_own_price(usage) else _from_price(price, usage)
        if not self._uses_the_library:
            return None
        listed = (
            self._from_library(name, provider, usage)
            for name in names
            for provider in sellers_of(name, usage.provider)
            if (name, provider) not in self._unlisted
        )
        return next((cost for cost in listed if cost is not None), None)

    def _of_a_part(self, part: Usage, whole: Usage, models: tuple[str | None, ...]) -> float | None:
        """The cost of one model call. If it names another model, the reply's names do not apply."""
        names = (whole.model, *models) if part.model in (None, whole.model, *models) else ()
        served = part.model_copy(update={"provider": part.provider or whole.provider})
        return self.cost(served, None, *names)

    def _from_library(self, model: str, provider: str | None, usage: Usage) -> float | None:
        import genai_prices

        cached = _cached(usage)
        written = min(usage.cache_write_tokens or 0, (usage.input_tokens or 0) - cached)
        counts = {
            "input_tokens": usage.input_tokens or 0,
            "output_tokens": usage.output_tokens or 0,
            "cache_read_tokens": cached,
        }
        if written:
            long = min(usage.long_cache_write_tokens or 0, written)
            counts |= {"cache_write_tokens": written, "cache_write_1h_tokens": long}
        other = usage.other_units or {}
        if not all(unit.endswith("_tokens") or unit in _PRICE_KEYS for unit in other):
            return None
        counted = genai_prices.Usage(**counts | other)
        tier = dict.fromkeys(_NAMES_OF_A_TIER, usage.service_tier) if usage.service_tier else None
        try:
            price = genai_prices.calc_price(
                counted, model, provider_id=provider, price_context=tier
            )
        except LookupError:
            self._unlisted.add((model, provider))
            return None
        except ValueError:  # the counts contradict each other
            return None
        # The library leaves out a charge for which it has no price, and does not say so.
        listed = price.model_price
        if tier and listed == price.model.get_prices(datetime.now(UTC)):
            return None
        for unit in _needs_its_own_price(usage):
            is_as_text = price.provider.id == "google" and unit == "input_audio_tokens"
            if getattr(listed, _PRICE_KEYS[unit]) is None and not is_as_text:
                return None
        return float(price.total_price)


def _needs_its_own_price(usage: Usage) -> list[str]:
    """The units that the price of text does not cover. It does cover an image that is sent."""
    units = usage.other_units or {}
    return [unit for unit in units if unit in _PRICE_KEYS or not unit.endswith("_tokens")]


def load_price_library() -> None:
    import_module("genai_prices.data")


def _cached(usage: Usage) -> int:
    return min(usage.cached_tokens or 0, usage.input_tokens or 0)


def _from_price(price: Price, usage: Usage) -> float:
    cached = _cached(usage)
    cached_price = price.input if price.cached_input is None else price.cached_input
    fresh = (usage.input_tokens or 0) - cached
    total = fresh * price.input + cached * cached_price + (usage.output_tokens or 0) * price.output
    return total / 1e6


OTHER_PROVIDER = "other"
"""The provider's id for a gateway or a self-hosted server."""

_SELF_HOSTED = ("ollama", "vllm", "llamacpp", "llama_cpp", "lmstudio")
_MAKERS_OF_CLOSED_MODELS = {
    "openai": r"gpt-(?!oss)|chatgpt-|o\d|text-embedding-(?:3|ada)|codex-",
    "anthropic": "claude-",
    "google": "gemini-",
    "x-ai": "grok-",
}


_LOOPBACK = re.compile(r"https?://(?:localhost|127\.0\.0\.1|\[::1\])(?:[:/?]|$)")


def may_be_listed(model: str, address: str) -> bool:
    """Whether the price library, which is slow to load, could have this model's price there."""
    return not _LOOPBACK.match(address) or bool(sellers_of(model, OTHER_PROVIDER))


@cache
def provider_at(address: str) -> str:
    """The provider's id in the price library."""
    if _LOOPBACK.match(address):
        return OTHER_PROVIDER
    from genai_prices.data import providers

    secure = re.sub("^http:", "https:", address)
    known = (each.id for each in providers if re.match(each.api_pattern, secure))
    return next(known, OTHER_PROVIDER)


def note_provider(usage: Usage | None, address: str, cost_per_call: float | None) -> None:
    """Set `usage.provider`, but only if the cost is unknown: the price library is slow to load."""
    if usage and usage.cost is None and cost_per_call is None:
        usage.provider = usage.provider or provider_at(address)


@cache
def sellers_of(model: str, provider: str | None) -> tuple[str | None, ...]:
    """The providers whose price may apply, best first. None lets the library go by the name.

    Anyone can host an open model, so its maker's price does not apply at another server. A closed
    model can only come from its maker, whatever gateway is in between.
    """
    if provider in _SELF_HOSTED:
        return ()
    makers = [name for name, form in _MAKERS_OF_CLOSED_MODELS.items() if re.match(form, model)]
    if provider == OTHER_PROVIDER:
        return tuple(makers)
    return (*makers, None) if provider is None else (provider, *makers)
