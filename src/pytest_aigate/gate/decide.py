"""From a run's ledger to its report. No clock, no randomness and no I/O."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_aigate.gate.ledger import Ledger
from pytest_aigate.gate.records import Verdict
from pytest_aigate.gate.report import ReleaseReport, Report, RuleResult
from pytest_aigate.gate.rules import Rulebook, in_slices
from pytest_aigate.gate.safeguards import safeguards
from pytest_aigate.gate.slices import case_report, slice_report
from pytest_aigate.golden.case import ALL
from pytest_aigate.releases.base import SIDES, Side
from pytest_aigate.running.runner import FAIL_FAST
from pytest_aigate.text import counted, digest, listed

_BY_SERIOUSNESS = ("FAIL", "ERROR", "NEEDS_REVIEW", "WARNING")
_VOIDS_RESULTS = {"MANIFEST_MISMATCH", "DATASET_CHANGED", "DATASET_UNAVAILABLE", "BAD_SHARDS"}
"""After these, the results may be about something else, so not even a FAIL stands."""


def decide(ledger: Ledger) -> Report:
    start = ledger.start
    summaries = ledger.all_summaries()
    book = Rulebook(ledger, in_slices(summaries))
    complete = start.scope == "complete"
    results = [*safeguards(book), *map(book.apply, book.rules)] if complete else []
    violations = _violations(ledger, results)
    verdict, reason = verdict_of(violations) if complete else (None, verdict_of(violations)[1])
    releases = {side: _release(ledger, side) for side in SIDES if ledger.releases[side]}
    return Report(
        run_id=start.run_id,
        verdict=verdict,
        reason=reason,
        scope=start.scope,
        shard=start.shard,
        started_at=start.started_at,
        duration_s=(ledger.ended_at - start.started_at).total_seconds()
        if ledger.ended_at
        else None,
        violations=violations,
        rules=[each for each in results if each.verdict == "PASS" and not ledger.stops],
        not_checked=[*start.policy.not_checked, *book.not_checked] if complete and releases else [],
        notes=list(_notes(ledger, book)),
        waivers=start.policy.waivers,
        releases=releases,
        differences=_differences(releases),
        spending=ledger.spending,
        skipped=start.skipped,
        stale_cases=sum(case.stale for case in ledger.cases.values()),
        datasets=start.datasets,
        setup=start.setup,
        metrics=start.metrics,
        slices={name: slice_report(name, book) for name in book.slices},
        cases=[case_report(summary, ledger.has_baseline) for summary in summaries],
    )


def verdict_of(violations: list[RuleResult]) -> tuple[Verdict, str | None]:
    """The verdict and its reason, from violations that are in order of seriousness."""
    for each in violations:
        if each.verdict != "WARNING":
            return each.verdict, each.reason if each.verdict == "ERROR" else None
    return "PASS", None


def _violations(ledger: Ledger, results: list[RuleResult]) -> list[RuleResult]:
    found = [each for each in results if each.verdict != "PASS"]
    stops = {stop.reason: stop for stop in reversed(ledger.stops)}
    if stops:  # the stop explains the missing cases; only what fails regardless is news
        void = stops.keys() & _VOIDS_RESULTS
        found = [each for each in found if each.verdict == "FAIL" and not void]
        if found:
            stops.pop(FAIL_FAST, None)
    found += [
        RuleResult(
            rule="run_stopped", verdict="ERROR", reason=s.reason, message=s.message, detail=s.detail
        )
        for s in reversed(stops.values())
    ]
    # A cause, such as a judge's outage, comes before the missing cases that follow from it.
    follows = ("MISSING_CASES", "METRIC_MISSING", "NOTHING_PASSED")
    return sorted(
        found,
        key=lambda each: (
            _BY_SERIOUSNESS.index(each.verdict),
            follows.index(each.reason) if each.reason in follows else -1,
        ),
    )


def _release(ledger: Ledger, side: Side) -> ReleaseReport:
    """Fixtures can give different folders different releases; the report then names them all."""
    used = sorted(ledger.releases[side], key=lambda each: (each.name, each.fingerprint))
    first = used[0]
    echoed = {
        key: {value} for each in used for key, value in each.manifest.items()
    } | ledger.echoed[side]
    fingerprints = [each.fingerprint for each in used]
    return ReleaseReport(
        name=listed(list(dict.fromkeys(each.name for each in used)), 3),
        kind=first.kind,
        fingerprint=first.fingerprint if len(used) == 1 else digest(fingerprints),
        deterministic=first.deterministic,
        stored=first.stored,
        stored_at=first.stored_at,
        declared=first.declared,
        echoed={key: sorted(values) for key, values in sorted(echoed.items())},
        unverified=[key for key in first.declared if key not in echoed],
    )


def _differences(releases: dict[Side, ReleaseReport]) -> dict[str, tuple[str | None, str | None]]:
    if len(releases) < len(SIDES):
        return {}
    old, new = (
        releases[side].declared | {key: ", ".join(v) for key, v in releases[side].echoed.items()}
        for side in SIDES
    )
    keys = sorted((old.keys() | new.keys()) - {"content_hash"})
    return {key: (old.get(key), new.get(key)) for key in keys if old.get(key) != new.get(key)}


def _notes(ledger: Ledger, book: Rulebook) -> Iterator[str]:
    start = ledger.start
    yield from sorted(ledger.notes)
    yield from (caveat.message for caveat in start.caveats if not caveat.needs_review)
    for waiver in start.policy.expired_waivers:
        yield f"The waiver for {waiver.case} ended on {waiver.until}."
    drift = "a provider's drift looks like a regression"
    for release in ledger.releases["baseline"][:1]:
        if release.stored and release.stored_at:
            age = counted(max((start.started_at - release.stored_at).days, 0), "day")
            yield f"The baseline was recorded {age} ago; {drift}."
        elif release.stored:
            yield f"The baseline is a recording of unknown age; {drift}."
    if stale := [each.info.id for each in book.slices[ALL] if each.info.stale]:
        yield f"{counted(len(stale), 'case')} past max_case_age_days: {listed(stale)}."
