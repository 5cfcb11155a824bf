"""Sets up a revision to be called: its files, its variables, its packages and its release."""

import os
import os.path
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_aigate.calls.host import Placement
from pytest_aigate.cases.case import Case
from pytest_aigate.config.settings import Settings
from pytest_aigate.config.source import Source
from pytest_aigate.privacy.secrets import names_credential
from pytest_aigate.records.changes import CANNOT_START
from pytest_aigate.records.reply import Reply
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.releases.base import Call, Release
from pytest_aigate.releases.command import CommandRelease, command_of, find_program
from pytest_aigate.releases.git import application_files
from pytest_aigate.releases.git.changed_lines import ChangedLines
from pytest_aigate.releases.git.checkout import Checkout, is_installed, write_revision
from pytest_aigate.releases.git.dependencies import Dependencies, installed_in
from pytest_aigate.releases.git.earlier_settings import (
    GitSettings,
    UnusableRevision,
    candidate_then,
    part,
    with_profile,
)
from pytest_aigate.releases.git.earlier_variables import CANDIDATE, as_they_were
from pytest_aigate.releases.git.environments import Builder, Built, without_other_packages
from pytest_aigate.releases.git.repository import Revision
from pytest_aigate.releases.git.stray_files import StrayFiles
from pytest_aigate.releases.http import HttpRelease
from pytest_aigate.releases.python import HostedFunction, PythonRelease, activated, find_interpreter
from pytest_aigate.util import environment
from pytest_aigate.util.errors import ApplicationError, ConfigError
from pytest_aigate.util.text import counted, listed, map_texts

_PYTHON = re.compile(r"(python|pypy)[\d.]*(\.exe)?")
_NOT_PYTHON = ("node", "npm", "npx", "pnpm", "yarn", "tsx", "bun", "deno", "go", "cargo", "java")

_OF_PYTHON = re.compile(r"python|\.py$|corn$|^(uv|poetry|pipenv|pdm|flask|fastapi)$")
_CONTAINER_TOOLS = ("docker", "podman", "nerdctl", "kubectl")
_HOW_TO_BUILD = (
    "give the baseline's table an `install` command, or a `python` that has its packages"
)


