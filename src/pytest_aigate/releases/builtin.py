"""The release kinds, registered through the same hook as a user's."""

from typing import Any

from pytest_aigate.releases.base import Release
from pytest_aigate.releases.command import CommandRelease
from pytest_aigate.releases.git.release import GitRelease
from pytest_aigate.releases.http import HttpRelease
from pytest_aigate.releases.model import AnthropicRelease, OpenAIRelease
from pytest_aigate.releases.python import PythonRelease
from pytest_aigate.releases.recorded.recording import RecordedRelease
from pytest_aigate.releases.recorded.stored_run import StoredRunRelease


def pytest_aigate_release_kinds() -> list[type[Release[Any]]]:
    return [
        PythonRelease,
        HttpRelease,
        OpenAIRelease,
        AnthropicRelease,
        CommandRelease,
        RecordedRelease,
        StoredRunRelease,
        GitRelease,
    ]
