"""Makes a stored run ready to be decided again, for `aigate regate` and `aigate review`."""

import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_aigate.config.settings import Settings
from pytest_aigate.gate.decide import decide
from pytest_aigate.gate.ledger import Ledger
from pytest_aigate.gate.policy import read_policy
from pytest_aigate.records.case_info import CaseInfo
from pytest_aigate.records.changes import Base
from pytest_aigate.records.journal_entries import Decision, Entry, Note, RunEnd, RunStart, Stop
from pytest_aigate.records.metrics import CORE_METRICS
from pytest_aigate.records.policy import Policy
from pytest_aigate.records.report import Report, RuleResult
from pytest_aigate.records.results import CaseResult, Fault
from pytest_aigate.records.stops import StopReason
from pytest_aigate.run.loading import Project
from pytest_aigate.store.decisions_file import acceptances_in_force, read_decisions
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import digest

_UNJUDGED = Fault(
    kind="stopped",
    side="candidate",
    message="a hard failure that is now waived kept it from being judged; run it again",
)
_RULES_ON_BROKEN_CASES = ("max_pass_rate_regression", "high_risk")


def ran_with_text_hidden(start: RunStart) -> bool:
    """Whether the run's settings hid text. A trial policy must not then reveal it."""
    try:
        tables = tomllib.loads(start.setup.config)
        layers = (tables.get("profiles", {}).get(start.setup.profile, {}), tables)
        written = [each.get("report", {}).get("text") for each in layers]
        return next(filter(None, written), "auto").lower() not in ("auto", "show")
    except (ValueError, AttributeError):
        return True


@dataclass(frozen=True)
class StoredRun:
    journal: Path
    start: RunStart
    entries: Iterator[Entry]
    project: Project
    report_dir: Path


def regate(start: RunStart, entries: Iterator[Entry], project: Project) -> Ledger:
    """The run under today's policy. Its journal is only read."""
    if start.scope != "complete":
        fix = "merge its shards first" if start.shard else "name a run of the whole golden set"
        raise ConfigError(f"run {start.run_id} is a {start.scope}, which has no verdict; {fix}")
    ledger = Ledger(_under_todays_policy(start, project))
    verdict = None
    for entry in with_current_subjects(start, entries):
        if isinstance(entry, CaseResult) and entry.id in ledger.cases:
            info = ledger.cases[entry.id]
            newly = ledger.start.policy.waived_checks(info) - start.policy.waived_checks(info)
            entry = _missing_if_unjudged(entry, info, newly)
        verdict = entry.verdict if isinstance(entry, RunEnd) else verdict
        ledger.add(entry)
    if ledger.ended_at is None:
        message = "the run has not ended; continue it with --aigate-resume"
        ledger.add(Stop(reason=StopReason.RUN_INTERRUPTED, message=message))
    name = project.settings.source.path.name
    kept = f" The stored run keeps its verdict, {verdict}." if ledger.ended_at and verdict else ""
    ledger.add(Note(message=f"Gated again under {name}, by today's rules.{kept}"))
    return ledger


def _under_todays_policy(start: RunStart, project: Project) -> RunStart:
    settings = project.settings
    for table in ("gate", "waivers"):
        settings.source.require_environment(table)
    policy = _policy(start, project)
    if start.setup.confirm:
        policy.unconfirmed = frozenset(
            case.id
            for case in start.cases
            if policy.waived_checks(case) != start.policy.waived_checks(case)
        )
    setup = {
        "profile": settings.profile,
        "config": settings.source.text,
        "config_hash": digest(project.privacy.mask_credentials(settings.source.text)),
        "review_exit_code": settings.run.review_exit_code,
    }
    update = {
        "policy": policy,
        "setup": start.setup.model_copy(update=setup),
        "decisions": [*start.decisions, *read_decisions(settings.source.path)],
        "acceptances": acceptances_in_force(settings.source.path, start.every_form),
        "base": start.base and _base_today(start.base, start.policy, policy),
    }
    return project.privacy.masked(start.model_copy(update=update))


