"""Chooses the cases of a complete run: by dataset, tag and source."""

from pytest_aigate.cases.case import Case
from pytest_aigate.cases.datasets import GoldenSet
from pytest_aigate.config.settings import RunSettings, Settings
from pytest_aigate.records.coverage import Coverage
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import suggestion


def select(cases: list[Case], settings: Settings) -> list[Case]:
    run = settings.run
    datasets = _datasets(cases, run.datasets, list(settings.tables.datasets))
    known_tags = {tag for case in cases for tag in case.tags}
    for tag in run.tags:
        if tag not in known_tags:
            place = settings.source.place(("run", "tags"))
            fix = suggestion(tag, known_tags)
            raise ConfigError(f"{place}: no case has the tag '{tag}'; {fix}")
    return [
        case
        for case in cases
        if (not datasets or (case.dataset and case.dataset.id in datasets))
        and (not run.tags or any(tag in run.tags for tag in case.tags))
        and (not run.sources or case.source in run.sources)
    ]


def coverage_of(selected: list[Case], golden: GoldenSet, run: RunSettings) -> Coverage:
    """`selected` holds approved cases only."""
    approved = sum(case.active for case in golden.cases)
    has_uncounted_cases = bool(golden.left_out - golden.homes.keys())
    is_partial = len(selected) < approved or has_uncounted_cases
    return Coverage(
        cases=len(selected),
        golden_cases=approved,
        has_uncounted_cases=has_uncounted_cases,
        selection=_in_words(run, selected) if is_partial else "",
    )


def _in_words(run: RunSettings, selected: list[Case]) -> str:
    """Describe the selection. The order of its names, and any versions, make no difference."""
    datasets = {case.dataset.id for case in selected if case.dataset} if run.datasets else ()
    criteria = {"dataset": datasets, "tag": run.tags, "source": run.sources}
    return " and ".join(
        f"{kind} {' or '.join(sorted(set(names)))}" for kind, names in criteria.items() if names
    )


def _datasets(cases: list[Case], wanted: list[str], declared: list[str]) -> set[str]:
    versions = {case.dataset.id: case.dataset.version for case in cases if case.dataset}
    chosen = set()
    for each in wanted:
        name, at, version = (each, "", "") if each in versions else each.partition("@")
        if name not in versions:
            known = [*versions, *declared]
            fix = suggestion(name, known) if known else "add `dataset: {id: NAME}` to a case file"
            raise ConfigError(f"no case file has the dataset '{name}'; {fix}")
        if at and versions[name] != version:
            raise ConfigError(
                f"dataset '{name}' is at version {versions[name] or 'none'}, not {version}; "
                "ask for that version, or check out the one you want"
            )
        chosen.add(name)
    return chosen
