"""The default guard against a candidate that is grossly slower or dearer than the baseline."""

import math
from collections.abc import Iterator

from pytest_aigate.gate.formatting import figure
from pytest_aigate.gate.measures import Measures, both_figures
from pytest_aigate.gate.rules import Rulebook
from pytest_aigate.gate.statistics import TOLERANCE, sign_test
from pytest_aigate.records.case_info import ALL
from pytest_aigate.records.report import RuleResult

_TIMES = 3
_LATENCY_SLACK_MS = 1000.0
_ALPHA = 0.05


def gross_changes(book: Rulebook) -> Iterator[RuleResult]:
    if not book.ledger.has_baseline:
        return
    yield from _guard(book, "cost", 0.0, f"{_TIMES} times as much")
    if not book.why_latency_is_not_comparable:
        limit = f"{_TIMES} times as long, plus {_LATENCY_SLACK_MS / 1000:g} s"
        yield from _guard(book, "p50_latency", _LATENCY_SLACK_MS, limit)


def is_grossly_slower(old_ms: float | None, new_ms: float | None) -> bool:
    return old_ms is not None and (new_ms or 0.0) > _TIMES * old_ms + _LATENCY_SLACK_MS


def _guard(book: Rulebook, name: str, slack: float, limit: str) -> Iterator[RuleResult]:
    def is_gross(old: float, new: float) -> bool:
        return new > (_TIMES * old + slack) * (1 + TOLERANCE)

    key, metric = f"max_{name}_regression", book.ledger.metrics[name]
    if key in book.ledger.start.policy.set_keys:
        return
    cases = (c for c in book.slices[ALL] if not (c.acceptance and c.acceptance.is_for(key)))
    views = [each.ruled for each in cases if each.ruled]
    by_case = {
        case: known
        for case, own in Measures(views, book.ledger.metrics).paired(metric).items()
        if (known := [pair for pair in own if not math.isnan(sum(pair))])
    }
    pairs = [pair for own in by_case.values() for pair in own]
    if not pairs:
        return
    old, new = both_figures(metric, by_case.values())
    if not is_gross(old, new):
        return
    worse, better = sum(is_gross(a, b) for a, b in pairs), sum(is_gross(b, a) for a, b in pairs)
    if worse == len(pairs) or sign_test(worse, better) <= _ALPHA:
        yield RuleResult(
            rule=key,
            verdict="NEEDS_REVIEW",
            actual=new / old - 1 if old else None,
            threshold=_TIMES - 1,
            default=True,
            message=f"{name} went from {figure(metric, old)} to {figure(metric, new)}, which is "
            f"over {limit}; if that is intended, set {key} under [gate]",
            cases=[case for case, each in by_case.items() if any(is_gross(*p) for p in each)],
        )
