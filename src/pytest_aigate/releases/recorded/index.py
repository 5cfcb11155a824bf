"""What recordings and stored runs share: replies that stay on disk until they are asked for."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from pydantic import ConfigDict, field_validator

from pytest_aigate.calls.files.attachment import identity_of
from pytest_aigate.cases.case import Case
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.releases.base import Answer, Release, ReleaseSettings, S, StoredRelease
from pytest_aigate.util.errors import ConfigError, InfrastructureError
from pytest_aigate.util.files import numbered_lines
from pytest_aigate.util.text import digest


def input_hash(case: Case) -> str:
    given = case.user.content() if case.user else case.input
    return digest([given, case.context, *identity_of(case.files), *case.restarts])


def _revised_checks(case: Case) -> dict[str, str]:
    """The version of each of the case's checks that is past its first."""
    versions = {check.key: check.evaluator.version for check in case.checks}
    return {key: version for key, version in versions.items() if version != "1"}


def _hash_with_versions(case: Case, versions: dict[str, str]) -> str:
    return digest([*(expect.content() for expect in case.expects), *sorted(versions.items())])


def expect_hash(case: Case) -> str:
    return _hash_with_versions(case, _revised_checks(case))


def kept_checks(case: Case, checks: list[CheckResult], made_for: str | None) -> list[CheckResult]:
    """A masked reply's stored results, or none if the case's `expect` or checks have changed.

    Of what an earlier version of a check found, the passes still count. A failure does not: today's
    version might pass that reply, and the failure would then excuse a break in the candidate.
    """
    if made_for in (None, expect_hash(case)):
        return checks
    now = _revised_checks(case)
    for versions in product(*map(_versions_up_to, now.values())):
        then = {key: version for key, version in zip(now, versions, strict=True) if version != "1"}
        if made_for == _hash_with_versions(case, then):
            revised = {key for key in now if now[key] != then.get(key)}
            return [c for c in checks if c.check not in revised or c.outcome != "failed"]
    return []


def _versions_up_to(version: str) -> list[str]:
    """Our own checks count their versions from 1. A user's may be named in any way."""
    return [*map(str, range(1, int(version) if version in set("23456789") else 2)), version]


_KEYS_ABOUT_CALLS = ("timeout_s", "retries", "requests_per_minute", "outage_wait_s")


def _without_keys_about_calls(schema: dict[str, Any]) -> None:
    for key in _KEYS_ABOUT_CALLS:
        del schema["properties"][key]


class StoredSettings(ReleaseSettings):
    model_config = ConfigDict(json_schema_extra=_without_keys_about_calls)

    @field_validator(*_KEYS_ABOUT_CALLS, mode="before")
    @classmethod
    def _is_never_called(cls, value: object) -> NoReturn:
        raise ValueError("stored replies are read, and no call is made; remove this key")


class StoredInFile(StoredRelease[S]):
    """Only offsets are kept, so the file may be larger than memory."""

    _file: BinaryIO
    _stored_at: datetime | None = None

    def path(self) -> Path:
        raise NotImplementedError

    def _index(self, cases: dict[str, Case]) -> None:
        """Read the open file, and call `_found` for each stored trial of these cases."""
        raise NotImplementedError

    def _answer_on(self, line: bytes, case: Case, position: int) -> Answer:
        """Raises ValueError or LookupError if the line is not the one that was indexed."""
        raise NotImplementedError

    def identity(self) -> dict[str, Any]:
        """Empty, since the path differs between machines. The manifest identifies the content."""
        return {}

    def is_same(self, other: Release[Any]) -> bool:
        return isinstance(other, StoredInFile) and self.path() == other.path()

    def open(self, cases: Sequence[Case]) -> None:
        self._places: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        self._first_reply: dict[str, int] = {}
        path = self.path()
        try:
            self._file = path.open("rb")
        except OSError as error:
            fix = f"give a file's path, relative to {self.root}"
            raise ConfigError(f"{path}: {error.strerror}; {fix}") from None
        try:
            self._index({case.id: case for case in cases})
        except BaseException:
            self._file.close()
            raise

    def _found(self, case: Case, offset: int, position: int = 0, *, failed: bool) -> None:
        """Note a stored trial: the offset of its line, and its position among that line's
        trials.
        """
        places = self._places[case.id]
        if not failed:
            self._first_reply.setdefault(case.id, len(places))
        places.append((offset, position))

    def _inherit_determinism(self) -> None:
        if "deterministic" not in self.settings.model_fields_set:
            self.settings = self.settings.model_copy(update={"deterministic": True})

    def stored_runs(self, case: Case) -> int:
        return len(self._places.get(case.id, ()))

    def stored_at(self) -> datetime | None:
        return self._stored_at

    def replay(self, case: Case, index: int) -> Answer:
        if self.repeats_itself(case):  # one timeout must not stand for every trial
            index = self._first_reply.get(case.id, 0)
        offset, position = self._places[case.id][index]
        try:
            self._file.seek(offset)
            return self._answer_on(next(numbered_lines(self._file))[2], case, position)
        except (OSError, ValueError, LookupError, StopIteration):
            message = f"{self.path()} changed during the run"
            raise InfrastructureError(message, retryable=False) from None

    async def close(self) -> None:
        self._file.close()
