"""`aigate check`: all that can be known to be wrong, or weak, without making a call."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from pytest_aigate.cases.datasets import load_golden
from pytest_aigate.cases.lock import Lock
from pytest_aigate.gate.policy import produces, slices_of
from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.records.journal_entries import DatasetInfo
from pytest_aigate.records.policy import Rule
from pytest_aigate.records.sides import SIDES
from pytest_aigate.releases.resolve import require_files_are_taken
from pytest_aigate.run.loading import Project
from pytest_aigate.runner.simulator.settings import simulator_settings
from pytest_aigate.util.errors import ConfigError, UnsetVariable
from pytest_aigate.util.text import counted, listed

_FEWEST_CASES_FOR_A_MEAN = 10
_TOLERANCE = 1e-9


@dataclass
class Findings:
    cases: dict[str, int] = field(default_factory=dict)
    """The number of cases with each status."""
    datasets: list[DatasetInfo] = field(default_factory=list)
    profiles: dict[str, int] = field(default_factory=dict)
    """How many cases each profile gates."""
    lock: Literal["absent", "matches", "differs", "not checked"] = "not checked"
    errors: list[str] = field(default_factory=list)
    """Problems for which a run would be refused."""
    stops: list[str] = field(default_factory=list)
    """Problems for which a run would end in ERROR before any call."""
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            for problem in error.problems:  # a job that only checks seldom has the API keys
                kind = self.warnings if isinstance(problem, UnsetVariable) else self.errors
                kind.append(problem)

    def take(self, other: Findings, prefix: str) -> None:
        """Add what only `other` found."""
        for name in ("errors", "stops", "warnings"):
            known = set(getattr(self, name))
            news = (each for each in getattr(other, name) if each not in known)
            getattr(self, name).extend(prefix + each for each in news)

    def lines(self) -> Iterator[str]:
        if self.cases:
            counts = (f"{n:,} {status}" for status, n in sorted(self.cases.items()))
            yield f"Cases: {', '.join(counts)}"
        for each in (each for each in self.datasets if each.id):
            name = f"{each.id}@{each.version}" if each.version else each.id
            hidden = ", hidden" if each.hidden else ""
            yield f"Dataset {name}: {counted(each.cases, 'case')}, {each.origin}{hidden}"
        yield from (f"Profile {name}: {counted(n, 'case')}" for name, n in self.profiles.items())
        if self.cases:
            yield f"Lock: {self.lock}"
        errors = [*self.errors, *self.stops]
        yield from (f"warning: {each}" for each in self.warnings)
        yield from (f"error: {each}" for each in errors)
        yield f"{counted(len(errors), 'error')}, {counted(len(self.warnings), 'warning')}."


def check(load: Callable[[str | None], Project], profile: str | None) -> Findings:
    """Check the named profile, or with none, the base settings and every profile."""
    found, privacy = Findings(), Privacy()
    with found.gathering():
        project = load(profile)
        privacy = project.privacy
        _examine(project, found)
        _examine_golden_set(project, found)
        for name in () if profile else project.settings.profiles:
            own = Findings()
            with own.gathering():
                other = load(name)
                if _reads_the_same_cases(project, other):
                    other.golden_set = project.golden_set
                _examine(other, own)
                found.profiles[name] = len(other.cases)
            found.take(own, f"profile {name}: ")
    for said in (found.errors, found.stops, found.warnings):
        said[:] = map(privacy.mask_secrets, said)
    return found


def _reads_the_same_cases(project: Project, other: Project) -> bool:
    first, second = project.settings, other.settings
    same = (first.run.golden, first.tables.datasets) == (second.run.golden, second.tables.datasets)
    return same and not project.golden_set.left_out


def _examine(project: Project, found: Findings) -> None:
    settings, cases = project.settings, project.cases
    for side in SIDES:
        with found.gathering():
            settings.source.require_environment("run", side)
            if name := getattr(settings.run, side):
                named = project.resolver.resolve(name, settings.source.place(("run", side)))
                require_files_are_taken({side: named}, cases, project.privacy)
    with found.gathering():
        stop = project.dataset_stop()
        found.stops += [f"{stop.reason}: {stop.message}"] if stop else []
        if not project.golden_set.unavailable:
            is_locked = project.lock_file.exists()
            found.lock = "differs" if stop else "matches" if is_locked else "absent"
    if project.golden_set.unavailable:
        return
    if not cases:
        found.stops.append("NO_CASES: there is no approved case to run")
    with found.gathering():
        project.prepare(cases)
    if any(case.user for case in cases):
        try:
            simulator_settings(settings).require_usable(settings)
        except ConfigError as error:  # only a live release needs one
            found.warnings += error.problems
    with found.gathering():
        start = project.run_start()
        found.warnings += _small_slices(project, start.policy.rules)
        found.warnings += [caveat.message for caveat in start.caveats if caveat.needs_review]
        for waiver in start.policy.expired_waivers:
            found.warnings.append(f"The waiver for {waiver.case} ended on {waiver.until}.")


def _examine_golden_set(project: Project, found: Findings) -> None:
    found.cases = dict(Counter(case.status for case in project.selected))
    found.datasets = project.datasets()
    found.warnings += project.golden_set.notes
    if oldest := project.settings.run.max_case_age_days:
        if stale := [case.id for case in project.cases if project.infos[case.id].stale]:
            what = f"last reviewed over {counted(oldest, 'day')} ago"
            found.warnings.append(f"{counted(len(stale), 'case')} {what}: {listed(stale)}.")
        if undated := [case.id for case in project.cases if case.reviewed is None]:
            what = "without a `reviewed` date, so of unknown age"
            found.warnings.append(f"{counted(len(undated), 'case')} {what}: {listed(undated)}.")
    tables = project.settings.tables.datasets
    if with_fallback := {name for name in project.golden_set.remote if tables[name].fallback}:
        with found.gathering():
            found.warnings += _outdated_fallbacks(project, with_fallback)


def _outdated_fallbacks(project: Project, names: set[str]) -> Iterator[str]:
    """Warn of a fallback that differs from its url's dataset, before an outage reveals it."""
    fetched = project.fetched | dict.fromkeys(names, "")
    spare = Lock.of(load_golden(project.settings, project.extensions.evaluators, fetched).cases)
    live = Lock.of(project.golden)
    for name in sorted(names & spare.datasets.keys()):
        if spare.datasets[name] != live.datasets.get(name):
            yield f"Dataset '{name}': its fallback differs from what its url serves."


