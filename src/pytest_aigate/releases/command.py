"""A release that is a command: JSON on stdin, the reply on stdout."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from pytest_aigate.calls.files.attachment import Attachment
from pytest_aigate.calls.files.streaming import StreamedBody
from pytest_aigate.calls.processes import Argv, OutputTooLarge, run_process
from pytest_aigate.cases.case import Case
from pytest_aigate.privacy.secrets import names_credential
from pytest_aigate.releases.base import Call, Release, ReleaseSettings, S, Variables
from pytest_aigate.releases.mapping import ReplyMapping, map_reply
from pytest_aigate.replies.bodies import parse_body
from pytest_aigate.util.errors import (
    MAX_REPLY_BYTES,
    ApplicationError,
    ConfigError,
    InfrastructureError,
    too_large,
)
from pytest_aigate.util.text import clip, describe, digest, quoted

TEMPORARY_FAILURE = 75  # EX_TEMPFAIL of sysexits.h
_SCRIPTS = (".py", ".js", ".mjs", ".ts", ".rb", ".sh")


class CommandSettings(ReleaseSettings):
    argv: Argv
    """Run in the folder of gate.toml, with no shell."""
    reply: ReplyMapping = {}
    """A JSONPath for each reply key."""
    env: Variables = {}
    """Environment variables for this release alone."""


def command_of(keys: object) -> list[str]:
    """The command among a release's settings. It is empty if they have none."""
    return getattr(keys, "argv", None) or getattr(keys, "start", None) or []


def search_path(variables: Mapping[str, str]) -> str:
    """It ends beside pytest's interpreter, whose environment an editor may not have activated."""
    return os.pathsep.join([*os.get_exec_path(variables), os.path.dirname(sys.executable)])


def find_program(name: str, root: Path, variables: Mapping[str, str] = os.environ) -> Path | None:
    path = search_path(variables)
    found = shutil.which(root / name if os.path.dirname(name) else name, path=path)
    return Path(os.path.abspath(found)) if found else None


class RunsACommand(Release[S]):
    """A release whose settings may hold a command, and have `env` for it."""

    takes_files = True
    environment: Mapping[str, str] | None = None
    """Set it before `open` to give the command these variables and no others."""

    def secrets(self) -> list[str]:
        """The values of arguments such as `--token VALUE` and `API_KEY=VALUE`."""
        argv = command_of(self.settings)
        pairs = [(name, value) for name, value in pairwise(argv) if name[:1] == "-"]
        pairs += [(name, value) for name, _, value in (each.partition("=") for each in argv)]
        return [value for name, value in pairs if "=" not in name and names_credential(name)]

    def manifest(self) -> dict[str, str]:
        """A hash of the scripts that the command names, so that a resumed run notices an edit."""
        named = (self.root / each for each in command_of(self.settings) if each.endswith(_SCRIPTS))
        scripts = [path for path in named if os.path.isfile(path)]
        return {"content_hash": digest([each.read_bytes() for each in scripts])} if scripts else {}

    def variables(self) -> Mapping[str, str]:
        own: dict[str, str] = vars(self.settings)["env"]
        return os.environ | own if self.environment is None else self.environment

    def command(self) -> list[str]:
        """With its program found, since Windows would look only for an .exe: npx is npx.cmd."""
        program, *arguments = command_of(self.settings)
        if not (found := find_program(program, self.root, self.variables())):
            raise ConfigError(
                f"the command '{program}' is not an executable on PATH or under {self.root}; "
                "install it or correct its name"
            )
        return [str(found), *arguments]


class CommandRelease(RunsACommand[CommandSettings]):
    kind = "command"
    settings_model = CommandSettings
    short_form = "cmd:COMMAND"
    short_form_key = "argv"

    def open(self, cases: Sequence[Case]) -> None:
        self._argv = self.command()

    async def call(self, call: Call) -> object:
        line = quoted(call.payload(Attachment.marker)) + "\n"
        request = StreamedBody(line, call.files) if call.files else line.encode()
        variables = {**self.variables(), "TRACEPARENT": call.traceparent}
        variables.pop("TRACESTATE", None)  # it belongs to the trace that pytest itself is in
        if sys.platform == "win32":  # where a Python script's pipes are not UTF-8 by default
            variables.setdefault("PYTHONIOENCODING", "utf-8")
        try:
            done = await run_process(self._argv, request, self.root, MAX_REPLY_BYTES, variables)
        except OutputTooLarge:
            raise too_large() from None
        except OSError as error:
            raise InfrastructureError(f"the command did not start: {describe(error)}") from None
        if done.status:
            last_lines = " ".join(done.stderr.strip().splitlines()[-3:])
            message = f"exit status {done.status}: {clip(last_lines, 1000)}".removesuffix(": ")
            kind = InfrastructureError if done.status == TEMPORARY_FAILURE else ApplicationError
            raise kind(message)
        body = parse_body(done.stdout.removesuffix("\n").removesuffix("\r"))
        return map_reply(self.settings.reply, body, call.input)
