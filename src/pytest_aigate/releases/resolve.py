"""From a name, short form, table or function to a release that can be gated."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from pytest_aigate.cases.case import Case
from pytest_aigate.cases.files import require_taken
from pytest_aigate.config.settings import Settings
from pytest_aigate.config.source import Source, credentials_in, request_values_in
from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.records.journal_entries import ReleaseInfo
from pytest_aigate.records.sides import Side
from pytest_aigate.releases.base import Release, StoredRelease
from pytest_aigate.releases.over_http import URL_KEYS
from pytest_aigate.releases.python import FunctionRelease, PythonRelease
from pytest_aigate.replies.reading import ReplyHooks
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import digest, suggestion
from pytest_aigate.util.validation import Flaw, flaws

_LOOPBACK_PORT = re.compile(r"(?<=127\.0\.0\.1|localhost):\d+|(?<=\[::1\]):\d+")


class NamedRelease(NamedTuple):
    name: str
    release: Release[Any]
    from_fixture: bool = False

    def fingerprint(self, privacy: Privacy) -> str:
        """A hash of the release's settings, without credentials, so that a key can be rotated."""
        release = self.release
        shared = release.settings.model_dump(include={"manifest", "deterministic", "cost_per_call"})
        values = [release.kind, release.identity(), release.manifest(), shared]
        text = privacy.mask_credentials(repr(values))
        # A server that a fixture starts gets another port in every process.
        return digest(_LOOPBACK_PORT.sub("", text) if self.from_fixture else text)

    def hash_without_url(self, privacy: Privacy) -> str:
        """A hash of the release's settings other than its URL. Empty if it has no URL."""
        identity = self.release.identity()
        rest = {key: each for key, each in identity.items() if key not in URL_KEYS}
        if len(rest) == len(identity):
            return ""
        text = json.dumps([self.release.kind, rest], sort_keys=True, default=str)
        return digest(privacy.mask_credentials(text))

    def info(self, side: Side, privacy: Privacy) -> ReleaseInfo:
        """The journal's record of it, once it is open."""
        release = self.release
        return ReleaseInfo(
            side=side,
            name=self.name,
            kind=release.kind,
            fingerprint=self.fingerprint(privacy),
            hash_without_url=self.hash_without_url(privacy),
            declared=release.settings.manifest,
            manifest=release.manifest(),
            deterministic=release.settings.deterministic,
            stored=isinstance(release, StoredRelease),
            stored_at=release.stored_at() if isinstance(release, StoredRelease) else None,
            hosted_differently=isinstance(release, PythonRelease) and release.is_hosted_differently,
        )


class Resolver:
    def __init__(
        self,
        settings: Settings,
        kinds: Mapping[str, type[Release[Any]]],
        privacy: Privacy,
        reply_hooks: ReplyHooks,
    ) -> None:
        self._settings, self._kinds, self._privacy = settings, kinds, privacy
        self._reply_hooks = reply_hooks

    def check_tables(self) -> None:
        """Refuse mistakes in every `[releases.NAME]`, used or not."""
        problems: list[str] = []
        for name in self._settings.tables.releases:
            if not self._settings.source.unset_under("releases", name):
                try:
                    self._from_name(name)
                except ConfigError as error:
                    problems += error.problems
        if problems:
            raise ConfigError(*problems)

    def resolve(self, given: object, place: str, *, from_fixture: bool = False) -> NamedRelease:
        if isinstance(given, str) and given in self._settings.tables.releases:
            named = NamedRelease(given, self._from_name(given))
        elif isinstance(given, str):
            named = NamedRelease(given, self._from_short_form(given, place))
        elif isinstance(given, Mapping):
            named = NamedRelease(place, self._from_table(self._expanded(given), place))
        elif isinstance(given, Release):
            named = NamedRelease(given.kind, given)
        elif callable(given):
            release = FunctionRelease(given, self._settings.root)
            named = NamedRelease(f"python:{release.settings.target}", release)
        else:
            raise ConfigError(
                f"{place}: a {type(given).__name__} is not a release; "
                "give a name, a short form, a table or a function"
            )
        named.release.reply_hooks = self._reply_hooks
        self._privacy.add_secrets(named.release.secrets())
        return NamedRelease(self._privacy.mask_secrets(named.name), named.release, from_fixture)

    def _from_name(self, name: str) -> Release[Any]:
        self._settings.source.require_environment("releases", name)
        return self._from_table(self._settings.tables.releases[name], None, name)

    def _from_short_form(self, text: str, place: str) -> Release[Any]:
        self._privacy.add_secrets(credentials_in(text))
        self._privacy.add_request_values(request_values_in(text), self._settings.source.public)
        for kind in self._kinds.values():
            try:
                table = kind.parse_short_form(text)
            except ValueError as error:
                raise ConfigError(f"{place}: '{text}': {error}") from None
            if table is not None:
                return self._from_table({"kind": kind.kind} | table, place)
        names = self._settings.tables.releases
        forms = ", ".join(kind.short_form for kind in self._kinds.values() if kind.short_form)
        named = f"{suggestion(text, names)} Or " if names else f"add [releases.{text}], or "
        fix = f"{named}use a short form: {forms}"
        raise ConfigError(f"{place}: there is no release '{text}'; {fix}")

    def _expanded(self, table: Mapping[str, Any]) -> dict[str, Any]:
        source = Source(self._settings.source.path)
        expanded: dict[str, Any] = source.expand(dict(table))
        source.require_environment()
        source.teach(self._privacy)
        return expanded

    def _from_table(self, table: dict[str, Any], place: str | None, name: str = "") -> Release[Any]:
        def problem(path: tuple[str | int, ...], message: str) -> str:
            if place is None:
                return f"{self._settings.source.place(('releases', name, *path))}: {message}"
            return f"{place}: {Flaw(path, message)}"

        keys = dict(table)
        written = str(keys.pop("kind", ""))
        kind = self._kinds.get(written) or self._kinds.get(written.lower())
        if kind is None:
            what = f"unknown kind '{written}'" if written else "'kind' is missing"
            raise ConfigError(problem(("kind",), f"{what}; {suggestion(written, self._kinds)}"))
        try:
            return kind(kind.settings_model.model_validate(keys), self._settings.root)
        except ValidationError as error:
            raise ConfigError(*(problem(f.path, f.message) for f in flaws(error, keys))) from None


def require_different(baseline: NamedRelease, candidate: NamedRelease) -> None:
    if baseline.release.is_same(candidate.release):
        raise ConfigError(
            f"the baseline ({baseline.name}) and the candidate ({candidate.name}) are the same "
            "release; change one, or pass --aigate-allow-same to measure noise"
        )


def require_files_are_taken(
    releases: Mapping[Side, NamedRelease], cases: Sequence[Case], privacy: Privacy
) -> None:
    """Raises ConfigError, before any call, if a release would not get all of a case's files.

    A function without the parameter is refused when it is opened.
    """
    with_files = [case for case in cases if case.files]
    for side, named in releases.items():
        receiver = f"the {side} ({named.name})"
        require_taken(receiver, with_files, named.release.require_files_of, privacy)
