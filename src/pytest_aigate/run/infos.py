"""Describes a project's cases and datasets for the gate, without their text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from pytest_aigate.cases.case import Case
from pytest_aigate.cases.datasets import GoldenSet
from pytest_aigate.cases.golden_set import shown_path
from pytest_aigate.cases.lock import by_dataset, dataset_hash
from pytest_aigate.checks.base import Check
from pytest_aigate.config.settings import Settings
from pytest_aigate.records.case_info import CaseInfo
from pytest_aigate.records.journal_entries import DatasetInfo
from pytest_aigate.records.metrics import WIN_METRICS, Metric


def case_infos(
    golden: Sequence[Case], settings: Settings, today: date, metrics: dict[str, Metric]
) -> dict[str, CaseInfo]:
    """Describe each approved case, by its id. The metrics of its checks are added to `metrics`."""
    files = {path: shown_path(path, settings.root) for path in {case.path for case in golden}}
    shared: dict[tuple[str, ...], tuple[str, ...]] = {}
    oldest = settings.run.max_case_age_days

    def once(names: Iterable[str]) -> tuple[str, ...]:
        if (listed := tuple(names)) not in shared:
            shared[listed] = tuple(dict.fromkeys(listed))
        return shared[listed]

    def info(case: Case) -> CaseInfo:
        checks, age = case.checks, (today - (case.reviewed or today)).days
        hard = [c.key for c in checks if c.hard or c.evaluator.can_fail_hard(c.expected, case.risk)]
        return CaseInfo(
            id=case.id,
            tags=once(case.tags),
            risk=case.risk,
            task_type=case.task_type,
            checks=once([check.key for check in checks if not check.evaluator.compares]),
            assertions=sum(
                len(check.evaluator.assertions(check.expected)) or 1
                for check in checks
                if not check.evaluator.compares
            ),
            hard=once(hard),
            metrics=once(_metrics_of(checks, case.task_type, settings, metrics)),
            dataset=case.dataset.id if case.dataset else None,
            source=case.source,
            version=case.version,
            hash=case.hash,
            file=files[case.path],
            line=case.line,
            hidden=case.hidden,
            stale=bool(oldest and age > oldest),
            family=case.variant_of or "",
        )

    return {case.id: info(case) for case in golden if case.active}


def _metrics_of(
    checks: Sequence[Check], task_type: str | None, settings: Settings, metrics: dict[str, Metric]
) -> Iterator[str]:
    for check in checks:
        evaluator = check.evaluator
        own = WIN_METRICS if evaluator.compares else (evaluator.score_metric,)
        for metric in (*own, *evaluator.metrics(check.expected, task_type, settings)):
            yield metrics.setdefault(metric.name, metric).name
        if check.judged:
            yield "review_rate"


def dataset_infos(golden_set: GoldenSet, selected_cases: Sequence[Case]) -> list[DatasetInfo]:
    """The datasets that the run takes cases from. As in the lock, a hash covers a whole one."""
    whole = dict(by_dataset(case for case in golden_set.cases if case.active))
    infos = []
    for dataset, selected in by_dataset(selected_cases):
        if chosen := [case for case in selected if case.active]:
            tags = Counter(tag for case in chosen for tag in case.tags)
            remote = dataset and dataset.id in golden_set.remote
            infos.append(
                DatasetInfo(
                    id=dataset.id if dataset else None,
                    version=dataset.version if dataset else None,
                    hash=dataset_hash(whole[dataset]),
                    cases=len(chosen),
                    skipped=len(selected) - len(chosen),
                    tags=dict(sorted(tags.items())),
                    origin="remote" if remote else "local",
                    hidden=bool(dataset and dataset.hidden),
                )
            )
    return infos
