"""The lock file, which freezes the golden set."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from pydantic import ValidationError

from pytest_aigate.cases.case import Case, Dataset
from pytest_aigate.config.locate import golden_folder
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import read_text
from pytest_aigate.util.grouping import grouped
from pytest_aigate.util.models import Record
from pytest_aigate.util.text import digest, listed, quoted


class LockedCase(Record):
    version: str
    hash: str
    dataset: str | None = None


class LockedDataset(Record):
    version: str | None
    hash: str


class Lock(Record):
    format: Literal[1] = 1
    datasets: dict[str, LockedDataset]
    cases: dict[str, LockedCase]

    @classmethod
    def of(cls, cases: Sequence[Case]) -> Lock:
        """Only approved cases are locked, since drafts do not affect the gate."""
        approved = sorted((case for case in cases if case.active), key=lambda case: case.id)
        lock = cls(datasets={}, cases={})
        for dataset, own in by_dataset(approved):
            if dataset:
                content = dataset_hash(own)
                lock.datasets[dataset.id] = LockedDataset(version=dataset.version, hash=content)
        for case in approved:
            name = case.dataset.id if case.dataset else None
            lock.cases[case.id] = LockedCase(version=case.version, hash=case.hash, dataset=name)
        return lock

    def without(self, datasets: Collection[str]) -> Lock:
        return Lock(
            datasets={name: each for name, each in self.datasets.items() if name not in datasets},
            cases={name: each for name, each in self.cases.items() if each.dataset not in datasets},
        )

    def as_text(self) -> str:
        """JSON with a line for each case, so that a change reads well in a diff."""

        def entries(records: Mapping[str, Record]) -> str:
            lines = (
                f"\n    {quoted(name)}: {quoted(each.model_dump(exclude_defaults=True))}"
                for name, each in sorted(records.items())
            )
            return "{" + ",".join(lines) + "\n  }"

        parts = (
            f'"format": {self.format}',
            f'"datasets": {entries(self.datasets)}',
            f'"cases": {entries(self.cases)}',
        )
        return "{\n  " + ",\n  ".join(parts) + "\n}\n"


def by_dataset(cases: Iterable[Case]) -> list[tuple[Dataset | None, list[Case]]]:
    groups = grouped((case.dataset.id if case.dataset else None, case) for case in cases)
    return [(own[0].dataset, own) for own in groups.values()]


def dataset_hash(cases: Iterable[Case]) -> str:
    return digest({case.id: case.hash for case in cases})


def lock_path(config: Path, profile: str | None = None) -> Path:
    """A profile with a golden folder of its own has a lock of its own."""
    if profile and golden_folder(config, profile) != golden_folder(config):
        return config.with_suffix(f".{quote(profile, safe='')}.lock")
    return config.with_suffix(".lock")


def read_lock(path: Path) -> Lock | None:
    try:
        return Lock.model_validate_json(read_text(path)) if path.exists() else None
    except (ConfigError, ValidationError) as error:
        why = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        fix = "restore it from version control, or delete it and run `aigate lock`"
        raise ConfigError(f"{path.name} cannot be read ({why}); {fix}") from None


@dataclass(frozen=True)
class Drift:
    """How the golden set differs from its lock."""

    changed: list[str]
    added: list[str]
    deleted: list[str]
    datasets: list[str]
    """The datasets whose version differs."""

    @classmethod
    def between(cls, locked: Lock, now: Lock) -> Drift:
        both = [name for name in now.datasets if name in locked.datasets]
        return cls(
            [name for name, case in now.cases.items() if locked.cases.get(name, case) != case],
            [name for name in now.cases if name not in locked.cases],
            [name for name in locked.cases if name not in now.cases],
            [name for name in both if now.datasets[name].version != locked.datasets[name].version],
        )

    def describe(self) -> str:
        """Empty when nothing differs."""
        parts = {
            "changed": self.changed,
            "added": self.added,
            "deleted": self.deleted,
            "new dataset version": self.datasets,
        }
        return "; ".join(f"{what}: {listed(names, 20)}" for what, names in parts.items() if names)
