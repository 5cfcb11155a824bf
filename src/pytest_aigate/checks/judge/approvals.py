"""The calibrations that a project has kept, and what a report must say about them."""

from datetime import date
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from pytest_aigate.checks.judge.settings import FACT_CHECKER, JUDGE
from pytest_aigate.config.settings import Settings
from pytest_aigate.records.check_result import Caveat
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import read_text, write_whole
from pytest_aigate.util.models import Record
from pytest_aigate.util.text import counted, listed

LEAST_ROWS = 30


class DimensionCalibration(Record):
    calibrated: bool
    n: int
    kappa: float | None
    kappa_interval: tuple[float, float] | None


class Calibration(Record):
    subject: str
    """A check's key, or `rubric NAME`."""
    manifest_hash: str
    """A hash of the judge, prompts, rubric and version that were measured."""
    judges: list[str]
    on: date
    calibrated: bool
    n: int
    kappa: float | None
    pearson: float | None
    false_pass_rate: float | None
    human_alpha: float | None
    kappa_interval: tuple[float, float] | None = None
    dimensions: dict[str, DimensionCalibration] = Field(default_factory=dict)
    """The rubric's dimensions that raters scored. It is calibrated only if each of them is."""


class _File(Record):
    format: Literal[1, 2]
    calibrations: list[Calibration]


def calibration_path(settings: Settings) -> Path:
    """The file is beside gate.toml and is committed, since CI needs it. It holds no users' text."""
    return settings.source.path.with_suffix(".calibration.json")


def kept(settings: Settings) -> list[Calibration]:
    path = calibration_path(settings)
    try:
        return _File.model_validate_json(read_text(path)).calibrations if path.exists() else []
    except (ConfigError, ValidationError):
        fix = "restore it, or delete it and run `aigate calibrate` again"
        raise ConfigError(f"{path.name} is damaged or from a later version; {fix}") from None


def keep(new: list[Calibration], settings: Settings) -> None:
    """Add these calibrations. The others stay, since another profile may use another judge."""
    by_hash = {each.manifest_hash: each for each in (*kept(settings), *new)}
    ordered = sorted(by_hash.values(), key=lambda each: (each.subject, each.on))
    content = _File(format=2, calibrations=ordered).model_dump_json(indent=2)
    write_whole(calibration_path(settings), content + "\n")


def caveat(subject: str, manifest_hash: str, settings: Settings) -> Caveat:
    earlier = [each for each in kept(settings) if each.subject == subject]
    found = next((each for each in earlier if each.manifest_hash == manifest_hash), None)
    if found:
        kappa = "undefined" if found.kappa is None else f"{found.kappa:.2f}"
        if found.kappa_interval:
            kappa += " (95% interval {:.2f} to {:.2f})".format(*found.kappa_interval)
        why = f"kappa {kappa} on {counted(found.n, 'label')}, {found.on}"
        if found.n < LEAST_ROWS:  # format 1 approved any number
            why = f"it needs {LEAST_ROWS} labels, and has {why}"
        elif found.calibrated:
            parts = f", with {listed(list(found.dimensions))}" if found.dimensions else ""
            return Caveat(f"The judge is calibrated for {subject}{parts}: {why}.")
        elif short := [name for name, each in found.dimensions.items() if not each.calibrated]:
            why = f"it fell short for {listed(short)}, with {why} for the whole"
        else:
            why = f"it fell short, with {why}"
    elif earlier:
        why = "the judge, prompt or rubric has changed; run `aigate calibrate` again"
    else:
        why = "see `aigate calibrate`"
    # Not `settings[...]`: a judge that this run does not ask need not have its variables set.
    tables = (settings.added.get(each.name) for each in (JUDGE, FACT_CHECKER))
    required = any(table and table.require_calibrated for table in tables)
    return Caveat(f"The judge is not calibrated for {subject}: {why}.", needs_review=required)
