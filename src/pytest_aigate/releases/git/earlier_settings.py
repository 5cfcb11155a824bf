"""The settings of a git release: its own table, and the revision's gate.toml."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from pytest_aigate.calls.processes import Argv
from pytest_aigate.config.load import extended, overlay
from pytest_aigate.config.settings import Settings
from pytest_aigate.config.source import Source
from pytest_aigate.releases.base import Release, ReleaseSettings, Variables
from pytest_aigate.releases.command import CommandRelease
from pytest_aigate.releases.http import HttpSettings
from pytest_aigate.releases.python import PythonRelease
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.models import Text, Texts
from pytest_aigate.util.text import listed

KINDS: dict[str, type[Release[Any]]] = {"python": PythonRelease, "command": CommandRelease}
"""The kinds of release that can always be run from a revision. A service needs `start`."""


def can_run_at_a_revision(release: Release[Any]) -> bool:
    return release.kind in KINDS or (release.kind == "http" and bool(release.settings.start))


def describes_what_can_run(table: Mapping[str, Any]) -> bool:
    """`can_run_at_a_revision`, for a table as it was written."""
    return str(table.get("kind")).lower() in KINDS or bool(table.get("start"))


def table_or_short_form(table: dict[str, Any], name: str) -> dict[str, Any]:
    """Without a table, the one that `name` stands for. Empty if it is no function or command."""
    for kind, release in KINDS.items() if not table else ():
        if short := release.parse_short_form(name):
            return short | {"kind": kind}
    return table


class GitSettings(ReleaseSettings):
    ref: Text
    """A branch, tag or commit of the repository that holds gate.toml."""
    link: Texts = []
    """Files and folders that git does not track but the release needs, such as .env."""
    python: Text | None = None
    """The interpreter that runs it. Without `install`, no environment is then built."""
    env: Variables = {}
    """Environment variables for this release alone."""
    install: Argv | None = None
    """The command that builds the revision's environment, where uv cannot tell how to."""


class UnusableRevision(ConfigError):
    """The revision's gate.toml is at fault, which only a later change can mend."""


def candidate_then(
    name: str, name_then: str | None, today: Settings, source: Source
) -> tuple[str, Any] | None:
    """The candidate's kind and keys in the revision's gate.toml, or None if it is not there.

    Today's table will not do: the change under test may be to it, such as another model in `argv`.
    `name_then` is None if the option that names the candidate is new.
    """
    try:
        then = with_profile(source, today.profile)
    except ConfigError as error:
        raise UnusableRevision(*error.problems) from None
    now, tables = with_profile(today.source, today.profile), part(then, "releases")
    default = source.expand(part(then, "run").get("candidate"))
    if name_then is None or name == Source(source.path).expand(part(now, "run").get("candidate")):
        name_then = default
    name = str(name_then or name)
    if name not in tables and name in part(now, "releases"):
        name = _before_its_renaming(name, default, tables, part(now, "releases"))
    table = source.expand(part(tables, name), ("releases", name))
    if unset := source.unset_under("releases"):
        raise ConfigError(f"{unset[0]} before pytest starts, or give it under this release's `env`")
    if not (table := table_or_short_form(table, name)):
        return None
    try:
        kind = str(table.pop("kind", "")).lower()
        if kind == "http":  # the change under test may be the one that adds `start`
            return (kind, HttpSettings.model_validate(table)) if table.get("start") else None
        if kind not in KINDS:
            raise ConfigError(f"at that revision, '{name}' was not a function, command or service")
        return kind, KINDS[kind].settings_model.model_validate(table)
    except ValidationError as error:
        raise UnusableRevision(*source.problems(error, table, "releases", name)) from None


def _before_its_renaming(
    name: str, default: str | None, then: dict[str, Any], now: dict[str, Any]
) -> str:
    """The earlier release that a new table replaces. Its own name, if there was none."""
    runnable = [each for each in then if describes_what_can_run(part(then, each))]
    gone = [each for each in runnable if each not in now]
    alike = [each for each in gone if then[each] == now[name]]
    chosen = [default] if default and (default in gone or not gone) else []
    earlier = chosen or alike[:1] or gone or runnable or [name]
    if len(earlier) > 1:
        raise ConfigError(
            f"the revision has no release '{name}', which may replace any of {listed(earlier)}; "
            "add or rename that table in one change, and edit it or name it in the next"
        )
    return earlier[0]


def with_profile(source: Source, profile: str | None) -> dict[str, Any]:
    written = source.parse()
    return extended(overlay(written, part(part(written, "profiles"), profile)), source)


def part(table: Mapping[str, Any], key: str | None) -> dict[str, Any]:
    value = table.get(key or "")
    return value if isinstance(value, dict) else {}
