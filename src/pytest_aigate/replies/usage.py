"""Reads each provider's token counts. Input includes cached tokens, and output thinking.

The price library reads the providers' own forms, and so finds what is billed apart, such as audio.
The forms of frameworks and applications are read here.
"""

import re
from collections.abc import Mapping

from pytest_aigate.records.reply import USAGE_AMOUNTS
from pytest_aigate.replies.values import Json, as_object, first_given, objects

COUNTS = tuple(name for name in USAGE_AMOUNTS if name != "cost")
_USUAL_TIERS = (None, "", "auto", "default", "standard", "on_demand")
_COUNTS_BY_UNIT = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cached_tokens",
    "cache_write_tokens": "cache_write_tokens",
    "cache_write_1h_tokens": "long_cache_write_tokens",
}
"""Our name for each of the price library's units that has one."""
_BILLED_APART = re.compile("audio|image|video|searches")
_ANTHROPIC_KEYS = {"cache_read_input_tokens", "cache_creation_input_tokens", "server_tool_use"}
_FREE_OR_READ_BY_THE_LIBRARY = ("web_fetch_requests", "web_search_requests")


def read_usage(
    given: object, service_tier: object = None, tool_uses: Mapping[str, int] | None = None
) -> Json | None:
    """The usage under our names. A value of the wrong type is passed on, for `Usage` to refuse.

    `tool_uses` counts the provider's paid tools, where its usage does not.
    """
    if not isinstance(given, dict):
        return None
    tier = "fast" if given.get("speed") == "fast" else service_tier or given.get("service_tier")
    units = _read_by_the_library(given) or _read_by_name(given, tier)
    usage = {name: units.pop(unit, None) for unit, name in _COUNTS_BY_UNIT.items()}
    sent, said = usage["input_tokens"], usage["output_tokens"]
    whole = first_given(given, "total_tokens", "totalTokens", "totalTokenCount")
    if type(whole) is type(sent) is int and (said is None or type(said) is int):
        # Gemini and Grok count thinking only in the total.
        usage["output_tokens"] = max(said or 0, whole - sent)
    apart = {unit: units[unit] for unit in units if _BILLED_APART.search(unit)}
    tools = as_object(given.get("server_tool_use")) | dict(tool_uses or {})
    apart |= {tool: tools[tool] for tool in tools if tool not in _FREE_OR_READ_BY_THE_LIBRARY}
    usage |= {
        "cache_write_tokens": usage["cache_write_tokens"] or None,
        "long_cache_write_tokens": usage["long_cache_write_tokens"] or None,
        "other_units": {unit: count for unit, count in apart.items() if count} or None,
        "cost": _cost(given),
        "service_tier": None if tier in _USUAL_TIERS else str(tier),
    }
    return _with_every_iteration(usage, objects(given.get("iterations")))


def _read_by_the_library(given: Json) -> Json | None:
    """The counts by the library's units. None unless this is a provider's own form."""
    if "promptTokenCount" in given:
        provider, flavor, response = "google", "default", {"usageMetadata": given}
    elif "prompt_tokens" in given and any(key.endswith("_tokens_details") for key in given):
        provider, flavor, response = "openai", "chat", {"usage": given}
    elif "input_tokens" in given and given.keys() & _ANTHROPIC_KEYS:
        provider, flavor, response = "anthropic", "default", {"usage": given}
    else:
        return None
    import genai_prices

    try:
        read = genai_prices.extract_usage(response, provider_id=provider, api_flavor=flavor)
    except ValueError:
        return None
    units = {unit: count for unit, count in vars(read.usage).items() if not unit.startswith("_")}
    # A gateway may give the cache in its provider's words.
    known = {unit: count for unit, count in _read_by_name(given, None).items() if count}
    return units | known | {unit: count for unit, count in units.items() if count}


def _read_by_name(given: Json, tier: object) -> Json:
    details = as_object(
        first_given(given, "prompt_tokens_details", "input_tokens_details", "input_token_details")
    )
    read = first_given(
        given,
        *("cached_tokens", "cache_read_tokens", "cache_read_input_tokens", "cachedInputTokens"),
        "prompt_cache_hit_tokens",
    )
    written = first_given(given, "cache_write_tokens", "cache_creation_input_tokens")
    if details:  # LangChain may prefix these names with the tier
        read = read or first_given(details, "cached_tokens", "cache_read", f"{tier}_cache_read")
        written = written or first_given(details, "cache_write_tokens", "cache_creation")
    lifetimes = as_object(given.get("cache_creation")) or details
    long = given.get("long_cache_write_tokens") or lifetimes.get("ephemeral_1h_input_tokens")
    spoken = as_object(given.get("output_token_details")).get("audio")
    return {
        "input_tokens": first_given(
            given, "prompt_tokens", "promptTokens", "input_tokens", "inputTokens"
        ),
        "output_tokens": first_given(
            given, "output_tokens", "completion_tokens", "outputTokens", "completionTokens"
        ),
        "cache_read_tokens": read,
        "cache_write_tokens": written or _sum(long, lifetimes.get("ephemeral_5m_input_tokens")),
        "cache_write_1h_tokens": long,
        "input_audio_tokens": given.get("input_audio_tokens") or details.get("audio"),
        "output_audio_tokens": given.get("output_audio_tokens") or spoken,
    }


def _cost(given: Json) -> object:
    """With a team's own key, OpenRouter's `cost` is only its fee, and the provider bills too."""
    cost = given.get("cost")
    if isinstance(cost, dict):
        return cost.get("total_cost")
    upstream = as_object(given.get("cost_details")).get("upstream_inference_cost")
    if not given.get("is_byok", upstream not in (None, cost)):
        return cost
    if isinstance(cost, int | float) and isinstance(upstream, int | float):
        return cost + upstream
    return None


def _with_every_iteration(usage: Json, iterations: list[Json]) -> Json:
    """Anthropic's totals leave out a compaction, and an advisor that is another model."""
    if all(iteration.get("type") == "message" for iteration in iterations):
        return usage
    parts = []
    for iteration in iterations:
        tier = None if iteration.get("type") == "advisor_message" else usage["service_tier"]
        parts.append(as_object(read_usage(iteration, tier)) | {"model": iteration.get("model")})
    parts[-1]["other_units"] = usage["other_units"]
    return usage | total(parts) | {"cost": usage["cost"]}


def _sum(*counts: object) -> int:
    return sum(count for count in counts if isinstance(count, int))


def total(requests: list[Json]) -> Json:
    """The sum of several model calls' usage. Each is kept too, since each has its own price."""
    usage: Json = {"by_request": requests}
    for key in COUNTS:
        counts = [each[key] for each in requests if each.get(key) is not None]
        usage[key] = sum(counts) if counts else None
    costs = [each.get("cost") for each in requests]
    return usage | {"cost": None if None in costs else sum(cost or 0 for cost in costs)}


def remainder(whole: Json | None, parts: list[Json | None]) -> Json | None:
    """What a run used beyond these calls, as it does when one of its tools is another agent."""
    left = {
        key: max(_sum((whole or {}).get(key)) - _sum(*((p or {}).get(key) for p in parts)), 0)
        for key in COUNTS
    }
    return {key: count for key, count in left.items() if count} or None