def _base_today(base: Base, as_it_ran: Policy, today: Policy) -> Base:
    """Its rules still judge the run, as they would if today's were committed and run."""
    policy = (base.policy or as_it_ran).model_copy()
    policy.waivers = [*policy.waivers, *today.waivers]
    is_edited = (today.rules, today.set_keys) != (as_it_ran.rules, as_it_ran.set_keys)
    edits = [*base.edited_rules, *(["the rules, since the run"] if is_edited else [])]
    return base.model_copy(update={"policy": policy, "edited_rules": edits})


def _policy(start: RunStart, project: Project) -> Policy:
    """The golden set is read only if a rule or waiver names something that the run lacks."""
    settings = _as_it_ran(project.settings, start)
    stored = {case.id: case for case in start.cases}

    def read(golden: dict[str, CaseInfo], inactive: set[str]) -> Policy:
        metrics = project.possible_metrics | {m.name: m for m in start.metrics} | CORE_METRICS
        return read_policy(
            settings, metrics, list(golden.values()), start.cases, project.today, inactive
        )

    try:
        return read(stored, set())
    except ConfigError:
        golden, inactive = {}, set()
        with suppress(ConfigError):
            golden, inactive = project.infos, {c.id for c in project.golden if not c.active}
        return read(golden | stored, inactive)


def _as_it_ran(settings: Settings, start: RunStart) -> Settings:
    """The settings with the run's own repetitions, which decide what a rule can be tested on."""
    ran = start.setup.model_dump(include={"repetitions", "high_risk_repetitions"})
    run = settings.run.model_copy(update=ran | {"baseline": None, "candidate": None})
    return replace(settings, tables=settings.tables.model_copy(update={"run": run}))


def _missing_if_unjudged(result: CaseResult, info: CaseInfo, waived: frozenset[str]) -> CaseResult:
    """Mark a case as missing if its judge was skipped for a hard failure that is now waived."""
    if result.missing or not waived or "review_rate" not in info.metrics:
        return result
    for run in result.trials("candidate"):
        skipped = (c.outcome == "not_applicable" and c.check not in waived for c in run.checks)
        if any(check.hard and check.check in waived for check in run.checks) and any(skipped):
            return result.model_copy(update={"missing": _UNJUDGED})
    return result


def with_current_subjects(start: RunStart, entries: Iterator[Entry]) -> Iterator[Entry]:
    """The entries, with each older decision on a violation repeated under today's subject.

    In journal formats 1 and 2, the subject of such a decision is a hash of the violation's
    message, which cannot be worked out again. But the decision names its rule and slice, and its
    place in the journal shows which replies and rulings the reviewer had before them.
    """
    if start.format > 2:
        yield from entries
        return
    ledger = Ledger(start)
    older: dict[str, Decision] = {}
    for entry in entries:
        match entry:
            case Decision(case=None, cases=None):
                older[entry.subject] = entry
            case CaseResult() | Decision(case=str()):
                older.clear()  # those decisions were about other evidence
            case RunEnd() if older:  # every review closes with one
                yield from _renamed(list(older.values()), decide(ledger))
        ledger.add(entry)
        yield entry


def _renamed(older: list[Decision], report: Report) -> Iterator[Decision]:
    """The decisions whose violation in `report` is beyond doubt. The others stay open to review."""
    by_name: dict[str, list[Decision]] = {}
    for decision in older:
        if decision not in report.decisions:  # one on a sampled answer still has its subject
            by_name.setdefault(decision.about, []).append(decision)
    for name, decisions in by_name.items():
        violations = [each for each in report.violations if each.subject and each.label == name]
        # Violations that share a name cannot be told apart, so all must have been decided alike.
        outcomes = {decision.outcome for decision in decisions}
        if len(decisions) != len(violations) or len(outcomes) > 1:
            continue
        for decision, violation in zip(decisions, violations, strict=True):
            if not _blames_unseen_case(violation, report):
                about = violation.model_dump(include={"subject", "threshold", "cases"})
                yield decision.model_copy(update=about)


def _blames_unseen_case(violation: RuleResult, report: Report) -> bool:
    """Earlier versions never showed a case as worse if the baseline failed it every time too."""
    if violation.rule not in _RULES_ON_BROKEN_CASES:
        return False
    always_failed = {
        case.id
        for case in report.cases
        if case.baseline and case.baseline.runs and not case.baseline.passed and not case.undecided
    }
    return not always_failed.isdisjoint(violation.cases)
