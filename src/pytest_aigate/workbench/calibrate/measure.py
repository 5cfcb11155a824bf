"""From rows of labels to the figures of a calibration.

None means that a figure is undefined, as when every label is the same.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from statistics import fmean, pvariance
from typing import Any, TypeVar

from pydantic import Field, JsonValue

from pytest_aigate.checks.judge.approvals import LEAST_ROWS, Calibration
from pytest_aigate.checks.judge.base import USUAL_MINIMUM
from pytest_aigate.checks.judge.pairwise import reconcile
from pytest_aigate.checks.judge.rubrics import PASS_MARK
from pytest_aigate.privacy.filter import Private
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.grouping import grouped
from pytest_aigate.util.models import Record
from pytest_aigate.util.text import clip, counted
from pytest_aigate.workbench.calibrate.labels import FORMS, Kind, Label, consensus, kind_of, plain
from pytest_aigate.workbench.calibrate.rows import LabelledRow, refuse

T = TypeVar("T", bound=Hashable)

_DRAWS = 2000

LEAST_KAPPA = 0.6
LEAST_PEARSON = 0.8
LEAST_HUMAN_ALPHA = 0.7
MOST_ERRORS = 0.05
LEAST_OF_EACH_CLASS = 10
_WORST = 10
_TOLERANCE = 1e-9
_POSITIONS = {"fail": 0.0, "pass": 1.0, "A": 0.0, "tie": 0.5, "B": 1.0, "undecided": 0.5}


def kappa(
    pairs: Sequence[tuple[T, T]], distance: Callable[[T, T], float] = lambda a, b: a != b
) -> float | None:
    """Cohen's kappa. With a distance other than the default, the weighted one."""
    left, right = Counter(a for a, _ in pairs), Counter(b for _, b in pairs)
    by_chance = sum(distance(a, b) * left[a] * right[b] for a in left for b in right)
    seen = sum(distance(a, b) for a, b in pairs)
    return 1 - seen * len(pairs) / by_chance if by_chance else None


def kappa_interval(pairs: Sequence[tuple[T, T]]) -> tuple[float, float] | None:
    """A 95% interval for Cohen's kappa, by the Bayesian bootstrap with Jeffreys' prior.

    The usual formula gives an interval of no width when the judge is always right, however few
    the rows. The prior adds two rows, spread over the table of labels against verdicts.
    """
    if (estimate := kappa(pairs)) is None:
        return None
    import numpy as np

    labels = sorted(set(chain.from_iterable(pairs)), key=str)  # the rows' order must not matter
    places = {label: at for at, label in enumerate(labels)}
    counts = np.full((len(places), len(places)), 2 / len(places) ** 2)
    for (one, other), count in Counter(pairs).items():
        counts[places[one], places[other]] += count
    draws = np.random.default_rng(0).dirichlet(counts.ravel(), _DRAWS).reshape(-1, *counts.shape)
    by_chance = (draws.sum(axis=1) * draws.sum(axis=2)).sum(axis=1)
    kappas = (np.trace(draws, axis1=1, axis2=2) - by_chance) / (1 - by_chance)
    low, high = np.quantile(kappas, [0.025, 0.975]).round(3).tolist()
    return min(low, estimate), max(high, estimate)


def alpha(items: Sequence[Sequence[Any]], kind: Kind) -> float | None:
    """Krippendorff's alpha: the interval one for scores, and otherwise the nominal one.

    Each item is a list of its labels, and needs two to count.
    """
    items = [labels for labels in items if len(labels) > 1]
    spread = _squared_differences if kind == "score" else _differing_pairs
    everything = [label for labels in items for label in labels]
    if len(set(everything)) < 2:
        return None
    within = sum(spread(labels) / (len(labels) - 1) for labels in items)
    return 1 - within * (len(everything) - 1) / spread(everything)


def _differing_pairs(labels: Sequence[Any]) -> float:
    return len(labels) ** 2 - sum(count**2 for count in Counter(labels).values())


def _squared_differences(labels: Sequence[float]) -> float:
    """The sum of the squared differences over all ordered pairs."""
    return 2 * len(labels) ** 2 * pvariance(labels)