class EarlierRelease:
    release: Release[Any]

    def __init__(
        self, git: Release[GitSettings], candidate: Release[Any], name: str, today: Settings
    ) -> None:
        self._git, self._candidate, self._root = git, candidate, git.root.resolve()
        self.revision = revision = Revision.find(git.root, git.settings.ref)
        self._settings = git.settings
        self._golden = today.run.golden
        self._of_cases = {self._root / self._golden}
        self.notes: list[str] = []
        self._built: Built | None = None
        self._differing = revision.differing_paths()
        self._why_it_cannot_start: str | None = None
        inherited = environment.at_start() | {CANDIDATE: name}
        earlier = as_they_were(inherited, revision, self._differing, git.settings.env)
        if set_back := sorted({name for name, _ in inherited.items() ^ earlier.items()}):
            self.notes.append(f"The baseline ran with {listed(set_back)} as its revision set that.")
        name_then = earlier.pop(CANDIDATE, None)
        self._variables = earlier | git.settings.env
        config = self._root / today.source.path.name
        text = revision.read(config.relative_to(revision.top).as_posix())
        source = Source(config, text, variables=self._variables)
        try:
            then = candidate_then(name, name_then, today, source)
            golden = part(with_profile(source, today.profile), "run").get("golden", "golden")
            self._of_cases.add(self._root / str(golden))
        except UnusableRevision as error:
            then, self._why_it_cannot_start = None, str(error)
        source.teach(git.resources.privacy)
        self._kind, self.keys = then or (candidate.kind, candidate.settings)

    def open(self, cases: Sequence[Case]) -> None:
        argv = command_of(self.keys)
        is_the_same_command = argv and self.keys == self._candidate.settings
        if is_the_same_command and Path(argv[0]).stem in _CONTAINER_TOOLS:
            raise ConfigError(
                f"the command starts {argv[0]}, whose image would be the "
                "candidate's; name the earlier image in a release of its own"
            )
        of_cases = {*self._of_cases, *(case.path for case in cases)}
        self.changed_lines = ChangedLines(self.revision, self._differing, of_cases)
        python = self._own_interpreter()
        links = self._own_links() if self._built else self._settings.link
        self._checkout = Checkout(self.revision, self._root, "baseline")
        try:
            write_revision(self.revision, self._checkout.top, self._root, links)
            if self._built and self._settings.install:
                self._checkout.add_what_was_built(self._built.files)
            started = self._git.resources.started
            self._strays = StrayFiles(self.revision, self._checkout, self._differing, started)
            keys = [value for name, value in self._variables.items() if names_credential(name)]
            self._strays.share(self._root / each for each in (*links, *filter(None, keys)))
            variables = self._variables | self.keys.env | self._settings.env
            variables |= self._strays.variables
            self.release = release_in(
                self._checkout, self._kind, self.keys, self._candidate, variables, python
            )
            self.release.resources = self._git.resources
            self.release.reply_hooks = self._git.reply_hooks
            self.release.open([case for case in cases if not case.files])  # see `answer`
        except BaseException:
            self._checkout.remove()
            raise
        if count := self.revision.commits_that_head_lacks():
            ref = self._settings.ref
            self.notes.append(
                f"The working tree lacks {counted(count, 'commit')} of {ref}, so what was mended "
                f"there looks broken here. Merge {ref}, or compare with git:{ref}..., the commit "
                "that this branch started from."
            )
        if lacking := self._strays.lacking():
            self.notes.append(
                f"The baseline ran without {listed(lacking)}, which git ignores. "
                "If that is data which it needs, name it under `link` in the baseline's table."
            )

    def _interpreter_of(self, keys: Any) -> str | None:
        """The interpreter that a release with these keys has today. None if that cannot be told."""
        if argv := command_of(keys):
            return _interpreter_of_command(argv, self._root)
        return find_interpreter(keys.python, self._root) if keys.python else sys.executable

    def _own_links(self) -> list[str]:
        """The `link` entries, without today's packages: this revision has its own."""

        def is_wanted(name: str) -> bool:
            is_shared = Path(name).name == "node_modules" and not self._settings.install
            return is_shared or not is_installed(self._root / name, self.revision.top)

        return list(filter(is_wanted, self._settings.link))

    def _builder(self, base: str | None) -> Builder:
        base = base or self._interpreter_of(self.keys) or sys.executable
        links = self._own_links()
        return Builder(self.revision, self._root, links, base, self._variables, self._golden)

    def _own_interpreter(self) -> str | None:
        """The revision's own interpreter, built if need be. None if it can use today's packages."""
        settings, candidate = self._settings, self._candidate
        today = self._interpreter_of(candidate.settings)
        variables = os.environ | candidate.settings.env
        if isinstance(candidate, PythonRelease) and not candidate.settings.python:
            variables |= {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        folders = application_files.code_folders(candidate)
        dependencies = Dependencies(
            self.revision, self._differing, folders, today or sys.executable, variables
        )
        if today:
            dependencies.require_the_candidate_to_have_them()
        words = [*command_of(self.keys)[:1], *application_files.command_words(candidate)]
        may_use_python = not command_of(self.keys) or _may_use_python(words)
        is_linked = any("node_modules" in Path(each).parts for each in settings.link)
        if not settings.install and (is_linked or not may_use_python):
            keys = dependencies.how_to_get_node_modules(self._root, settings.link)
            settings = self._settings = settings.model_copy(update=keys)
        if settings.install:
            return self._build_with_the_command(settings.install)
        if settings.python:
            return find_interpreter(settings.python, self._root)
        if may_use_python and dependencies.changed_for_python:
            return self._build_with_uv(dependencies, compares=today is not None)
        return None

    def _build_with_uv(self, dependencies: Dependencies, *, compares: bool) -> str:
        changed = listed(dependencies.changed_for_python, 3)
        try:
            self._built = built = self._builder(None).from_dependency_files(dependencies)
        except ConfigError as error:
            raise ConfigError(
                f"{changed} changed, and the revision's environment cannot be built: {error}; "
                + _HOW_TO_BUILD
            ) from None
        self.notes.append(f"The baseline ran on its own packages, since {changed} changed.")
        if compares:
            then = installed_in(built.python, without_other_packages(self._variables))
            now, asked = dependencies.installed_today, dependencies.changed_packages()
            shared = sorted(then.keys() & now.keys(), key=lambda name: (name not in asked, name))
            if moved := [f"{n} {then[n]} → {now[n]}" for n in shared if then[n] != now[n]]:
                self.notes.append(f"Packages that differ: {listed(moved, 8)}.")
            if alike := [f"{n} {now[n]}" for n in shared if n in asked and then[n] == now[n]]:
                self.notes.append(
                    f"Both releases ran on {listed(alike)}, which the baseline's files also allow."
                )
        return built.python

    def _build_with_the_command(self, argv: list[str]) -> str:
        """Run `install`, and return the interpreter to use.

        If `python` is a path inside the project, the command is expected to create it.
        """
        written = self._settings.python or ""
        is_made = bool(os.path.dirname(written) or written[:1] == ".") and written[0] not in "/~"
        given = find_interpreter(written, self._root) if written and not is_made else None
        try:
            self._built = built = self._builder(given).with_command(argv)
        except ConfigError as error:
            raise ConfigError(f"install: {error}; correct that command") from None
        self.notes.append("The baseline ran in the environment that its `install` command built.")
        root = built.files / self._root.relative_to(self.revision.top)
        if is_made:
            return find_interpreter(written, root)
        if given and (Path(given).parents[1] / "pyvenv.cfg").exists():
            return given
        made = [each / ".venv" for each in (root, built.files) if (each / ".venv").is_dir()]
        return find_interpreter(str(made[0]), root) if made else built.python

    async def start(self) -> None:
        """A revision that cannot start crashes on every call, since the change may mend it."""
        try:
            if not self._why_it_cannot_start:
                await self.release.start()
        except ConfigError as error:
            message = str(error).replace(str(self._checkout.root), "the revision")
            self._why_it_cannot_start = "; ".join([message, *self._what_it_may_lack()])
        self._strays.require_none()
        if self._why_it_cannot_start:
            self.notes.append(f"{CANNOT_START}: {self._why_it_cannot_start}.")
            return
        if isinstance(function := getattr(self.release, "function", None), HostedFunction):
            own = [self._checkout.top, *([self._built.folder] if self._built else [])]
            if not function.file or not any(map(Path(function.file).is_relative_to, own)):
                raise ConfigError(
                    f"{self.keys.target} comes from {function.file or 'Python itself'}, not from "
                    "the revision; commit it, or install it with `pip install -e`"
                )

    def _what_it_may_lack(self) -> Iterator[str]:
        if withheld := [n for n in environment.changed_since_start() if n not in self._variables]:
            yield f"if it needs {listed(withheld)}, which this run set, give its table an `env`"
        if self._built and not self._settings.install:
            yield "if it needs more packages, give its table an `install`"

    async def answer(self, call: Call) -> Reply:
        self._strays.share(file.path for file in call.files)
        try:
            return await self._answer(call)
        finally:
            try:
                self._strays.require_none()
                written = self._git.settings
                links = [Path(os.path.normpath(self._root / each)) for each in written.link]
                is_told = bool({"link", "install"} & written.model_fields_set)
                self._strays.require_none_unseen(links, has_been_told=is_told)
            except ConfigError as error:
                message = f"git:{self._settings.ref}: {error}"
                raise RunStopped(StopReason.BAD_CONFIGURATION, message) from None

    async def _answer(self, call: Call) -> Reply:
        if self._why_it_cannot_start:
            raise ApplicationError("the revision cannot start")
        function = getattr(self.release, "function", None)
        if call.files and function and not function.takes_files:  # the change may have added it
            raise ApplicationError(f"{self.keys.target} had no parameter named `files`")
        return await self.release.answer(call)

    async def close(self) -> None:
        try:
            await self.release.close()
        finally:
            self._checkout.remove()


def release_in(
    checkout: Checkout,
    kind: str,
    keys: Any,
    today: Release[Any],
    variables: dict[str, str],
    python: str | None,
) -> Release[Any]:
    """`today` is the release in the working tree. `python` is given if it has its own packages."""
    root, sources = today.root.resolve(), application_files.import_folders(today)
    variables = checkout.environment(variables, sources, has_own_packages=python is not None)
    if python:
        variables = without_other_packages(variables) | {"PYTHONPATH": variables["PYTHONPATH"]}
    if command_of(keys):
        argv = _command_as_it_was(command_of(keys), root, checkout, python)
        command: CommandRelease | HttpRelease
        if kind == "http":
            command = HttpRelease(keys.model_copy(update={"start": argv}), checkout.root)
            command.in_a_checkout = [checkout.name, keys.model_dump_json()], checkout.mark.fileno()
        else:
            command = CommandRelease(keys.model_copy(update={"argv": argv}), checkout.root)
        command.environment = activated(variables, python) if python else variables
        return command
    python = python or (keys.python and find_interpreter(keys.python, root))
    params = map_texts(keys.params, checkout.with_own_paths)
    function = PythonRelease(keys.model_copy(update={"params": params}), checkout.root)
    variables = activated(variables, python) if python else variables
    function.placement = Placement(python or sys.executable, variables, folder=checkout.root)
    return function


def _may_use_python(words: Sequence[str]) -> bool:
    """`words` are a command's. A shell script may run programs of both kinds."""
    others = [Path(w).stem in _NOT_PYTHON or "node_modules" in Path(w).parts for w in words]
    return not others[0] and (not any(others) or any(map(_OF_PYTHON.search, words)))


def _interpreter_of_command(argv: Sequence[str], root: Path) -> str | None:
    """The Python that the command uses today: its program, or the one in that script's `#!`."""
    program = find_program(argv[0], root)
    if program is None or _PYTHON.fullmatch(program.name):
        return str(program) if program else None
    with suppress(OSError), program.open("rb") as file:
        first_line = os.fsdecode(file.readline(1000))
        for word in first_line[2:].split() if first_line.startswith("#!") else ():
            if _PYTHON.fullmatch(os.path.basename(word)):
                return shutil.which(word)
    return None


def _command_as_it_was(
    argv: Sequence[str], root: Path, checkout: Checkout, python: str | None
) -> list[str]:
    """The command with its paths moved into the checkout.

    `root` is the folder of gate.toml in the working tree. If `python` is given, it replaces the
    interpreter that the command uses today.
    """

    def moved(argument: str) -> str:
        option, equals, value = argument.partition("=") if argument[:1] == "-" else ("", "", "")
        return option + equals + checkout.counterpart(value if option else argument)

    program, arguments = argv[0], list(map(moved, argv[1:]))
    today = find_program(argv[0], root.resolve())
    is_a_package = today is not None and is_installed(today, checkout.working_tree)
    if python and today and _interpreter_of_command(argv, root):
        if _PYTHON.fullmatch(today.name):
            return [python, *arguments]
        if (own := Path(python).with_name(today.name)).exists():
            return [str(own), *arguments]
        is_in_the_repository = os.path.dirname(program) and not is_a_package
        return [python, moved(program if is_in_the_repository else str(today)), *arguments]
    # An `install` command may have given the revision a program of its own in that place.
    if os.path.dirname(program) and today and is_a_package:
        own = checkout.top / today.relative_to(checkout.working_tree)
        return [str(own if own.exists() and checkout.has_additions else today), *arguments]
    return [moved(program), *arguments]
