"""The file that remembers how each case did in earlier runs.

It only chooses where a run looks, and never decides a verdict. So a file that cannot be read or
written is passed over in silence: the run is then an ordinary first run.
"""

from contextlib import suppress
from pathlib import Path

from pydantic import Field, ValidationError

from pytest_aigate.gate.case_evidence import CaseEvidence
from pytest_aigate.gate.ledger import Ledger
from pytest_aigate.gate.safeguards import COLLAPSE
from pytest_aigate.records.memory import FAILED, OUTCOMES_REMEMBERED, PASSED, Remembered, is_steady
from pytest_aigate.records.report import Report
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import STATE_FOLDER, claiming_folder, read_bytes, write_whole
from pytest_aigate.util.models import Record
from pytest_aigate.util.text import digest

MEMORY_FORMAT = 1
_CASES_KEPT = 20_000
"""The least recently run go first. A larger golden set is kept twice over."""
_RUNS_KEPT = 20
_ATTEMPTS_TO_LOCK = 10


class Memory(Record):
    format: int
    runs: list[str] = Field(default_factory=list)
    """Hashes of the latest runs' ids, so that merging the same shards twice counts once."""
    cases: dict[str, str] = Field(default_factory=dict)
    """The outcomes of each case, by a hash of the case, its evaluators and the baseline's name."""
    failures: dict[str, list[str]] = Field(default_factory=dict)
    """By the same hash: the assertions that both releases failed throughout the case's last run."""


def memory_path(root: Path) -> Path:
    return root / STATE_FOLDER / "memory.json"


def read_memory(root: Path) -> Memory:
    with suppress(ConfigError, ValidationError):
        memory = Memory.model_validate_json(read_bytes(memory_path(root)))
        if memory.format == MEMORY_FORMAT:
            return memory
    return Memory(format=MEMORY_FORMAT)


def recall(root: Path) -> Remembered:
    memory = read_memory(root)
    steady = frozenset(key for key, outcomes in memory.cases.items() if is_steady(outcomes))
    return Remembered(steady, memory.failures)


def remember(root: Path, ledger: Ledger, report: Report) -> None:
    """Add a finished run. A stopped one is added when it is resumed, and a shard when merged.

    A collapse is not added until it is accepted, or the next run would take it for the usual state.
    """
    has_collapsed = any(result.rule == COLLAPSE and result.blocks for result in report.violations)
    is_unusual = report.verdict == "ERROR" or has_collapsed or ledger.revision_is_broken
    if ledger.stops or ledger.start.scope == "shard" or is_unusual:
        return
    cases = [case for case in ledger.summaries.values() if case.memory_key]
    seen = {
        case.memory_key: outcomes
        for case in cases
        if (outcomes := outcomes_of(case, may_ship=report.verdict == "PASS"))
    }
    if not seen:
        return
    run, path = digest([ledger.start.run_id, ledger.start.started_at]), memory_path(root)
    # The lock keeps two runs that end together from losing each other's outcomes.
    with suppress(OSError), claiming_folder(path.parent, _ATTEMPTS_TO_LOCK) as is_ours:
        memory = read_memory(root)
        if not is_ours or run in memory.runs:
            return
        for key, outcomes in seen.items():
            memory.cases[key] = (memory.cases.pop(key, "") + outcomes)[-OUTCOMES_REMEMBERED:]
        memory.cases = dict(list(memory.cases.items())[-max(_CASES_KEPT, 2 * len(ledger.cases)) :])
        failures = memory.failures | {case.memory_key: _shared_failures(case) for case in cases}
        memory.failures = {key: failures[key] for key in memory.cases if failures.get(key)}
        memory.runs = [*memory.runs, run][-_RUNS_KEPT:]
        write_whole(path, memory.model_dump_json())


def outcomes_of(case: CaseEvidence, *, may_ship: bool) -> str:
    """The baseline's, and the candidate's if it `may_ship` and so become the baseline.

    Failures come last, so that the many passes of a follow-up cannot push them out.
    """
    view = case.reported
    if case.missing or view.pair_counts is None or view.baseline is None:
        return ""
    sides = (view.baseline, view.candidate) if may_ship else (view.baseline,)
    passed = sum(side.passed for side in sides)
    failed = sum(side.runs for side in sides) - passed
    return PASSED * passed + FAILED * failed


def _shared_failures(case: CaseEvidence) -> list[str]:
    counts = case.ruled.pair_counts if case.ruled and not case.failed_controls else None
    return counts.tracks.failed_by_both if counts else []