def correlations(one: Sequence[float], other: Sequence[float]) -> dict[str, float | None]:
    """Kendall's is tau-b, which allows for ties."""
    names = ("pearson", "spearman", "kendall")
    if len(one) < 2 or min(pvariance(one), pvariance(other)) < 1e-12:
        return dict.fromkeys(names)
    from scipy import stats

    tests: Any = (stats.pearsonr, stats.spearmanr, stats.kendalltau)
    return {name: float(f(one, other).statistic) for name, f in zip(names, tests, strict=True)}


class Disagreement(Private):
    text_fields = frozenset({"reason"})
    label_fields = frozenset({"id"})

    id: str
    human: list[JsonValue]
    judge: JsonValue
    reason: str = ""


class Figures(Record):
    format: int = 1
    kind: Kind
    calibrated: bool = False
    n: int
    """Rows that have both a verdict and a label."""
    errors: int
    """Rows on which the judge gave no verdict."""
    accuracy: float | None
    kappa: float | None
    kappa_interval: tuple[float, float] | None
    """The 95% interval of kappa."""
    classes: dict[str, int]
    """How many rows people passed and failed, or preferred A and B in."""
    weighted_kappa: float | None
    """Kappa with quadratic weights."""
    pearson: float | None
    spearman: float | None
    kendall: float | None
    human_alpha: float | None
    false_pass_rate: float | None
    """Of the answers that people failed, the share that the judge passed."""
    false_fail_rate: float | None
    orders_agree: float | None = None
    both_orders_right: float | None = None
    shortfalls: list[str] = Field(default_factory=list)
    """Why it is not calibrated."""
    notes: list[str] = Field(default_factory=list)
    disagreements: list[Disagreement] = Field(default_factory=list)
    """The rows on which the judge and people differ most, the worst first."""
    dimensions: dict[str, Figures] = Field(default_factory=dict)
    """The same figures for each dimension of a rubric that raters scored."""
    check: str | None = None
    """The check that judged the rows, when that was done now."""
    kept: list[Calibration] = Field(default_factory=list)

    @property
    def has_outage(self) -> bool:
        return self.errors > MOST_ERRORS * (self.errors + self.n)


@dataclass(frozen=True)
class _Scale:
    kind: Kind
    pass_mark: float | None
    steps: int = 1
    """How many categories each point of a score is split into. Kappa needs categories, and a
    score from 0 to 1 would have too few.
    """

    def position(self, label: Label) -> float:
        return label if isinstance(label, float) else _POSITIONS[label]

    def category(self, label: Label) -> Label:
        if isinstance(label, str):
            return label
        return math.floor(label * self.steps + 0.5) / self.steps

    def passes(self, label: Label, row: LabelledRow) -> bool | None:
        if self.kind == "pass_fail":
            return None if label == "undecided" else label == "pass"
        mark = self.pass_mark if row.pass_mark is None else row.pass_mark
        if isinstance(label, float) and mark is not None:
            return label >= mark - _TOLERANCE
        return None


def human_kind(rows: Sequence[LabelledRow]) -> Kind:
    """Scores that are all 0 or 1 count as fail and pass."""
    labels = [(row, label) for row in rows for label in row.human]
    if not labels:
        raise ConfigError(f"{rows[0].place}: no row has a human label; fill in `human`")
    if all(label in (0.0, 1.0, "pass", "fail") for _, label in labels):
        return "pass_fail"
    kind = kind_of(labels[0][1])
    refuse(
        f"{row.place}: human: {plain(label)} is not {FORMS[kind]}, as the first label is"
        for row, label in labels
        if kind_of(label) != kind
    )
    return kind


def _usual_pass_mark(scores: Sequence[float]) -> float | None:
    highest = max(scores, default=0.0)
    return USUAL_MINIMUM if highest <= 1 else PASS_MARK if highest <= 5 else None


