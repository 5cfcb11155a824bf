"""Finds the run to resume, and says whether it can be resumed."""

import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pytest_aigate.calls.settings import CallSettings
from pytest_aigate.config.load import overlay
from pytest_aigate.gate.ledger import Ledger
from pytest_aigate.records.journal_entries import RunStart
from pytest_aigate.records.results import CaseResult
from pytest_aigate.records.sides import SIDES
from pytest_aigate.store.compatibility import differences
from pytest_aigate.store.journal import EmptyJournal, open_journal, read_journal
from pytest_aigate.store.runs import ending, heading
from pytest_aigate.util.errors import ConfigError

OVER = "it is over"
_KEYS_THAT_MAY_CHANGE = {*CallSettings.model_fields, "outage_wait_s"} - {"cost_per_call"}


def why_not_resumable(journal: Path, now: RunStart | None = None) -> str | None:
    """Completes "the run cannot be resumed, since". None if nothing is known to be in the way.

    `now` is the first record that the same run would get today. Without it, only the journal is
    looked at. Of the releases, only their tables in gate.toml are compared: the rest shows only
    when a run opens them.
    """
    try:
        if is_over(journal):
            return OVER
        earlier = EarlierRun(journal)
    except EmptyJournal:
        return None  # it starts afresh
    except ConfigError:
        return "its journal is damaged"
    if earlier.flaw or now is None:
        return earlier.flaw
    start = earlier.ledger.start
    changes = list(changes_between(start, now))
    names = [release.name for used in earlier.ledger.releases.values() for release in used]
    edited = [name for name in names if _release_table(start, name) != _release_table(now, name)]
    changes += [f"the release {name}" for name in edited]
    return f"this has changed: {'; '.join(changes)}" if changes else None


class EarlierRun:
    """A run that stopped early, read from its journal."""

    def __init__(
        self, journal: Path, on_finished: Callable[[CaseResult], object] = lambda result: None
    ) -> None:
        """`on_finished` is shown each whole result, since the ledger keeps none of their text."""
        start, entries = read_journal(journal)
        self.ledger = Ledger(start)
        flaws = []
        for entry in entries:
            self.ledger.add(entry)
            if isinstance(entry, CaseResult) and not entry.missing:
                flaws += _unsound_crashes(entry)
                on_finished(entry)
        flaws += filter(None, (stop.reason.why_not_resumable for stop in self.ledger.stops))
        self.flaw = flaws[0] if flaws else None
        """Why its results cannot be built on, whatever is done now."""


def _unsound_crashes(result: CaseResult) -> list[str]:
    trials = (trial for side in SIDES for trial in result.trials(side))
    if result.calls_are_journalled or all(trial.error is None for trial in trials):
        return []
    return [
        f"case '{result.id}' crashed under version 0.1, which did not tell an outage from a bug"
    ]


def find_resumable(journals: Iterable[Path], now: RunStart, *, is_named: bool) -> Path | None:
    """The first journal of the same shard and profile, unless its run is over.

    `is_named` says that the user asked for this very run, which is then not passed over.
    """
    for path in journals:
        found = heading(path)
        if not is_named and not (found and (found.scope, found.shard) == (now.scope, now.shard)):
            continue
        with suppress(EmptyJournal):
            earlier, _ = open_journal(path)
            if not is_named and earlier.setup.profile != now.setup.profile:
                continue
            if not is_over(path):
                return path
            if is_named:
                raise ConfigError(
                    f"run {path.stem} is over, so there is nothing to resume; `aigate regate "
                    f"{path.stem}` reports it again, and another id starts a new run"
                )
            return None
    return None


def is_over(path: Path) -> bool:
    """Whether the run has its verdict. Resuming it would give that verdict to untested code."""
    end = ending(path)
    if end is None:
        return False
    if end.verdict == "PASS":
        return True
    ledger = Ledger(*read_journal(path))
    return not ledger.stops and all(map(ledger.finished, ledger.cases))


def changes_between(earlier: RunStart, now: RunStart) -> Iterator[str]:
    """What has changed that keeps the earlier run from being resumed."""
    if (earlier.scope, earlier.shard) != (now.scope, now.shard):
        yield "the part of the cases that is run"
        return
    yield from differences(earlier, now)
    if earlier.setup.currency != now.setup.currency:
        yield "the currency"
    if earlier.untracked and now.untracked and earlier.untracked != now.untracked:
        yield "code or prompts that git does not track"


def _release_table(start: RunStart, name: str) -> dict[str, object]:
    """The release as gate.toml wrote it. Its fingerprint is known only to a run that opens it."""
    try:
        written = tomllib.loads(start.setup.config)
        tables = overlay(written, written.get("profiles", {}).get(start.setup.profile, {}))
    except ValueError:  # masking a secret may have spoiled it
        return {}
    table = tables.get("releases", {}).get(name, {})
    return {key: value for key, value in table.items() if key not in _KEYS_THAT_MAY_CHANGE}
