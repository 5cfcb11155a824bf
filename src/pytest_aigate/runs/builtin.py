"""The release kinds that come from the past, registered through the same hook as a user's."""

from __future__ import annotations

from typing import Any

from pytest_aigate.releases.base import Release
from pytest_aigate.revisions.release import GitRelease
from pytest_aigate.runs.release import RunRelease


def pytest_aigate_release_kinds() -> list[type[Release[Any]]]:
    return [RunRelease, GitRelease]
