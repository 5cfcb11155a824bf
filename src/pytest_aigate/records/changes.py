"""How the working tree differs from the baseline's revision, and from the base."""

from collections.abc import Collection
from itertools import islice

from pydantic import Field

from pytest_aigate.privacy.filter import Private
from pytest_aigate.records.case_info import CaseInfo
from pytest_aigate.records.metrics import Metric
from pytest_aigate.records.policy import Policy
from pytest_aigate.util.text import encodable

NOTHING_CHANGED = "NOTHING_CHANGED"
"""The reason of a PASS that made no call."""
CANNOT_START = "The baseline cannot start"
"""How the note begins that says why. The summary shows it beside the verdict."""
MOST_FILES_NAMED = 200
BASE, EDITED_CASE = "base", "edited_case"
"""The names of the safeguards that keep a change from judging itself."""


class Changes(Private):
    label_fields = frozenset({"baseline", "files", "edited_rules"})

    baseline: str
    """The name of the baseline, or of the base if the baseline is no revision."""
    commit: str
    files: list[str] = Field(default_factory=list)
    """The first of the files that differ, by their path in the repository. Watched ones lead."""
    file_count: int = 0
    added_cases: list[str] = Field(default_factory=list)
    edited_cases: list[str] = Field(default_factory=list)
    deleted_cases: list[str] = Field(default_factory=list)
    """Cases that became drafts or were retired count as deleted, and so do those left out."""
    edited_rules: list[str] = Field(default_factory=list)
    acceptances: list[str] = Field(default_factory=list)
    """The keys of those that a `git:` baseline already contains."""
    nothing_watched: bool = False
    """`[run] watch` is set, and nothing that it covers differs, so the run has no cases."""

    def name_files(self, paths: Collection[str]) -> None:
        self.files = [encodable(path) for path in islice(paths, MOST_FILES_NAMED)]
        self.file_count = len(paths)


class Base(Private):
    """The revision whose cases and rules also judge the run. `run/base.py` loads it."""

    label_fields = frozenset({"name", "unusable", "edited_rules", "unguarded"})

    name: str
    commit: str
    unusable: str = ""
    """Why its cases or rules could not be loaded."""
    added: list[str] = Field(default_factory=list)
    old_forms: list[CaseInfo] = Field(default_factory=list)
    """Its cases that the change edits or takes out."""
    policy: Policy | None = None
    """Its rules, with today's waivers too. None if no file differs."""
    metrics: list[Metric] = Field(default_factory=list)
    edited_rules: list[str] = Field(default_factory=list)
    edited_settings: dict[str, str] = Field(default_factory=dict)
    """Those that choose or grade replies, if the application changed too, with a hash of each."""
    edited_call: dict[str, str] = Field(default_factory=dict)
    """Likewise, the settings and adapters with which the gate calls the application."""
    unguarded: list[str] = Field(default_factory=list)
    """Changed files that can steer the gate, and that only code review can guard."""
    acceptances: list[str] = Field(default_factory=list)
    """The keys of those that it already contains."""

    @property
    def is_edited(self) -> bool:
        return bool(self.added or self.old_forms or self.edited_rules or self.edited_call)

    @property
    def new_cases(self) -> frozenset[str]:
        """The ids of the cases that it lacks in the form that they have today."""
        return frozenset([*self.added, *(form.id for form in self.old_forms)])
