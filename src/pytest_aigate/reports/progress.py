"""What a run will take, before it starts, and how far it has got, while it goes."""

from collections.abc import Mapping

from pytest_aigate.gate.formatting import money
from pytest_aigate.records.estimate import LIKELY_TROUBLED, Estimate
from pytest_aigate.records.spending import Spending
from pytest_aigate.reports import terminal
from pytest_aigate.reports.document import Table
from pytest_aigate.reports.phrases import cost_of, duration
from pytest_aigate.util.text import counted

_CASES_FOR_A_PACE = 3


def estimate_lines(estimate: Estimate, cost_of_a_call: Mapping[str, float | None]) -> list[str]:
    totals = [sum(column) for column in zip(*estimate.calls.values(), strict=True)] or [0, 0, 0]
    rows = []
    for role, calls in (*estimate.calls.items(), ("all", totals)):
        rows.append([f"{role} calls", *(f"{each:,.0f}" for each in calls)])
    unknown = []
    for role, calls in estimate.calls.items():
        if (cost := cost_of_a_call.get(role)) is not None:
            rows.append([f"{role} cost", *(money(cost * each) for each in calls)])
        elif calls[-1]:
            unknown.append(role)
    lines = [line.text for line in terminal.blocks([Table(["", "least", "likely", "most"], rows)])]
    if unknown:
        lines.append(
            f"Cost unknown for: {', '.join(unknown)}. Set cost_per_call, or run once first."
        )
    if estimate.steady_cases:
        lines.append(
            f"{counted(estimate.steady_cases, 'case')} always passed before, which saves calls."
        )
    return [
        *lines,
        f"Likely assumes that {LIKELY_TROUBLED:.0%} of cases need confirming.",
        "Retries and the judge's cache are not counted. Nothing was called.",
    ]


class Pace:
    """Timed from the first case that finishes, which also waited for start-up and cold calls."""

    def __init__(self, resumed: int) -> None:
        self._done_at_start = resumed
        self._start_s: float | None = None

    def seconds_per_case(self, done: int, elapsed_s: float) -> float | None:
        """None until enough cases have finished. Call it whenever one may have."""
        if self._start_s is None and done > self._done_at_start:
            self._done_at_start, self._start_s = done, elapsed_s
        if self._start_s is None or done - self._done_at_start < _CASES_FOR_A_PACE:
            return None
        return (elapsed_s - self._start_s) / (done - self._done_at_start)


def progress_line(done: int, total: int, spent: Spending, elapsed_s: float, pace: Pace) -> str:
    parts = [f"{done:,}/{total:,} cases", counted(sum(spent.calls.values()), "call")]
    if cost := cost_of(spent):
        parts.append(f"cost {cost}")
    if (seconds := pace.seconds_per_case(done, elapsed_s)) and done < total:
        parts.append(f"about {duration(seconds * (total - done))} left")
    else:
        parts.append(f"{duration(elapsed_s)} so far")
    return f"aigate: {', '.join(parts)}"
