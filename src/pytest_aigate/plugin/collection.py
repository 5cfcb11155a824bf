"""Makes each golden case a pytest item, and brings its file and conftest files within reach."""

import os
import os.path
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

import pluggy
import pytest

from pytest_aigate.cases.case import Case
from pytest_aigate.cases.golden_set import case_files
from pytest_aigate.config.locate import CASE_SUFFIXES, golden_folder, holds, nearest_config
from pytest_aigate.plugin import internals
from pytest_aigate.plugin.plan import Plan
from pytest_aigate.records.results import CaseResult
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import describe, printable


@dataclass(frozen=True, slots=True)
class CaseOutcome:
    failure: str | None = None
    skip: str | None = None
    result: CaseResult | None = None
    """The whole trace, for --pdb."""


def golden_case(aigate_result: CaseOutcome) -> None:
    if aigate_result.failure:
        # Not a subclass: VS Code shows a test as failed, and not errored, by this very name.
        raise AssertionError(aigate_result.failure)


class CaseItem(pytest.Function):
    """A Function, so that autouse fixtures and conftest overrides apply to it."""

    __slots__ = ("case", "file_hooks", "outcome")  # more would double its __dict__

    case: Case
    outcome: CaseOutcome | None
    file_hooks: pluggy.HookRelay | None
    """pytest would look them up eight times for each item. They are settled after collection."""

    def __init__(self, **arguments: Any) -> None:
        self.outcome = self.file_hooks = None
        super().__init__(**arguments)

    def runtest(self) -> None:
        outcome: Any = self.funcargs["aigate_result"]
        if outcome.skip:
            internals.skip_at_the_item(outcome.skip)
        golden_case(outcome)

    @property
    def ihook(self) -> pluggy.HookRelay:
        return self.file_hooks or super().ihook

    def reportinfo(self) -> tuple[os.PathLike[str] | str, int | None, str]:
        return self.path, self.case.line - 1, self.name

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if self.outcome and self.outcome.failure == str(excinfo.value):
            return f"{excinfo.value}\n{self.location[0]}:{self.case.line}"
        return super().repr_failure(excinfo)