def _on_one_scale(
    rows: Sequence[LabelledRow], pass_mark: float | None, kind: Kind
) -> tuple[_Scale, list[LabelledRow]]:
    """Where people said pass or fail and the judge gave scores, the pass mark converts those."""
    people = [each for row in rows for each in row.human if isinstance(each, float)]
    judged = [each for row in rows for each in row.judge or () if isinstance(each, float)]
    if pass_mark is None:
        pass_mark = _usual_pass_mark(people if kind == "score" else judged)

    def converted(row: LabelledRow, label: Label | None) -> Label | None:
        if kind == "pass_fail" and isinstance(label, float):
            if pass_mark is None:
                raise ConfigError(f"{row.place}: the judge gives scores; add --pass-mark SCORE")
            return "pass" if label >= pass_mark - _TOLERANCE else "fail"
        if label not in (None, "undecided") and kind_of(label or 0.0) != kind:
            raise ConfigError(
                f"{row.place}: judge: {plain(label)} is not {FORMS[kind]}, as the human labels are"
            )
        return None if label == "undecided" and kind == "score" else label

    result = []
    for row in rows:
        verdicts = row.judge or [None]
        if len(verdicts) > (2 if kind == "preference" else 1):
            fix = "give one, or for A, B and tie one for each order"
            raise ConfigError(f"{row.place}: judge: there are {len(verdicts)} verdicts; {fix}")
        human = row.human
        if kind == "pass_fail":
            human = ["pass" if each in (1.0, "pass") else "fail" for each in human]
        judge = [converted(row, each) for each in verdicts]
        result.append(replace(row, human=human, judge=judge))
    return _Scale(kind, pass_mark, 4 if max(people, default=0.0) <= 1 else 1), result


def _verdict(row: LabelledRow) -> Label | None:
    verdicts: list[Any] = row.judge or [None]
    if len(verdicts) == 2 and any(verdicts):
        return reconcile(*verdicts)
    return verdicts[0]  # type: ignore[no-any-return]


def _share(hits: Sequence[float]) -> float | None:
    return fmean(hits) if hits else None


def measure(
    given: Sequence[LabelledRow], pass_mark: float | None = None, kind: Kind | None = None
) -> Figures:
    scale, rows = _on_one_scale(given, pass_mark, kind or human_kind(given))
    labelled = [row for row in rows if row.human]
    judged = [(row, verdict) for row in labelled if (verdict := _verdict(row)) is not None]
    settled = [
        (row, scale.category(truth), scale.category(verdict))
        for row, verdict in judged
        if (truth := consensus(row.human)) is not None
    ]
    pairs = [(truth, verdict) for _, truth, verdict in settled]
    means = [fmean(map(scale.position, row.human)) for row, _ in judged]
    right = [
        fmean(each is not None and scale.category(each) == truth for each in row.judge or ())
        for row, truth, _ in settled
    ]
    figures = Figures(
        kind=scale.kind,
        n=len(judged),
        errors=len(labelled) - len(judged),
        accuracy=_share(right),
        kappa=kappa(pairs),
        kappa_interval=kappa_interval(pairs),
        classes=_classes([row for row, _, _ in settled], scale),
        weighted_kappa=kappa(pairs, lambda a, b: (scale.position(a) - scale.position(b)) ** 2),
        human_alpha=alpha([row.human for row in labelled], scale.kind),
        dimensions=_of_dimensions(labelled),
        **correlations(means, [scale.position(verdict) for _, verdict in judged]),
        **_mistakes(judged, scale),
    )
    if any(len(row.judge or ()) == 2 for row, _ in judged):
        figures.orders_agree = _share([verdict != "undecided" for _, verdict in judged])
        figures.both_orders_right = _share([each == 1 for each in right])
    figures.shortfalls = list(_shortfalls(figures))
    figures.calibrated = not figures.shortfalls
    figures.notes = _notes(figures, len(rows) - len(labelled), len(judged) - len(settled))
    gaps = {
        row.id: abs(mean - scale.position(verdict))
        for (row, verdict), mean in zip(judged, means, strict=True)
    }
    wrong = sorted((row for row, a, b in settled if a != b), key=lambda row: -gaps[row.id])
    figures.disagreements = [_disagreement(row) for row in wrong[:_WORST]]
    return figures


