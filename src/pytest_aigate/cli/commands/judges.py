"""The commands that test a judge: `label export`, `label import` and `calibrate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import click

from pytest_aigate.cli import frame
from pytest_aigate.cli.frame import Invocation, Result
from pytest_aigate.cli.parameters import ExistingFile, ExistingPath, File, Folder
from pytest_aigate.util.text import counted, listed

_MOST_RATERS = 100


@frame.command(profile=True)
def export_command(
    invocation: Invocation,
    run: str = "last",
    *,
    raters: str = "3",
    size: Annotated[int, click.IntRange(2)] = 100,
    check: str | None = None,
    out: Folder = Path("labels"),
    format_: Literal["xlsx", "csv"] = "xlsx",
    known: ExistingFile | None = None,
    seed: int | None = None,
) -> Result:
    """Write a spreadsheet of sampled answers for each person to label.

    RUN is the run to sample, by default the last. A tenth of the rows have a known answer, to test
    the raters. No sheet shows the release, the case or the verdict.

    \b
      aigate label export --raters ana,ben --check faithfulness --size 50

    Options:
      --raters     Who labels: names separated by commas, or a number of people.
      --size       The number of rows in each sheet.
      --check KEY  The judged check to label. Default: the one that most cases use.
      --out        The folder to write.
      --format     The file type of the sheets.
      --known      Your own rows with known answers, to test the raters. They are written as for
                   `aigate calibrate`.
    """
    from pytest_aigate.store.runs import find_run
    from pytest_aigate.workbench.calibrate.export import Exporter
    from pytest_aigate.workbench.calibrate.labels import KEY_FILE

    names = [name.strip() for name in raters.split(",") if name.strip()]
    if raters.isdecimal() and len(raters) < 4:
        names = [f"rater-{number + 1}" for number in range(int(raters))]
    if not 0 < len(names) <= _MOST_RATERS:
        raise click.BadParameter(f"give 1 to {_MOST_RATERS} raters", param_hint="--raters")
    project = invocation.load_project()
    exporter = Exporter(project, find_run(project.root, run), check, seed)
    batch = exporter.write(out, names, size, f".{format_}", known)
    sheets = [str(out / f"{name}.{format_}") for name in names]
    tests = sum(item.known is not None for item in batch.items.values())
    rows = counted(len(batch.items), "row")
    lines = [f"Wrote {listed(sheets)}: {rows} for {batch.check}, {tests} with a known answer."]
    if exporter.other_checks and not check:
        lines.append(f"The run also has {listed(exporter.other_checks, 10)}; --check chooses.")
    lines.append(f"Give each rater their sheet, and keep {out / KEY_FILE} from them.")
    lines.append(f"When the sheets are back in that folder: aigate label import {out}")
    about = {"format": 1, "run_id": batch.run_id, "check": batch.check, "sheets": sheets}
    return Result(about | {"key": out / KEY_FILE, "rows": len(batch.items), "known": tests}, lines)


@frame.command(config=False)
def import_command(
    invocation: Invocation,
    sheets: Sequence[ExistingPath] = (),
    *,
    key: ExistingFile | None = None,
    out: File | None = None,
    keep_flagged: bool = False,
) -> Result:
    """Read the labelled sheets, and write the file for `aigate calibrate`.

    Each SHEET is a file or a folder, by default `labels`. A rater who gets under 85% of the
    known answers right is flagged, and left out.

    \b
      aigate label import labels

    Options:
      --key           The key that `label export` wrote. Default: key.json beside the sheets.
      --out           The file to write. Default: labels.jsonl beside the key.
      --keep-flagged  Keep the labels of raters who missed too many known answers.
    """
    from pytest_aigate.workbench.calibrate.gather import gather

    result = gather(sheets or [Path("labels")], key, out, keep_flagged)
    lines = []
    for rater in result.raters:
        line = f"{rater.name}: {rater.labelled} labelled, {rater.blank} blank"
        line += f", {rater.known_right} of {rater.known} known answers right"
        if rater.flagged:
            line += "; FLAGGED, " + ("but kept" if rater.used else "and left out")
        lines.append(line)
    agreement = "" if result.human_alpha is None else f"; human_alpha {result.human_alpha:.3f}"
    lines.append(f"Wrote {counted(result.rows, 'row')} to {result.path}{agreement}.")
    lines += [*result.notes, f"Next: aigate calibrate {result.path}"]
    return Result(result.model_dump(mode="json"), lines)


@click.group(
    "label",
    commands=[export_command, import_command],
    short_help="Have people label a run's answers, for calibration.",
)
def label_command() -> None:
    """Have people label a sample of a run's answers, to calibrate a judge.

    \b
      aigate label export --raters ana,ben,chi
      aigate label import labels
      aigate calibrate labels/labels.jsonl
    """


@frame.command(profile=True, short_help="Measure a judge against people's labels.")
def calibrate_command(
    invocation: Invocation,
    file: ExistingFile,
    *,
    check: str | None = None,
    rubric: str | None = None,
    live: bool = False,
    pass_mark: float | None = None,
) -> Result:
    """Measure how well a judge agrees with people.

    FILE is JSONL, CSV or xlsx. Each row has `id`, `human` (a label, or one for each rater), and
    either `judge` or the texts to judge now. Labels are scores, pass/fail, or A/B/tie. When every
    row is judged now, the result is kept in gate.calibration.json, and reports cite it.

    \b
      aigate calibrate labels/labels.jsonl
      aigate calibrate ratings.csv --rubric support --json

    Options:
      --check KEY    The judged check that the labels are about.
      --rubric TEXT  Judge every row by this rubric: its name, or one sentence.
      --live         Ask the judge about every row, even one that already holds its verdict.
      --pass-mark    The lowest score in the file that counts as a pass. Default: 4 out of 5, or 0.8
                     out of 1.
    """
    from pytest_aigate.workbench.calibrate.session import calibrate, describe_figures

    figures = calibrate(file, invocation.load_project, check, rubric, pass_mark, live=live)
    return Result(figures.model_dump(mode="json"), describe_figures(figures))
