"""The candidate's function, command or service, as it was at a git revision."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pytest_aigate.cases.case import Case
from pytest_aigate.config.settings import Settings
from pytest_aigate.records.reply import Reply
from pytest_aigate.releases.base import Call, Release, ReleaseSettings, identifying_keys
from pytest_aigate.releases.git.earlier_settings import GitSettings, can_run_at_a_revision
from pytest_aigate.releases.git.repository import Revision
from pytest_aigate.util.errors import ConfigError

if TYPE_CHECKING:
    from pytest_aigate.releases.git.earlier_release import EarlierRelease
    from pytest_aigate.replies.traces.sources import TakeSpans


class GitRelease(Release[GitSettings]):
    kind = "git"
    settings_model = GitSettings
    short_form = "git:REF"
    short_form_key = "ref"
    follows_the_candidate = True
    _followed: tuple[Release[Any], str, Settings] | None = None
    _earlier: EarlierRelease

    def follow(self, candidate: Release[Any], name: str, settings: Settings) -> None:
        self._followed = candidate, name, settings

    @property
    def own_keys(self) -> dict[str, Any]:
        """The keys set in its table that make it differ from the candidate even if no file does."""
        keys = {"python", "env", "install"}
        return self.settings.model_dump(include=keys, exclude_defaults=True)

    def is_same(self, other: Release[Any]) -> bool:
        if not can_run_at_a_revision(other) or self.own_keys.keys() - {"install"}:
            return False
        with self.named_in_errors():
            revision = self.find_revision()
            return revision.is_under_test() or not (self.own_keys or revision.differing_paths())

    def identity(self) -> dict[str, Any]:
        own = {"git": self.own_keys} if self.own_keys else {}
        return {**identifying_keys(self.kind, self._earlier.keys), **own}

    def manifest(self) -> dict[str, str]:
        return {"git_commit": self._earlier.revision.commit}

    def notes(self) -> list[str]:
        return self._earlier.notes

    def find_revision(self) -> Revision:
        return Revision.find(self.root, self.settings.ref)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except (ConfigError, OSError) as error:
            raise ConfigError(f"git:{self.settings.ref}: {error}") from None

    def open(self, cases: Sequence[Case]) -> None:
        from pytest_aigate.releases.git.earlier_release import EarlierRelease

        with self.named_in_errors():
            if self._followed is None or not can_run_at_a_revision(self._followed[0]):
                raise ConfigError(
                    "this runs the candidate as it was at that revision, so it can only be the "
                    "baseline of a python or command candidate, or of an http one with `start`; "
                    "name another release"
                )
            self._earlier = earlier = EarlierRelease(self, *self._followed)
            earlier.open(cases)
        # Keys that its own table does not set are taken from the candidate's at that revision. The
        # declared manifest is not, since it describes the candidate.
        shared = set(ReleaseSettings.model_fields) - self.settings.model_fields_set - {"manifest"}
        update = {key: getattr(earlier.keys, key) for key in shared}
        if "traces" in update:  # the change under test may be the one that turns it on
            update["traces"] |= self._followed[0].settings.traces
        self.settings = self.settings.model_copy(update=update)
        self.starts_cold, self.changed_lines = earlier.release.starts_cold, earlier.changed_lines

    async def start(self) -> None:
        with self.named_in_errors():
            await self._earlier.start()

    async def answer(self, call: Call) -> Reply:
        return await self._earlier.answer(call)

    @property
    def observes_model_calls(self) -> bool:
        return self._earlier.release.observes_model_calls

    def own_spans(self) -> TakeSpans | None:
        return self._earlier.release.own_spans()

    async def close(self) -> None:
        await self._earlier.close()
