"""Finds the commands. Each module imports its heavy parts when it runs, to keep --help quick."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import Any

import click

from pytest_aigate.errors import ConfigError

USAGE_ERROR = 4  # pytest's status for it; click's own, 2, would read as NEEDS_REVIEW
_COMMANDS = Path(__file__).parent / "commands"


class _Commands(click.Group):
    """`cli/commands/NAME.py` defines `command`. A trailing `_` avoids Python's keywords."""

    def _modules(self) -> dict[str, str]:
        return {path.stem.rstrip("_"): path.stem for path in _COMMANDS.glob("[a-z]*.py")}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = self._modules().get(cmd_name)
        return import_module(f"{__package__}.commands.{module}").command if module else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ConfigError as error:
            from pytest_aigate.privacy import Privacy
            from pytest_aigate.text import printable

            raise click.UsageError(printable(Privacy().mask_secrets(str(error)))) from None


click.UsageError.exit_code = USAGE_ERROR


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pytest-aigate")
def main() -> None:
    """Everything around the gate that is not a test run. To run the gate itself:

    \b
      pytest --aigate-baseline=production --aigate-candidate=preview
    """
