"""What gate.toml names, and so all that a request may ask for."""

import copy
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import pluggy

from pytest_aigate.cases.golden_set import case_files
from pytest_aigate.records.journal_entries import DatasetInfo, RunStart
from pytest_aigate.records.metrics import Unit
from pytest_aigate.run.hooks_without_pytest import plugin_manager
from pytest_aigate.run.loading import Project
from pytest_aigate.store.decisions_file import decisions_path
from pytest_aigate.tools.review.stored_run import ran_with_text_hidden
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import digest, encodable, printable, suggestion
from pytest_aigate.workbench.serve.schemas import Profile, Refusal, RunRequest

EVERY_CASE: dict[str, object] = {"tags": [], "datasets": [], "sources": []}
_REMOTE_MAX_AGE_S = 30


@dataclass(frozen=True)
class Offer:
    """gate.toml under one profile."""

    project: Project
    profile: Profile
    plugins: pluggy.PluginManager

    @property
    def remote_datasets(self) -> list[str]:
        return [name for name, table in self.project.settings.tables.datasets.items() if table.url]


class Admitted(NamedTuple):
    key: str
    """The same for requests that ask for the same run."""
    baseline: str | None


class Catalog:
    """Read again when gate.toml or a case file changes, so that a `git pull` needs no restart."""

    def __init__(self, config: Path) -> None:
        self.config = config
        self._lock = threading.Lock()
        self._offers = _read(config)
        self._stamp, self._read_at = self._files(), time.monotonic()
        self.changed_at = datetime.now(UTC)
        """When the service started, or last read an edit of the project."""

    def offers(self) -> dict[str | None, Offer]:
        with self._lock:
            if (stamp := self._files()) != self._stamp:
                self._offers = _read(self.config)
                self._stamp, self.changed_at = stamp, datetime.now(UTC)
            return self._offers

    def profiles(self) -> list[Profile]:
        """For listing. Remote datasets are fetched again now and then, and no run waits for it."""
        offers = self.offers()
        is_old = time.monotonic() - self._read_at > _REMOTE_MAX_AGE_S
        if is_old and any(offer.remote_datasets for offer in offers.values()):
            self._read_at, fresh = time.monotonic(), _read(self.config)
            with self._lock:
                if self._offers is offers:
                    self._offers = fresh
        return [offer.profile for offer in self._offers.values()]

    def load(self, profile: str | None, run_overrides: Mapping[str, object]) -> Project:
        """The project as a run with these options would load it."""
        return Project(self.config, self.offers()[profile].plugins, profile, run_overrides)

    def project_to_show(self, start: RunStart) -> Project:
        """The project under which to show a stored run. In any doubt, it hides users' text."""
        try:
            offers, is_broken = self.offers(), False
        except ConfigError:  # the edit that broke it may be one that hides text
            offers, is_broken = self._offers, True
        # A profile that is gone may have hidden text, so the strictest of the rest stands in.
        offer = offers.get(start.setup.profile) or max(
            offers.values(), key=lambda each: each.project.privacy.hides_text
        )
        is_told_to_show = offer.project.settings.tables.report.text == "show"
        if not is_broken and (is_told_to_show or not ran_with_text_hidden(start)):
            return offer.project
        project = copy.copy(offer.project)
        project.privacy = copy.copy(project.privacy)
        project.privacy.hides_text = True
        return project

    def unit_of(self, metric: str) -> Unit:
        found = self._offers[None].project.possible_metrics.get(metric)
        return found.unit if found else "number"

    def mask(self, message: str) -> str:
        """Fit for an answer or a log, even while gate.toml is broken."""
        for offer in self._offers.values():
            message = offer.project.privacy.mask_secrets(message)
        return printable(encodable(message))

    def _files(self) -> dict[Path, tuple[int, int]]:
        paths = [self.config, self.config.with_name("conftest.py"), decisions_path(self.config)]
        for folder in {offer.project.golden_path for offer in self._offers.values()}:
            paths += case_files(folder)
        stamp = {}
        for path in paths:
            with suppress(OSError):
                status = path.stat()
                stamp[path] = status.st_mtime_ns, status.st_size
        return stamp

    def admit(self, request: RunRequest) -> Admitted:
        """Refuse what gate.toml does not name."""
        offers = self.offers()
        if request.profile is not None:
            _require("profile", request.profile, [name for name in offers if name])
        offer = offers[request.profile]
        profile = offer.profile
        _require("candidate", request.candidate, profile.releases)
        if request.baseline is not None and request.baseline != profile.baseline:
            _require("baseline", request.baseline, profile.releases)
        baseline = request.baseline or profile.baseline
        if baseline == request.candidate:
            raise Refusal(422, f"candidate: '{baseline}' is also the baseline; change one of them")
        if (request.concurrency or 1) > profile.concurrency:
            raise Refusal(422, f"concurrency: gate.toml allows at most {profile.concurrency}")
        datasets = {_dataset(each, offer) for each in request.datasets or ()}
        chosen = sorted(datasets or profile.default_datasets)
        repetitions = request.repetitions or profile.repetitions
        concurrency = request.concurrency or profile.concurrency
        asked = [request.candidate, baseline, request.profile, chosen, repetitions, concurrency]
        return Admitted(digest(asked), baseline)


def _require(field: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        fix = suggestion(name, known) if known else "it names none"
        raise Refusal(422, f"{field}: the project does not name '{name}'; {fix}")


def _dataset(wanted: str, offer: Offer) -> str:
    if wanted.partition("@")[0] in offer.remote_datasets:
        return wanted  # only the run, which fetches it, can know its version
    versions = {each.id: each.version for each in offer.profile.datasets if each.id}
    name, at, version = (wanted, "", "") if wanted in versions else wanted.partition("@")
    _require("datasets", name, versions)
    if at and version != versions[name]:
        raise Refusal(422, f"datasets: '{name}' is at version {versions[name]}, not {version}")
    return name


def _read(config: Path) -> dict[str | None, Offer]:
    manager = plugin_manager(config)
    names = Project(config, manager).settings.profiles
    datasets: dict[str, list[DatasetInfo]] = {}
    offers = {}
    for name in (None, *names):
        project = Project(config, manager, name)
        run = project.settings.run
        if run.golden not in datasets:
            datasets[run.golden] = Project(config, manager, name, EVERY_CASE).datasets()
        mask = project.privacy.mask_secrets
        profile = Profile(
            name=name,
            releases=list(project.settings.tables.releases),
            baseline=run.baseline and mask(run.baseline),
            candidate=run.candidate and mask(run.candidate),
            datasets=datasets[run.golden],
            default_datasets=run.datasets,
            repetitions=run.repetitions,
            concurrency=project.concurrency,
        )
        offers[name] = Offer(project, profile, manager)
    if not any(offer.profile.releases for offer in offers.values()):
        raise ConfigError(
            f"{config} names no release, and a request can name no other; add [releases.NAME]"
        )
    return offers
