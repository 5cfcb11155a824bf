"""The environment variables from before any of the project's code ran.

A release in its own process starts from these. One that was set later may be the other release's,
as when importing the candidate loads its .env file.

pytest loads this on every run, so it imports next to nothing.
"""

import os
from collections.abc import Callable, Mapping

_ABOUT_THIS_PROCESS = ("PYTEST_XDIST_", "AIGATE_REPLAY")
"""They say which worker this is, or that the calls are a replay. Every release gets them."""
_OF_TEST_TOOLS = ("PYTEST_", "COV_CORE_", "COVERAGE_", "COLUMNS", "LINES")
"""pytest and its plugins set these. readline, which pytest imports, sets the last two."""
_OTHER_SIGNS_OF_CI = ("BUILD_NUMBER", "TF_BUILD", "CODEBUILD_BUILD_ID")
"""Jenkins, TeamCity, Azure Pipelines and AWS CodeBuild set one of these, but not `CI`."""

_remembered: list[Mapping[str, str]] = []
"""A stack, since a test can run pytest again. The last one is in use."""


def remember(variables: Mapping[str, str] = os.environ) -> Callable[[], None]:
    """Call it before the project's code is imported. Returns the function to call at the end."""
    _remembered.append(dict(variables))
    return _forget


def _forget() -> None:
    _remembered.pop()


def at_start() -> dict[str, str]:
    own = {name: os.environ[name] for name in os.environ if name.startswith(_ABOUT_THIS_PROCESS)}
    return {**(_remembered[-1] if _remembered else os.environ), **own}


def is_ci() -> bool:
    if said := os.environ.get("CI"):
        return said.lower() not in ("0", "false")
    return any(map(os.environ.get, _OTHER_SIGNS_OF_CI))


def changed_since_start() -> list[str]:
    """The names of the variables that were set, changed or removed since."""
    differing = {name for name, _ in at_start().items() ^ dict(os.environ).items()}
    return sorted(name for name in differing if not name.startswith(_OF_TEST_TOOLS))
