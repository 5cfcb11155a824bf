"""What `aigate history` prints: each view as data, and as the sections of a document."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from pytest_aigate.gate.formatting import figure, percent
from pytest_aigate.records.metrics import CORE_METRICS, Metric
from pytest_aigate.records.report import Counts
from pytest_aigate.reports.document import Block, Note, Section, Table
from pytest_aigate.reports.phrases import cost_of, part_of_the_cases
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import clip, counted, suggestion
from pytest_aigate.workbench.history.queries import CasePoint, FlakyCase, History, SlicePoint
from pytest_aigate.workbench.history.summary import RunSummary

View = tuple[Mapping[str, object], list[Section]]


def _metric(history: History, name: str) -> Metric:
    known = history.metrics()
    if known and name not in known:
        raise ConfigError(f"--metric: these runs have no '{name}'; {suggestion(name, known)}")
    return CORE_METRICS.get(name, Metric(name))


def _nothing(history: History) -> str:
    if history.profile or history.candidate:
        return "no run matches --profile and --candidate"
    return "there are no runs yet; make one with pytest --aigate-candidate=REL"


def overview(history: History, metric_name: str | None, going: Collection[str]) -> View:
    metric = _metric(history, metric_name) if metric_name else CORE_METRICS["pass_rate"]
    runs, trends, flaky = history.runs(), history.slice_trends(metric.name), history.flakiest(5)
    data = {"runs": runs, "metric": metric.name, "slices": trends, "flaky": flaky}
    if not runs:
        return data, [Section("Runs", [Note(f"History: {_nothing(history)}")])]
    return data, [
        Section("Runs", [run_list(runs, going)]),
        Section("Slices", slice_overview(trends, metric) if trends else []),
        Section("Flaky cases", [flaky_cases(flaky)]),
    ]


def of_slice(history: History, name: str, metric_name: str) -> View:
    metric = _metric(history, metric_name)
    for points in history.slice_trends(metric.name, name).values():
        title = Note(f"{metric.name} of {name}, oldest first")
        data = {"slice": name, "metric": metric.name, "trend": points}
        return data, [Section(name, [title, slice_trend(points, metric), which_runs(points)])]
    others = history.slice_trends(metric.name)
    fix = suggestion(name, others) if others else "a trend needs a complete run with a verdict"
    raise ConfigError(f"--slice: these runs have no {metric.name} for '{name}'; {fix}")


def of_case(history: History, case_id: str) -> View:
    if points := history.case_trend(case_id):
        title = Note(f"How often each release passed {case_id}, oldest first")
        return {"case": case_id, "trend": points}, [Section(case_id, [title, case_trend(points)])]
    others = history.case_ids()
    fix = suggestion(case_id, others) if others else "`aigate history` lists the runs"
    raise ConfigError(f"--case: no run has the case '{case_id}'; {fix}")


def of_flaky_cases(history: History) -> View:
    cases = history.flakiest(100)
    return {"flaky": cases}, [Section("Flaky cases", [flaky_cases(cases)])]


_BARS = "▁▂▃▄▅▆▇█"
_MOST_BARS = 40
_MOST_SLICES = 15
_LONGEST_NAME = 40


def _table(
    header: list[str], rows: list[list[str]], figures: Collection[str], verdicts: Sequence[str] = ()
) -> Table:
    """Only the rows that did not pass are coloured."""
    marked = [None if verdict == "PASS" else verdict for verdict in verdicts]
    return Table(header, rows, text_columns=set(header) - set(figures), verdicts=marked)


def _when(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def _short(name: str | None) -> str:
    name = name or ""
    return name if len(name) <= _LONGEST_NAME else f"…{name[1 - _LONGEST_NAME :]}"


def _outcome(run: RunSummary, going: Collection[str]) -> str:
    if not run.finished:
        return "running" if run.run_id in going else run.verdict or "unfinished"
    return run.verdict or run.scope


def _remark(run: RunSummary) -> str:
    coverage = run.coverage
    part = f"only {part_of_the_cases(coverage)}" if coverage and coverage.is_partial else None
    return ", ".join(filter(None, (run.reason, part if run.verdict and run.cases else None)))


def run_list(runs: Sequence[RunSummary], going: Collection[str]) -> Table:
    rows = []
    for run in runs:
        rates = (run.baseline_pass_rate, run.candidate_pass_rate)
        done = sum(each.done for each in run.datasets)
        rows.append(
            [
                run.run_id,
                _when(run.started_at),
                _outcome(run, going),
                " → ".join(_short(name) for name in (run.baseline, run.candidate) if name),
                run.profile or "",
                f"{run.cases:,}" if done == run.cases else f"{done:,}/{run.cases:,}",
                " → ".join(percent(rate) for rate in rates if rate is not None),
                cost_of(run.spending) or "",
                _remark(run),
            ]
        )
    header = ["run", "started", "verdict", "releases", "profile", "cases", "pass rate", "cost"]
    return _table([*header, "note"], rows, header[-3:], [row[2] for row in rows])


def _bars(values: Sequence[float]) -> str:
    low, high = min(values), max(values)
    top = len(_BARS) - 1
    if high - low < 1e-9:
        return _BARS[top // 2] * len(values)
    return "".join(_BARS[round((value - low) / (high - low) * top)] for value in values)


def which_runs(points: Sequence[SlicePoint]) -> Note:
    """For a trend whose runs covered only a part of the cases."""
    selection = points[-1].selection
    return Note(selection and f"These runs cover only the cases of {selection}.")


def slice_overview(trends: Mapping[str, Sequence[SlicePoint]], metric: Metric) -> list[Block]:
    rows = []
    for name, points in list(trends.items())[:_MOST_SLICES]:
        values = [point.candidate for point in points[-_MOST_BARS:]]
        figures = (figure(metric, each) for each in (values[-1], min(values), max(values)))
        rows.append([clip(name, 2 * _LONGEST_NAME), *figures, _bars(values)])
    header = ["slice", "latest", "lowest", "highest", f"{metric.name}, oldest first"]
    more = len(trends) - len(rows)
    rest = Note(f"and {counted(more, 'more slice')}; see --slice" if more else None)
    return [_table(header, rows, header[1:4]), rest, which_runs(next(iter(trends.values())))]


def _in_run(point: SlicePoint | CasePoint) -> list[str]:
    return [point.run_id, _when(point.started_at), _short(point.release), point.profile or ""]


_IN_RUN = ["run", "started", "release", "profile"]


def slice_trend(points: Sequence[SlicePoint], metric: Metric) -> Table:
    rows = [
        [
            *_in_run(point),
            f"{point.cases:,}" + (f" ({point.missing:,} missing)" if point.missing else ""),
            "" if point.baseline is None else figure(metric, point.baseline),
            figure(metric, point.candidate),
            point.verdict or "",
        ]
        for point in points
    ]
    figures = ["cases", "baseline", "candidate"]
    return _table([*_IN_RUN, *figures, "verdict"], rows, figures, [row[-1] for row in rows])


def _passed(counts: Counts | None) -> str:
    return f"{counts.passed}/{counts.runs}" if counts and counts.runs else ""


def case_trend(points: Sequence[CasePoint]) -> Table:
    rows, verdicts = [], []
    for before, point in zip([points[0], *points], points, strict=False):
        notes = {"flaked": point.flaked, "case edited": point.hash != before.hash}
        rows.append(
            [
                *_in_run(point),
                _passed(point.baseline),
                _passed(point.candidate),
                point.change or "",
                ", ".join(point.failed_checks),
                point.component or "",
                ", ".join(note for note, holds in notes.items() if holds),
            ]
        )
        failed = point.candidate.passed < point.candidate.runs
        verdicts.append("FAIL" if failed else "PASS" if point.candidate.runs else "missing")
    figures = ["baseline", "candidate"]
    header = [*_IN_RUN, *figures, "change", "failed", "component", "note"]
    return _table(header, rows, figures, verdicts)


def flaky_cases(cases: Sequence[FlakyCase]) -> Block:
    if not cases:
        return Note("No case flaked in these runs.")
    rows = [[case.id, f"{case.flaked:,} of {counted(case.runs, 'run')}"] for case in cases]
    return Table(["flakiest cases", "flaked in"], rows)
