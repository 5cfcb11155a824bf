"""Takes a case and its variants as one piece of evidence.

Every figure counts each case, variant or not. But variants ask the same thing, so they tend to
pass and fail together, and ten variants of a flaky case would look like ten cases that agree. So
in a test of chance a family is no more evidence, and no less noisy, than one of its members.
"""

import math
from collections.abc import Iterable, Sequence
from typing import TypeVar

from pytest_aigate.gate.betting import Disagreements, summed
from pytest_aigate.records.case_info import CaseInfo
from pytest_aigate.util.grouping import grouped

T = TypeVar("T")


def count_families(cases: Iterable[CaseInfo]) -> int:
    return len({case.family or case.id for case in cases})


def families(values: Iterable[tuple[CaseInfo, T]]) -> Iterable[list[T]]:
    return grouped((case.family or case.id, value) for case, value in values).values()


def by_family(cases: Iterable[tuple[CaseInfo, Disagreements]]) -> list[Disagreements]:
    """Each family's mean."""
    return [summed(group, 1 / len(group)) if group[1:] else group[0] for group in families(cases)]


def standard_error(variances: Sequence[tuple[CaseInfo, float]]) -> float:
    """Of the mean over these cases, at its largest: as if each family's members moved as one."""
    total = math.fsum(len(group) * math.fsum(group) for group in families(variances))
    return math.sqrt(max(total, 0.0)) / len(variances)
