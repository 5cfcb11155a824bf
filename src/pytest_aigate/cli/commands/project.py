"""The commands that set a project up: `init`, `check`, `schema` and `lock`."""

import os
from contextlib import suppress
from pathlib import Path

from pytest_aigate.cli import frame
from pytest_aigate.cli.frame import Invocation, Result
from pytest_aigate.cli.parameters import Folder
from pytest_aigate.config.locate import CONFIG_NAME
from pytest_aigate.util.command_lines import shell_word, typed_path
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import blaming
from pytest_aigate.util.text import counted


@frame.command(config=False)
def init_command(
    invocation: Invocation, folder: Folder = Path(), *, github: bool = False
) -> Result:
    """Start a gate that runs at once, with no key.

    Writes gate.toml, three cases, a stand-in application and schemas for editors into FOLDER, by
    default the current one. A file that exists is never changed.

    \b
      aigate init --github

    Options:
      --github  Add a GitHub workflow that gates pull requests.
    """
    from pytest_aigate.run.extensions import Extensions
    from pytest_aigate.run.hooks_without_pytest import plugin_manager
    from pytest_aigate.tools.init import starter

    root = folder.absolute()
    plan = starter(root, Extensions(plugin_manager(root / CONFIG_NAME)), github=github)
    kept = [name for name in plan.files if os.path.lexists(root / name)]
    written = [name for name in plan.files if name not in kept]
    # gate.toml is written last, so that a second try after an error starts the same project.
    for name in sorted(written, key=lambda name: name == CONFIG_NAME):
        with blaming(folder / name, "remove what is in its way, and run this again"):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            with (root / name).open("x", encoding="utf-8") as file:
                file.write(plan.files[name])

    steps = plan.next_steps
    if root.resolve() != Path.cwd().resolve():
        steps = [(f"cd {shell_word(str(folder))}", ""), *steps]
    lines = [
        f"{'Kept ' if name in kept else 'Wrote'} {os.path.normpath(folder / name)}"
        for name in plan.files
    ]
    lines.append("\nNext:")
    width = max(len(step) for step, _ in steps)
    lines += [f"  {step:<{width}}  # {shows}" if shows else f"  {step}" for step, shows in steps]
    if "aigate_demo.py" in written:
        lines.append("Then name your own application in gate.toml, and replace the demo's cases.")
    lines += plan.advice
    return Result({"written": written, "kept": kept, "next": [step for step, _ in steps]}, lines)


@frame.command(profile=True)
def check_command(invocation: Invocation, *, strict: bool = False) -> Result:
    """Look for mistakes in gate.toml, the cases and gate.lock.

    No release or judge is called. Every profile is checked, unless one is named. Exits 4 if a run
    would be refused, and 1 if it would stop before its first call, as on a changed case.

    \b
      aigate check --profile nightly

    Options:
      --strict  Exit 1 on a warning too.
    """
    from pytest_aigate.tools.check import check

    found = check(
        lambda name: Invocation(invocation.config, name).load_project(), invocation.profile
    )
    status = 4 if found.errors else int(bool(found.stops or (strict and found.warnings)))
    return Result({"ok": status == 0} | vars(found), found.lines(), status)


@frame.command()
def schema_command(invocation: Invocation, *, out: Folder | None = None) -> Result:
    """Write JSON Schemas of case files and gate.toml, for editors.

    They include the checks, metrics and release kinds of your plugins, so run it again when those
    change.

    \b
      aigate schema

    Options:
      --out  The folder to write to. Default: .schemas, beside gate.toml.
    """
    from pytest_aigate.run.extensions import Extensions
    from pytest_aigate.run.hooks_without_pytest import plugin_manager
    from pytest_aigate.run.loading import Project
    from pytest_aigate.tools import schema
    from pytest_aigate.util.files import write_whole

    path = invocation.config_path
    manager, metrics = plugin_manager(path), []
    with suppress(ConfigError):  # files with mistakes are the ones that need a schema most
        project = Project(path, manager)
        metrics = list(project.metrics.values()) if project.infos else []
    folder = out or path.parent / schema.FOLDER
    written = []
    for name, text in schema.schema_files(Extensions(manager), metrics).items():
        with blaming(folder, "choose another --out"):
            folder.mkdir(parents=True, exist_ok=True)
            write_whole(folder / name, text)
        written.append(typed_path(folder / name))
    return Result({"written": written}, [f"Wrote {name}" for name in written])


@frame.command(profile=True)
def lock_command(invocation: Invocation, *, bump: bool = False) -> Result:
    """Freeze the approved cases in gate.lock.

    From then on a changed, added or deleted case stops a run before any call, until it is locked
    again. A changed case needs a new `version` first. Commit gate.lock.

    \b
      aigate lock --bump

    Options:
      --bump  Raise the version of each changed case in its file.
    """
    from pytest_aigate.tools.lock import lock

    locked = lock(invocation.load_project({"datasets": []}), bump=bump)
    lines = [f"{name} is now at version {version}." for name, version in locked.bumped.items()]
    drift = f" ({locked.drift.describe() or 'nothing changed'})" if locked.drift else ""
    lines.append(f"Locked {counted(locked.cases, 'case')} in {locked.path.name}{drift}.")
    return Result(locked, [*lines, *locked.notes])
