"""How often each check's evaluator reached no result."""

from collections import Counter

from pytest_aigate.records.results import CaseResult


class CheckErrors:
    """Counts every attempt: an error that running the pair again mended is still one."""

    def __init__(self) -> None:
        self._results: Counter[str] = Counter()
        self._errors: Counter[str] = Counter()

    def add(self, result: CaseResult) -> None:
        for pair in result.pairs:
            old, new = pair.baseline, pair.candidate
            for checks in (old.checks if old else (), new.checks if new else (), pair.comparisons):
                for check in checks:
                    self._results[check.check] += 1
                    if check.outcome == "error":
                        self._errors[check.check] += 1

    def rates(self) -> dict[str, float]:
        return {key: self._errors[key] / count for key, count in sorted(self._results.items())}