def _of_dimensions(rows: Sequence[LabelledRow]) -> dict[str, Figures]:
    by_name = grouped(dimension for row in rows for dimension in row.dimensions.items())
    return {name: measure(each, kind="score") for name, each in by_name.items()}


def _classes(rows: Sequence[LabelledRow], scale: _Scale) -> dict[str, int]:
    """How many rows people put in each class. With no pass mark, scores split at their midpoint."""
    truths: list[Any] = [consensus(row.human) for row in rows]
    if scale.kind == "preference":
        return {side: truths.count(side) for side in ("A", "B")}
    if scale.kind == "score" and scale.pass_mark is None and truths:
        scale = replace(scale, pass_mark=(min(truths) + max(truths)) / 2)
    passes = Counter(map(scale.passes, truths, rows))
    return {"pass": passes[True], "fail": passes[False]}


def _mistakes(
    judged: Sequence[tuple[LabelledRow, Label]], scale: _Scale
) -> dict[str, float | None]:
    passed: dict[bool | None, list[bool | None]] = {True: [], False: [], None: []}
    for row, verdict in judged:
        truth = consensus(row.human)
        by_judge = scale.passes(verdict, row) if row.judge_passes is None else row.judge_passes
        passed[None if truth is None else scale.passes(truth, row)].append(by_judge)
    return {
        "false_pass_rate": _share([each is True for each in passed[False]]),
        "false_fail_rate": _share([each is False for each in passed[True]]),
    }


def _shortfalls(figures: Figures) -> Iterator[str]:
    bars = [("kappa", figures.kappa, LEAST_KAPPA)]
    if figures.kind == "score":
        bars.append(("pearson", figures.pearson, LEAST_PEARSON))
    for name, value, least in bars if figures.n else ():
        if value is None:
            yield f"{name} is undefined, as the people or the judge always say the same"
            break
        if value < least - _TOLERANCE:
            yield f"{name} is {value:.3f}, and needs {least}"
    if 0 < figures.n < LEAST_ROWS:
        yield f"it needs {LEAST_ROWS} rows"
    for name, n in figures.classes.items() if figures.n >= LEAST_ROWS else ():
        if n < LEAST_OF_EACH_CLASS:
            yield f"people gave {name} to {counted(n, 'row')}, and it needs {LEAST_OF_EACH_CLASS}"
    if figures.has_outage:
        rows = counted(figures.errors + figures.n, "row")
        yield f"the judge gave no verdict on {figures.errors:,} of {rows}"
    for name, dimension in figures.dimensions.items():
        yield from (f"for {name}, {why}" for why in dimension.shortfalls)


def low_agreement(human_alpha: float | None) -> list[str]:
    if human_alpha is None or human_alpha >= LEAST_HUMAN_ALPHA - _TOLERANCE:
        return []
    return [
        f"The raters themselves agree poorly: alpha is {human_alpha:.3f}, below "
        f"{LEAST_HUMAN_ALPHA}. Sharpen the rubric and label again before blaming the judge."
    ]


def _notes(figures: Figures, unlabelled: int, split: int) -> list[str]:
    notes = low_agreement(figures.human_alpha)
    low, high = figures.kappa_interval or (0, 0)
    if low < LEAST_KAPPA <= high:
        notes.append(f"Kappa could be on either side of {LEAST_KAPPA}; more rows would tell.")
    if unlabelled:
        notes.append(f"Left out: {counted(unlabelled, 'row')} with no human label.")
    if figures.errors:
        notes.append(f"Left out: {counted(figures.errors, 'row')} with no verdict.")
    if split:
        notes.append(f"Left out of accuracy and kappa: {counted(split, 'row')} with no majority.")
    return notes


def _disagreement(row: LabelledRow) -> Disagreement:
    verdicts: list[JsonValue] = [plain(each) for each in row.judge or ()]
    return Disagreement(
        id=row.id,
        human=[plain(each) for each in row.human],
        judge=verdicts if len(verdicts) > 1 else verdicts[0],
        reason=clip(row.reason, 300),
    )