class CaseFileCollector(pytest.File):
    def __init__(self, *, cases: list[tuple[str, Case]], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._cases = cases

    def collect(self) -> Iterator[CaseItem]:
        wanted, fixture_info, file = self._named_on_command_line(), None, ""
        for name, case in self._cases:
            if wanted and name not in wanted:
                continue
            item = CaseItem.from_parent(
                self, name=name, callobj=golden_case, fixtureinfo=fixture_info
            )
            item.case, fixture_info = case, internals.fixture_info(item)
            file = file or item.location[0]  # pytest would work out the same path for each item
            item.location = file, case.line - 1, name
            if not case.active:
                item.add_marker(pytest.mark.skip(reason=f"{case.status} case"))
            yield item

    def _named_on_command_line(self) -> set[str]:
        """When only node ids are asked for, the file's other items need not be built."""
        parts = [argument.partition("::") for argument in self.config.args]
        return {name for _, _, name in parts} if all(name for _, _, name in parts) else set()


class Collector:
    def __init__(self, plan: Plan) -> None:
        self._files: dict[str, list[tuple[str, Case]]] = {}
        real = {path: os.path.realpath(path) for path in {case.path for case in plan.collected}}
        for case in sorted(plan.collected, key=lambda each: each.line):
            self._files.setdefault(real[case.path], []).append((plan.names[case.id], case))
        self._needed = {each for path in real for each in (path, *path.parents)}
        self._opened: set[Path] = set()
        self._golden_set = plan.project.golden_set

    def pytest_report_header(self) -> list[str]:
        said = (*self._golden_set.notes, *self._golden_set.unavailable)
        return [printable(f"aigate: {each}") for each in said]

    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        """Cases are collected even under a folder called `build`, though nothing else there is."""
        was_opened = collection_path.parent in self._opened
        if collection_path not in self._needed:
            return was_opened or None
        if was_opened or any(
            fnmatch(collection_path.name, p) for p in config.getini("norecursedirs")
        ):
            self._opened.add(collection_path)
            return False
        return None

    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> CaseFileCollector | None:
        if file_path.suffix.lower() not in CASE_SUFFIXES:
            return None
        cases = self._files.get(os.path.realpath(file_path))
        return CaseFileCollector.from_parent(parent, path=file_path, cases=cases) if cases else None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        items[:] = _without_repeats(items)
        # Tags are marks only while items are chosen: a tag called `skip` or `timeout` must not act.
        cases = [item for item in items if isinstance(item, CaseItem)]
        tags = {tag for case in self._golden_set.cases for tag in case.tags}
        marks = {tag: internals.mark(tag) for tag in tags}
        for tag in sorted(tags):
            config.addinivalue_line("markers", f"{tag}: golden cases with this tag")
        for item in cases:
            item.own_markers += [marks[tag] for tag in item.case.tags]
            item.keywords.update(dict.fromkeys(item.case.tags, True))
        yield
        ours = set(map(id, marks.values()))
        for item in cases:
            item.own_markers[:] = [mark for mark in item.own_markers if id(mark) not in ours]
        # Cases go last and together, so no ordinary test patches things under a call in flight.
        items.sort(key=lambda item: isinstance(item, CaseItem))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        hooks_of = cache(session.gethookproxy)
        for item in session.items:
            if isinstance(item, CaseItem):
                item.file_hooks = hooks_of(item.path)


def _without_repeats(items: list[pytest.Item]) -> list[pytest.Item]:
    """Links and overlapping arguments can lead to a case twice. Its own path is the one to keep."""
    kept: dict[str, CaseItem] = {}
    for item in items:
        if isinstance(item, CaseItem):
            first = kept.setdefault(item.case.id, item)
            if first is not item and first.path != item.case.path:
                kept[item.case.id] = item
    return [item for item in items if not isinstance(item, CaseItem) or kept[item.case.id] is item]


def widen_rootdir(config: pytest.Config, root: Path) -> None:
    """With nothing else to go by, pytest takes the working folder as its root.

    Started inside the golden folder, it would then miss the conftest.py beside gate.toml, and apply
    that of a neighbouring folder to every case. So gate.toml marks the root, as pytest.ini would.
    """
    chosen = config.inipath or config.getoption("rootdir") or config.getoption("confcutdir")
    if not chosen and not root.is_relative_to(config.rootpath):
        above = next((each for each in config.rootpath.parents if root.is_relative_to(each)), root)
        internals.set_rootdir(config, above)


def load_conftests(config: pytest.Config, root: Path, golden: Path | None) -> None:
    """Evaluators must be known before the cases are read, earlier than pytest would load them."""
    files = case_files(golden) if golden else []
    for folder in (root, *sorted({file.parent for file in files})):
        try:
            internals.load_conftests(config, folder)
        except Exception as error:
            path, cause = getattr(error, "path", folder), getattr(error, "cause", error)
            raise ConfigError(f"{path} cannot be imported: {describe(cause)}") from None
    for folder in {each for file in files for each in file.parents}:
        # pytest lets a conftest.py outside its root reach every test.
        is_stray = not folder.is_relative_to(config.rootpath) and (folder / "conftest.py").is_file()
        if is_stray and not all(file.is_relative_to(folder) for file in files):
            raise ConfigError(
                f"{folder / 'conftest.py'} is outside pytest's rootdir {config.rootpath}, so it "
                f"would apply to other folders' cases; pass --rootdir={root}"
            )


def require_one_project(config: pytest.Config, own: Path) -> None:
    """The cases of a second gate.toml would be passed over, under the first one's PASS."""
    for argument in dict.fromkeys(each.partition("::")[0] for each in config.args):
        target = _target(config, argument)
        other = nearest_config([target])
        if other is None or other.resolve() == own.resolve():
            continue
        golden = golden_folder(other)
        if golden and golden.exists() and (holds(golden, target) or holds(target, golden)):
            raise ConfigError(
                f"{argument} has the cases of {other}, but this run is under {own}; "
                "run pytest once for each"
            )


def also_collect(config: pytest.Config, targets: list[Path], paths: Iterable[Path]) -> None:
    here = config.invocation_params.dir
    for path in paths:
        if os.path.exists(path) and not any(holds(target, path) for target in targets):
            # Given a folder and one inside it, pytest 8 collects only the inner one.
            config.args = [each for each in config.args if not holds(path, _target(config, each))]
            config.args.append(str(path.relative_to(here) if path.is_relative_to(here) else path))
            targets.append(path)


def _target(config: pytest.Config, argument: str) -> Path:
    return Path(os.path.abspath(config.invocation_params.dir / argument.partition("::")[0]))


def accept_case_ids(config: pytest.Config, names: Mapping[str, str]) -> None:
    """A node id may end in a case's id, as reports spell it, in place of its item's name."""
    for index, argument in enumerate(config.args):
        file, _, name = argument.partition("::")
        if name in names and file.lower().endswith(CASE_SUFFIXES):
            config.args[index] = f"{file}::{names[name]}"