def _small_slices(project: Project, rules: Sequence[Rule]) -> Iterator[str]:
    slices = slices_of([project.infos[case.id] for case in project.cases])
    small: dict[tuple[str, str], list[str]] = {}
    for rule in rules:
        cases = slices.get(rule.slice, [])
        size = sum(produces(case, rule.metric) for case in cases) or len(cases)
        if why := _why_too_small(rule, size, project):
            written = f"{rule.key} = {rule.threshold:g}"
            small.setdefault((written, why), []).append(f"{rule.slice} ({size})")
    for (written, why), names in small.items():
        yield f"{written}: too few cases in {listed(names)}; {why}."


def _why_too_small(rule: Rule, size: int, project: Project) -> str | None:
    if rule.metric == "pass_rate" and rule.kind != "max":
        room = rule.threshold if rule.kind == "regression" else 1 - rule.threshold
        if room > 0 and room * size < 1 - _TOLERANCE:
            needed = math.ceil(1 / room - _TOLERANCE)
            return f"with fewer than {needed}, a single failing case breaches it"
    elif rule.kind == "regression" and size < _FEWEST_CASES_FOR_A_MEAN:
        metric = project.metrics.get(rule.metric)
        if metric and not metric.relative:
            return (
                f"with fewer than {_FEWEST_CASES_FOR_A_MEAN}, one case can decide it, "
                "or noise can hide a drop"
            )
    return None
