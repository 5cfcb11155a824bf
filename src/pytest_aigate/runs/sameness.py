"""Whether two starts belong to one run. Results may be put together only if they do."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_aigate.gate.records import RunStart
from pytest_aigate.text import listed


def differences(one: RunStart, other: RunStart) -> Iterator[str]:
    """Each completes the phrase "they differ in"."""
    old, new = ({case.id: case.hash for case in each.cases} for each in (one, other))
    if differing := sorted(name for name in old | new if old.get(name) != new.get(name)):
        yield f"the cases ({listed(differing)})"
    elif one.setup.evaluators_hash != other.setup.evaluators_hash:
        yield "the evaluators or their settings"
    for key in ("repetitions", "high_risk_repetitions", "confirm"):
        if getattr(one.setup, key) != getattr(other.setup, key):
            yield key
    if not differing and one.policy != other.policy:
        yield "the rules or waivers"
    if one.commit and other.commit and one.commit != other.commit:
        yield f"the git commit ({one.commit[:12]} and {other.commit[:12]})"
