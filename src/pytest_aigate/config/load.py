"""Reads gate.toml, lays a profile and the command line over it, and validates the result."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pytest_aigate.config.locate import stray_settings
from pytest_aigate.config.settings import RunSettings, Settings, Tables
from pytest_aigate.config.source import Source
from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.models import Key
from pytest_aigate.util.text import suggestion
from pytest_aigate.util.validation import flaws


def load_settings(
    path: Path,
    added_tables: Mapping[str, Key[Any]],
    profile: str | None = None,
    run_overrides: Mapping[str, object] | None = None,
) -> Settings:
    overrides = dict(run_overrides or {})
    try:
        RunSettings.model_validate(overrides)
    except ValidationError as error:
        found = flaws(error, overrides)
        raise ConfigError(*(f"--aigate-{f.path[0]}: {f.message}" for f in found)) from None

    if problem := stray_settings(path):
        raise ConfigError(problem)
    source = Source.read(path)
    written = source.parse()
    profiles = written.pop("profiles", {})
    if not isinstance(profiles, dict) or not all(isinstance(p, dict) for p in profiles.values()):
        raise ConfigError(f"{source.place(('profiles',))}: write each as a [profiles.NAME] table")
    if profile is not None and profile not in profiles:
        fix = suggestion(profile, profiles) if profiles else f"add [profiles.{profile}]"
        raise ConfigError(f"{path.name} has no profile '{profile}'; {fix}")

    def build(name: str | None) -> Settings:
        data = overlay(written, profiles[name]) if name else written
        own = Source(path, source.text, name)
        return _validate(own, extended(data, own), overrides, added_tables)

    problems: dict[str, None] = {}
    built = {}
    # Every profile is validated, so that a typo shows before that profile is next used.
    for name in dict.fromkeys([profile, *profiles]):
        try:
            built[name] = build(name)
        except ConfigError as error:
            problems |= dict.fromkeys(error.problems)
    if problems:
        raise ConfigError(*problems)
    return replace(built[profile], profiles=tuple(profiles), overridden=tuple(overrides))


def overlay(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = overlay(merged[key], value) if both_tables else value
    return merged


def extended(written: dict[str, Any], source: Source) -> dict[str, Any]:
    """With each release that has `extends` laid over the one that it names."""
    releases = written.get("releases")
    if not isinstance(releases, dict):
        return written

    def whole(name: str, *heirs: str) -> Any:
        if not isinstance(releases[name], dict) or "extends" not in releases[name]:
            return releases[name]
        own, place = dict(releases[name]), source.place(("releases", name, "extends"))
        parent = str(own.pop("extends"))
        if parent in (name, *heirs):
            raise ConfigError(f"{place}: '{parent}' would extend itself; name another release")
        if not isinstance(releases.get(parent), dict):
            others = [each for each in releases if each != name]
            raise ConfigError(f"{place}: no release '{parent}'; {suggestion(parent, others)}")
        return overlay(whole(parent, name, *heirs), own)

    return written | {"releases": {name: whole(name) for name in releases}}


def _validate(
    source: Source,
    written: dict[str, Any],
    overrides: dict[str, object],
    added_tables: Mapping[str, Key[Any]],
) -> Settings:
    data = source.expand(written)
    if isinstance(data.setdefault("run", {}), dict):
        if data["run"].get("baseline") is False:  # a profile runs the candidate alone
            del data["run"]["baseline"]
        data["run"] |= overrides
        for key in overrides:
            source.unset.pop(("run", key), None)
    if isinstance(budget := data.get("budget"), dict):  # a profile lifts a limit with `false`
        data["budget"] = {key: value for key, value in budget.items() if value is not False}

    problems: list[str] = []
    added = {}
    for name in [name for name in data if name not in Tables.model_fields]:
        table = data.pop(name)
        if name not in added_tables:
            known = [*Tables.model_fields, *added_tables, "profiles"]
            problems.append(f"{source.place((name,))}: unknown table; {suggestion(name, known)}")
        elif not source.unset_under(name):
            try:
                context = {"root": source.path.parent}
                added[name] = added_tables[name].adapter.validate_python(table, context=context)
            except ValidationError as error:
                problems += source.problems(error, table, name)
    try:
        tables = Tables.model_validate(data)
    except ValidationError as error:
        problems += source.problems(error, data)
    if problems:
        privacy = Privacy()
        source.teach(privacy)
        raise ConfigError(*map(privacy.mask, problems))
    return Settings(source, tables, added, source.profile)
