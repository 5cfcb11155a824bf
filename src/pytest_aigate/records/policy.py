"""The rules and waivers that a run is gated under."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from pydantic import Field

from pytest_aigate.records.case_info import ALL, CaseInfo
from pytest_aigate.util.models import (
    Day,
    Record,
    Strict,
    Text,
)


class Waiver(Strict):
    label_fields: ClassVar[frozenset[str]] = frozenset({"reason"})

    case: Text
    """The id of the case with the known fault."""
    check: Text | None = None
    """The one check that is waived. Without it, the whole case is."""
    reason: Text
    """Shown in every report."""
    until: Day
    """The last day on which the waiver holds."""


Severity = Literal["blocking", "review", "warning"]


RuleKind = Literal["min", "max", "regression"]


@dataclass(frozen=True)
class Rule:
    key: str
    metric: str
    kind: RuleKind
    threshold: float
    slice: str = ALL
    severity: Severity = "blocking"
    slack: float = 0.0
    default: bool = False


class Policy(Record):
    label_fields: ClassVar[frozenset[str]] = frozenset({"not_checked"})

    rules: list[Rule] = Field(default_factory=list)
    set_keys: list[str] = Field(default_factory=list)
    """The keys under [gate], `false` ones too. Each replaces the default of that name."""
    weights: dict[str, float] = Field(default_factory=dict)
    spot_check: int = 0
    """How many of the candidate's answers a person must look at."""
    behaviour: bool = True
    """Whether the gravest changes of behaviour need review."""
    waivers: list[Waiver] = Field(default_factory=list)
    expired_waivers: list[Waiver] = Field(default_factory=list)
    not_checked: list[str] = Field(default_factory=list)
    unconfirmed: frozenset[str] = frozenset()
    """When a stored run is gated again: the cases that ran under other waivers."""

    def waived_checks(self, case: CaseInfo) -> frozenset[str]:
        if not self.waivers:
            return frozenset()
        if self.waives_whole(case.id):
            return frozenset(case.checks)
        return frozenset(each.check for each in self.waivers if each.case == case.id and each.check)

    def waives_whole(self, case_id: str) -> bool:
        return any(waiver.case == case_id and waiver.check is None for waiver in self.waivers)
