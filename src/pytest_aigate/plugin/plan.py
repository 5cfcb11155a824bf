"""The options of this pytest session, checked, and the cases and releases that they name.

Every process works it out alike, from the same files.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pytest_aigate.cases.case import Case
from pytest_aigate.cases.lock import dataset_hash
from pytest_aigate.config.locate import CASE_SUFFIXES, DEFAULT_REPORT_DIR
from pytest_aigate.gate.ledger import shard_of
from pytest_aigate.records.changes import Changes
from pytest_aigate.records.sides import SIDES, Side
from pytest_aigate.releases.git.release import GitRelease
from pytest_aigate.releases.resolve import NamedRelease, require_different, require_files_are_taken
from pytest_aigate.run.loading import Project
from pytest_aigate.run.spec import RunSpec
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import digest

if TYPE_CHECKING:
    from pytest_aigate.run.base import LoadedBase

_NEEDS_A_CANDIDATE = ("baseline", "base", "shard", "resume", "estimate", "allow_same")
_NOT_IN_A_NAME = re.compile(r"[^\w-]+")

_RUN_KEYS = {
    "baseline": "baseline",
    "candidate": "candidate",
    "repetitions": "repetitions",
    "concurrency": "concurrency",
    "dataset": "datasets",
}


def report_dir(given: Mapping[str, Any], config: Path, here: Path) -> Path:
    named = given.get("report_dir")
    return here / str(named) if named else config.parent / DEFAULT_REPORT_DIR


def require_each_once(typed: Sequence[object]) -> None:
    """pytest would keep the last. An option on the command line may still replace `addopts`."""
    words = list(map(str, typed))
    for option in (
        "--aigate-candidate",
        "--aigate-baseline",
        "--aigate-base",
        "--aigate-profile",
        "--aigate-config",
    ):
        values = {word.partition("=")[2] for word in words if word.startswith(f"{option}=")}
        values |= {value for word, value in pairwise(words) if word == option}
        if len(values) > 1:
            raise ConfigError(
                f"{option} is given more than once, but a run has only one; "
                "remove the others, or run pytest once for each"
            )


class Options(NamedTuple):
    given: Mapping[str, Any]
    """The options that were given, by name, without the `aigate_` prefix."""
    shard: tuple[int, int] | None

    @classmethod
    def read(cls, given: Mapping[str, Any], config: Path) -> Options:
        for name, value in given.items():
            if any(
                not str(each).strip() for each in (value if isinstance(value, list) else [value])
            ):
                fix = "give it a value; is a variable unset?"
                raise ConfigError(f"--aigate-{name.replace('_', '-')} is empty; {fix}")
        if "config" in given and not config.is_file():
            raise ConfigError(f"--aigate-config: there is no file {config}; correct the path")
        if not re.fullmatch(r"\w[\w.-]{0,99}", run_id := given.get("run_id", "none")):
            raise ConfigError(f"--aigate-run-id: '{run_id}': use letters, digits, '.', '_' and '-'")
        return cls(given, _shard(given["shard"]) if "shard" in given else None)

    def has(self, name: str) -> bool:
        return name in self.given

    @property
    def run_overrides(self) -> dict[str, Any]:
        return {key: self.given[name] for name, key in _RUN_KEYS.items() if name in self.given}

    def as_typed(self) -> list[str]:
        typed = []
        for name, value in sorted(self.given.items()):
            flag = f"--aigate-{name.replace('_', '-')}"
            values = value if isinstance(value, list) else [value]
            typed += [flag if each is True else f"{flag}={each}" for each in values]
        return typed


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,6})/(\d{1,6})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ConfigError(f"--aigate-shard: '{text}': write I/N with I from 1 to N, such as 1/3")
    return int(found[1]), int(found[2])


class Plan:
    def __init__(
        self, project: Project, options: Options, overridden: Collection[Side], report_dir: Path
    ) -> None:
        self.project, self.options, self.overridden = project, options, overridden
        self._report_dir = report_dir
        self.cases = shard_of(project.cases, options.shard)
        """The approved cases that this session has to finish."""
        inactive = [case for case in project.selected if not case.active]
        self.collected = [*self.cases, *shard_of(inactive, options.shard)]
        self.names = item_names([case.id for case in project.golden])
        self._by_name = {self.names[case.id]: case for case in self.collected}
        self.has_candidate = bool(project.settings.run.candidate) or "candidate" in overridden
        if not self.has_candidate and any(map(options.has, _NEEDS_A_CANDIDATE)):
            raise ConfigError(
                "there is no candidate; pass --aigate-candidate, or set it under [run]"
            )

    def case_of(self, node_id: str) -> Case | None:
        file, _, name = node_id.rpartition("::")
        case = self._by_name.get(name.partition("@")[0])  # xdist 3.8 appends @group
        return case if file in ("", ".") or file.lower().endswith(CASE_SUFFIXES) else None

    @cached_property
    def cases_hash(self) -> str:
        return dataset_hash(self.cases)

    def spec(self, **details: Any) -> RunSpec:
        """The run that the options ask for. `details` are what only some processes know."""
        options = self.options
        return RunSpec(
            run_id=options.given.get("run_id"),
            resume=options.has("resume"),
            resume_option="--aigate-resume",
            has_baseline=bool(self.project.settings.run.baseline) or "baseline" in self.overridden,
            shard=options.shard,
            comparison_started=options.given.get("comparison"),
            options=options.as_typed(),
            **details,
        )

    def resolve(
        self, given: Mapping[Side, object], *, may_be_the_same: bool = False
    ) -> dict[Side, NamedRelease]:
        releases = {
            side: self.project.resolver.resolve(
                given[side], self._place(side), from_fixture=side in self.overridden
            )
            for side in SIDES
            if given.get(side) is not None
        }
        if len(releases) == len(SIDES):
            baseline, candidate = releases["baseline"], releases["candidate"]
            baseline.release.follow(candidate.release, candidate.name, self.project.settings)
            if not (may_be_the_same or self.options.has("allow_same")):
                require_different(baseline, candidate)
        return releases

    def resolve_configured(self, *, may_be_the_same: bool = False) -> dict[Side, NamedRelease]:
        """The releases that no fixture overrides, and so are known before any case runs."""
        self.project.settings.source.require_environment("run")
        run = self.project.settings.run
        given = {side: getattr(run, side) for side in SIDES if side not in self.overridden}
        releases = self.resolve(given, may_be_the_same=may_be_the_same)
        require_files_are_taken(releases, self.cases, self.project.privacy)
        return releases

    @cached_property
    def _releases(self) -> dict[Side, NamedRelease]:
        return self.resolve_configured(may_be_the_same=True)

    @cached_property
    def base(self) -> LoadedBase | None:
        """It has no key in gate.toml, which the change could edit."""
        baseline, ref = self._releases.get("baseline"), self.options.given.get("base")
        if ref is None and baseline and isinstance(baseline.release, GitRelease):
            ref, place = baseline.release.settings.ref, f"git:{baseline.release.settings.ref}"
        elif ref in (None, "none"):
            return None
        else:
            ref, place = ref.removeprefix("git:"), f"--aigate-base={ref}"
        from pytest_aigate.releases.git.repository import Revision
        from pytest_aigate.run.base import load_base

        try:
            revision = Revision.find(self.project.root, ref)
            return load_base(self.project, ref, revision, self._report_dir)
        except (ConfigError, OSError) as error:
            raise ConfigError(f"{place}: {error}") from None

    def changes(self) -> tuple[Changes | None, list[str]]:
        """What differs from a `git:` baseline or the base, and why `watch` saves no call."""
        baseline, candidate = map(self._releases.get, SIDES)
        changes = self.base.changes if self.base else None
        why_not = "[run] names no git: baseline" if self.project.settings.run.watch else None
        if baseline and isinstance(baseline.release, GitRelease):
            from pytest_aigate.run.changes import changes_against

            changes, why_not = changes_against(
                self.project, baseline, candidate, self.base, self._report_dir
            )
            changes.nothing_watched &= not self.options.has("allow_same")
        return changes, [f"`watch` could not spare this run, since {why_not}."] if why_not else []

    def _place(self, side: Side) -> str:
        if side in self.overridden:
            return f"aigate_{side}"
        if self.options.has(side):
            return f"--aigate-{side}"
        return self.project.settings.source.place(("run", side))


def item_names(ids: Sequence[str]) -> dict[str, str]:
    """Unique names of letters, digits, `_` and `-`: anything else breaks selection in some IDE."""
    plain = {each: _NOT_IN_A_NAME.sub("-", each)[:200] for each in ids}
    uses = Counter(plain.values())
    return {
        each: name if uses[name] == 1 or name == each else f"{name}-{digest(each)[:8]}"
        for each, name in plain.items()
    }
