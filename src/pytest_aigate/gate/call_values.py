"""Reads the latency, cost, tokens and errors of a release's calls from its trials."""

from collections.abc import Sequence

from pytest_aigate.gate.packed_values import Values, shared_copy
from pytest_aigate.records.results import Trial

_UNKNOWN = float("nan")
"""A reply lacked the value. None, by contrast, means that there is none to have."""


def call_values(trials: Sequence[Trial]) -> Values:
    """A deterministic release's one call is measured once, however many pairs it served."""
    rows = [
        (None,) * 6 if trial.reused and index else _measured(trial)
        for index, trial in enumerate(trials)
    ]
    latency, cost, tokens, errors, turns, cached = zip(*rows, strict=True)
    return {
        "latency": latency,
        "cost": shared_copy(cost),
        "tokens": shared_copy(tokens),
        "error_rate": shared_copy(errors),
        "turns": shared_copy(turns),
        "cache_hit_rate": shared_copy(cached),
    }


def _measured(trial: Trial) -> tuple[float | None, ...]:
    answered = trial.error is None
    absent = _UNKNOWN if answered else None
    return (
        absent if trial.latency_ms is None else trial.latency_ms,
        absent if trial.cost is None else trial.cost,
        absent if trial.tokens is None else trial.tokens,
        trial.first_attempt_failed,
        sum([reply.model_turns for reply in trial.replies]) if answered else None,
        _cached_share(trial) if answered else None,
    )


def _cached_share(trial: Trial) -> float:
    cached = total = 0
    for reply in trial.replies:
        usage = reply.usage
        if usage is None or usage.cached_tokens is None or usage.input_tokens is None:
            return _UNKNOWN
        cached, total = cached + usage.cached_tokens, total + usage.input_tokens
    return min(cached / total, 1.0) if total else 0.0
