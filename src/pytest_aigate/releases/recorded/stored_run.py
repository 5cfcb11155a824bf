"""A release that is the candidate of a stored run."""

from functools import cached_property
from pathlib import Path

from pytest_aigate.cases.case import Case
from pytest_aigate.records.journal_entries import ReleaseInfo, Stop
from pytest_aigate.records.outages import FailedCalls
from pytest_aigate.records.results import CaseResult, Trial
from pytest_aigate.releases.base import Answer
from pytest_aigate.releases.recorded.index import (
    StoredInFile,
    StoredSettings,
    input_hash,
    kept_checks,
)
from pytest_aigate.store.journal import open_journal, parse_entry
from pytest_aigate.store.runs import find_run, is_going
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.models import Text
from pytest_aigate.util.text import digest


class StoredRunSettings(StoredSettings):
    id: Text
    """A stored run's id, the path of its journal, or `latest`: the last that ended in PASS."""


class StoredRunRelease(StoredInFile[StoredRunSettings]):
    kind = "run"
    settings_model = StoredRunSettings
    short_form = "run:ID"
    short_form_key = "id"

    def path(self) -> Path:
        return self._journal

    @cached_property
    def _journal(self) -> Path:
        name = self.settings.id
        found = find_run(self.root, f"run:{name}")
        if is_going(found):
            raise ConfigError(
                f"run:{name} is {found.stem}, which is still going; name a finished run, "
                "or use run:latest"
            )
        return found.resolve()

    def manifest(self) -> dict[str, str]:
        return self._manifest

    def _index(self, cases: dict[str, Case]) -> None:
        start, lines = open_journal(self.path())
        used: list[ReleaseInfo] = []
        self._hit_by_an_outage: set[str] = set()
        for line in lines:
            if (name := line.case_id) is not None and (name not in cases or name in self._places):
                continue  # as in the run's own report, a case's first finished result stands
            match line.entry():
                case CaseResult(missing=None) as result if case := cases.get(result.id):
                    if result.input_hash == input_hash(case):
                        for position, trial in enumerate(_usable(result)):
                            self._found(case, line.offset, position, failed=trial.error is not None)
                case ReleaseInfo(side="candidate") as info:
                    used.append(info)
                case FailedCalls(side="candidate") as failed if failed.pattern != "scattered":
                    self._hit_by_an_outage.update(failed.cases)
                case Stop(reason=reason) if reason.may_hold_foreign_replies:
                    raise ConfigError(
                        f"run {start.run_id} ended in {reason}, so its replies may be another "
                        "release's; name another run"
                    )
        if not used:
            raise ConfigError(f"run {start.run_id} holds no replies; name another run")
        if all(each.deterministic for each in used):
            self._inherit_determinism()
        # The replies are older than the run if its candidate was itself stored.
        ages = [each.stored_at if each.stored else start.started_at for each in used]
        self._stored_at = min(filter(None, ages), default=None)
        own = {"stored_run": start.run_id, "content_hash": digest(start.started_at)}
        self._manifest = used[0].declared | used[0].manifest | own

    def _answer_on(self, line: bytes, case: Case, position: int) -> Answer:
        result = parse_entry(line)
        if not isinstance(result, CaseResult) or result.id != case.id:
            raise LookupError(case.id)
        trial = _usable(result)[position]
        checks = kept_checks(case, trial.checks, result.expect_hash) if trial.masked else None
        timeout_ms = None if trial.error is None else trial.latency_ms
        is_excused = trial.error is None and case.id in self._hit_by_an_outage
        erred = trial.first_attempt_failed and not is_excused
        return Answer(
            trial.replies,
            error=trial.error,
            first_attempt_failed=erred,
            timeout_ms=timeout_ms,
            stored_checks=checks,
        )


def _usable(result: CaseResult) -> list[Trial]:
    """The candidate's first trials. Later ones are made only for cases in doubt, so are biased."""
    if result.reused and result.reused.replayed:  # a kept reply is never set against a live one
        return []
    return [trial for trial in result.trials("candidate", "screening") if not trial.reused]
