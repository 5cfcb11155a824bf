"""The one way to a PASS: each failure or error of the candidate needs an excuse from this list.

The rules look for proof that the candidate is worse. This asks the opposite question of every case
that it failed, so a failure that no rule thought of blocks the release.

known     The baseline fails that assertion too, and was not down at the time.
chance    Further pairs did not confirm it, or none could be had.
outage    The candidate was down, and the pair was run again.
margin    The user allows it, with a margin, a limit, a warning or a rule that is turned off.
decision  A waiver, an acceptance or a review covers it.
"""

from collections.abc import Iterator, Sequence

from pytest_aigate.gate.case_evidence import CaseEvidence
from pytest_aigate.gate.measurements import CaseMeasurements
from pytest_aigate.gate.pair_counts import PairCounts
from pytest_aigate.gate.rules import Rulebook
from pytest_aigate.gate.safeguards import over_cases
from pytest_aigate.records.case_info import ALL
from pytest_aigate.records.confirmation import MOST_PAIRS
from pytest_aigate.records.report import Excuse, RuleResult
from pytest_aigate.records.tracks import WHOLE_CASE

_Found = Iterator[Excuse | None]
"""An excuse for each of a case's failures, and None for a failure that has none."""


class Excuses:
    def __init__(self, book: Rulebook, results: Sequence[RuleResult]) -> None:
        """`results` are those of the rules, after review."""
        self._book, self._ledger = book, book.ledger
        accepted = (r for r in results if (r.subject or r.acceptance) and not r.blocks)
        self._reviewed = {case for result in accepted for case in result.cases}
        releases = [release for side in book.ledger.releases.values() for release in side]
        is_stored = any(release.stored for release in releases)
        self._can_follow_up = book.ledger.start.setup.confirm and not is_stored
        outages = (record for record in book.ledger.failed_calls if record.pattern != "scattered")
        self._in_outage = {case for record in outages for case in record.cases}

        blamed = {case for result in results if result.blocks for case in result.cases}
        troubled = (case for case in book.slices[ALL] if case.has_trouble)
        found = {
            case.info.id: tuple(dict.fromkeys(self._of_case(case))) or ("chance",)
            for case in troubled
            if case.info.id not in blamed
        }
        self._lacking = [case for case in book.slices[ALL] if None in found.get(case.info.id, ())]
        self.by_case = {
            name: tuple(filter(None, excuses))
            for name, excuses in found.items()
            if None not in excuses
        }

    def violations(self) -> Iterator[RuleResult]:
        message = (
            "failed on the candidate, and the run shows neither that this was chance nor that a "
            "working baseline fails too; run the gate again, or set min_pass_rate if it is normal "
            "that the baseline passes so little, and accept the change that sets it"
        )
        return over_cases("unexcused", "NEEDS_REVIEW", self._lacking, message)

    def _of_case(self, case: CaseEvidence) -> _Found:
        """It finds nothing if the only failure was in a pair that was run again, and passed."""
        waived = self._ledger.start.policy.waived_checks(case.info)
        is_covered = case.ruled is None or case.info.id in self._reviewed
        is_accepted = case.acceptance and case.acceptance.covers != []
        if is_covered or is_accepted or case.decisions or waived.intersection(case.failed_checks):
            yield "decision"
        if case.hard:
            yield None
        if is_covered or case.ruled is None:
            return
        if case.info.id in self._in_outage:
            yield "outage"
        if case.ruled.baseline is None or case.missing:
            yield from self._without_pairs(case.ruled)
            return
        if counts := case.ruled.pair_counts:
            rule = "max_pass_rate_regression"
            yield from self._of_tracks(counts, rule, self._was_down(case), case.intended)
        if counts := case.ruled.errors:
            yield from self._of_tracks(counts, "max_error_rate_regression", was_down=False)

    def _without_pairs(self, view: CaseMeasurements) -> _Found:
        if view.info.checks and (view.missing or view.candidate.passed < view.candidate.runs):
            has_baseline = self._ledger.has_baseline
            yield self._margin("max_pass_rate_regression" if has_baseline else "min_pass_rate")

    def _of_tracks(
        self, counts: PairCounts, rule: str, was_down: bool, intended: Sequence[str] = ()
    ) -> _Found:
        """The baseline was never meant to meet what is `intended`, so its failure is no excuse."""
        if counts.has_broken:
            yield self._margin(rule)
            return
        for name, history in counts.tracks.assertions or [(WHOLE_CASE, counts.tracks.whole)]:
            has_passed = "P" in history or "W" in history
            if was_down and not has_passed:
                yield None
            elif "L" in history:
                is_open = self._can_follow_up and not has_passed and len(history) < MOST_PAIRS
                yield self._margin(rule) if is_open else "chance"
            elif "F" in history:
                yield "chance" if name in intended else "known"

    def _was_down(self, case: CaseEvidence) -> bool:
        """Whether the baseline passed no control while this case ran.

        Setting `min_pass_rate` says that a baseline which passes little is normal. Only a control
        that it otherwise passes counts then. A change cannot say so for itself.
        """
        start = self._ledger.start
        policies = filter(None, (start.policy, start.base.policy if start.base else None))
        if not all("min_pass_rate" in policy.set_keys for policy in policies):
            return bool(case.failed_controls)
        controls = (self._ledger.summaries.get(name) for name in case.failed_controls)
        baselines = (control.reported.baseline for control in controls if control)
        return any(side and side.passed == side.runs > 0 for side in baselines)

    def _margin(self, key: str) -> Excuse | None:
        """Only the user can set a rule so that a confirmed failure is within it."""
        strictest = 1 if key.startswith("min_") else 0
        allows_nothing = any(
            (rule.key, rule.slice, rule.threshold) == (key, ALL, strictest)
            and rule.severity != "warning"
            for rule in self._book.rules
        )
        return None if allows_nothing else "margin"
