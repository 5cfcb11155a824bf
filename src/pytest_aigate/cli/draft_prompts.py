"""Shows a person each draft with its checks, and asks what they decide."""

import sys
from contextlib import suppress

import click

from pytest_aigate.cli.frame import echo_facts
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import printable
from pytest_aigate.workbench.drafts.approving import Approval, Pending

_KEYS = "[a]pprove, [r]eject, [s]kip, add a [c]heck, [1-9] drop one, [q]uit"


def walk(session: Approval) -> None:
    """Ask about each draft. Quitting, Ctrl-C and the end of input all keep what was decided."""
    with suppress(click.Abort, KeyboardInterrupt, EOFError):
        for number, case in enumerate(session.drafts, 1):
            if not _decide(session, session.open(case), f"{number:,} of {len(session.drafts):,}"):
                return


def _decide(session: Approval, draft: Pending, position: str) -> bool:
    """Returns whether to go on to the next draft."""
    _show(draft, position)
    while (key := _key()) not in ("s", "q"):
        numbered = {str(number): name for number, name in enumerate(draft.checks, 1)}
        try:
            if key in ("a", "r"):
                (session.approve if key == "a" else session.reject)(draft)
                return True
            if key == "c":
                typed = click.prompt("Check, such as contains: 30 days", "", show_default=False)
                if typed.strip():
                    session.add_check(draft, typed)
            elif key in numbered:
                session.drop_check(draft, numbered[key])
            else:
                continue
            _show(draft, position)
        except ConfigError as error:
            click.secho(printable(f"Not done: {error}"), fg="red", err=True)
    return key == "s"


def _key() -> str:
    """On a terminal one key is enough. Otherwise a line is read, and the end of input quits."""
    click.echo(f"{_KEYS}: ", nl=False, err=True)
    key = (click.getchar() if sys.stdin.isatty() else sys.stdin.readline() or "q").strip().lower()
    click.echo(key if key.isalnum() else "", err=True)
    return key


def _show(draft: Pending, position: str) -> None:
    click.secho(printable(f"\n{draft.case.id}  ({position})"), bold=True, err=True)
    echo_facts(draft.facts(), label_width=9, err=True)
