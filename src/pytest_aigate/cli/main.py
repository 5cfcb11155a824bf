"""Finds the commands, and lists them by job. `frame.py` says how one is written."""

import gc
import sys
from importlib import import_module
from typing import Any

import click

from pytest_aigate.cli.frame import Refusal
from pytest_aigate.util import environment
from pytest_aigate.util.console import spell_out_missing_characters
from pytest_aigate.util.text import suggestion

_WHOLE_SENTENCE = 200  # room for a summary, so that click does not cut it off
_BY_JOB = {
    "Set up a project": ("init", "check", "schema"),
    "Make cases, and keep them good": (
        "import",
        "generate",
        "feedback",
        "approve",
        "audit",
        "lock",
    ),
    "Try out releases": ("compare", "replay", "record"),
    "Act on a verdict": ("show", "review", "accept", "regate"),
    "Test a judge": ("label", "calibrate"),
    "Run in CI": ("base", "merge", "github"),
    "Keep and share runs": ("history", "publish", "serve", "prune"),
}
_BY_MODULE = {
    "project": ("init", "check", "schema", "lock"),
    "cases": ("import", "feedback", "audit", "approve"),
    "verdicts": ("show", "review", "accept", "regate", "merge"),
    "github": ("base", "github"),
    "judges": ("label", "calibrate"),
    "history": ("history", "publish", "serve", "prune"),
    "releases": ("compare", "replay"),
}
"""The modules of `cli/commands` that hold several commands. Any other is named after its one."""
_NAMES = sorted(name for names in _BY_JOB.values() for name in names)


class _Commands(click.Group):
    """Imports a command's module, which defines `NAME_command`, only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _NAMES

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _NAMES:
            return None
        file = next((file for file, names in _BY_MODULE.items() if cmd_name in names), cmd_name)
        module = import_module(f"{__package__}.commands.{file}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        for each in (command, *getattr(command, "commands", {}).values()):
            each.short_help = each.get_short_help_str(_WHOLE_SENTENCE)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _NAMES))
        for job, names in _BY_JOB.items():
            commands = {name.ljust(width): self.get_command(ctx, name) for name in names}
            with formatter.section(job):
                formatter.write_dl([(n, c.short_help or "") for n, c in commands.items() if c])

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if not ctx.resilient_parsing and args[0] not in _NAMES:
            raise Refusal(f"no command '{args[0]}'; {suggestion(args[0], _NAMES)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        ctx.call_on_close(environment.remember())
        return super().invoke(ctx)

    def main(self, *args: Any, **options: Any) -> Any:
        spell_out_missing_characters(sys.stdout)
        gc.set_threshold(20_000)  # with the usual 700, collecting takes a tenth of the time
        return super().main(*args, **options)


click.UsageError.exit_code = Refusal.exit_code


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pytest-aigate")
def main() -> None:
    """Tools for deciding whether a new release of an AI application may ship.

    Start with `aigate init`. The gate itself is a pytest run:

    \b
      pytest --aigate-baseline=production --aigate-candidate=preview

    `aigate COMMAND --help` explains a command. Each exits 4 if an option or a file is wrong.
    """
