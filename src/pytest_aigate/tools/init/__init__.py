"""The files of a new project. Those beside this module are copied into it."""

import json
import os.path
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from pytest_aigate.cases.golden_set import case_files, holding_cases, shown_path
from pytest_aigate.config.locate import CONFIG_NAME, golden_folder
from pytest_aigate.config.source import Source
from pytest_aigate.releases.git.earlier_settings import KINDS, part, with_profile
from pytest_aigate.releases.git.repository import default_branch
from pytest_aigate.run.extensions import Extensions
from pytest_aigate.run.hooks_without_pytest import listed_paths
from pytest_aigate.tools import schema
from pytest_aigate.tools.init import services
from pytest_aigate.tools.init.installing import install_commands
from pytest_aigate.util.errors import ConfigError

PROFILE = "pr"
_WORKFLOW = ".github/workflows/ai-quality-gate.yml"
_COMMAND = "pytest golden --aigate-require-verdict"
_PROFILE_WITH_NO_KEY = (
    "${{ (github.event.pull_request.head.repo.fork || github.actor == 'dependabot[bot]') "
    "&& '--aigate-profile=fork' || '' }}"
)
_OPTIONS_TO_UNDO = {
    "--cov": "--no-cov",
    "--disable-socket": "--force-enable-socket",
    "--allow-hosts": "--force-enable-socket",
    "--timeout": "--timeout=0",
}

_UNGUARDED = (
    "conftest.py",
    "gate.toml",
    "gate.decisions.json",
    f"/{_WORKFLOW}",
    "/.github/CODEOWNERS",
)
_NO_SCHEMAS_IN_GIT = "# For editors. In a new clone, `aigate schema` writes them.\naigate-*.json\n"
_SPARE_FOLDER = "aigate-cases"


def _top_of(root: Path) -> Path:
    """GitHub looks for workflows only at the top of a repository."""
    return next((each for each in (root, *root.parents) if os.path.exists(each / ".git")), root)


def git_baseline(root: Path) -> str:
    return f"git:origin/{default_branch(_top_of(root))}"


class Workflow:
    """The workflow that `aigate init --github` writes, fitted to the project."""

    def __init__(self, root: Path, settings: str) -> None:
        """`settings` is the text of the project's gate.toml."""
        self._root = Path(os.path.abspath(root))
        self._top = _top_of(self._root)
        self._tables: dict[str, Any] = {}
        with suppress(ConfigError):  # a run says what is wrong with it
            self._tables = with_profile(Source(root / CONFIG_NAME, settings), PROFILE)
        self._run = part(self._tables, "run")
        self._installing, self._not_installed = install_commands(self._root, self._top, settings)

    @property
    def path(self) -> str:
        """The workflow's path, relative to the folder of gate.toml."""
        return Path(os.path.relpath(self._top / _WORKFLOW, self._root)).as_posix()

    def _kind_of(self, side: str) -> str:
        name = str(self._run.get(side, ""))
        table = part(part(self._tables, "releases"), name)
        kind = str(table.get("kind", name.partition(":")[0]))
        return "command" if kind == "cmd" or table.get("start") else kind.lower()

    def _command(self) -> str:
        words = ["pytest", str(self._run.get("golden", "golden")), "--aigate-require-verdict"]
        if "golden" not in self._run and "datasets" in self._tables:  # it may have no folder
            del words[1]
        if PROFILE in part(self._tables, "profiles"):
            words.append(f"--aigate-profile={PROFILE}")
        if self._kind_of("candidate") in KINDS and "baseline" not in self._run:
            words.append(f"--aigate-baseline={git_baseline(self._root)}")
        folders = {self._root, self._top}
        usual = {each.partition("=")[0] for at in folders for each in listed_paths(at, "addopts")}
        words += [undo for option, undo in _OPTIONS_TO_UNDO.items() if option in usual]
        return shlex.join(dict.fromkeys(words))

    def text(self) -> str:
        text = (files("pytest_aigate.reports") / "workflow.yml").read_text("utf-8")
        text = text.replace('"3.12"', '"{}.{}"'.format(*sys.version_info))
        text = text.replace(
            "pip install -r requirements.txt", "\n          ".join(self._installing)
        )
        if "reuse" in self._tables:
            text = self._with_reuse(text)
        text = text.replace(_COMMAND, self._command())
        if self._root == self._top:
            return text
        folder = self._root.relative_to(self._top).as_posix()
        defaults = f"    defaults:\n      run:\n        working-directory: {json.dumps(folder)}\n"
        text = text.replace("    steps:\n", f"{defaults}    steps:\n")
        text = text.replace("'.aigate/", "'{}/.aigate/".format(folder.replace("'", "''")))
        return re.sub("(?<=path: ).+", lambda path: json.dumps(f"{folder}/{path[0]}"), text)

    def _with_reuse(self, text: str) -> str:
        restore, save = _text("reuse_steps.yml").split("---\n")
        push = f"  push:\n    branches: [{json.dumps(default_branch(self._top))}]\n"
        for line, before in (
            ("  merge_group:", push),
            ("      # `aigate base`", restore),
            ("      - name: Publish", save),
        ):
            text = text.replace(line, before + line)
        # An SDK does not start without some key, even if no request is sent.
        text = text.replace("_API_KEY }}", "_API_KEY || 'none' }}")
        if "fork" in part(self._tables, "profiles"):
            text = text.replace(_COMMAND, f"{_COMMAND} {_PROFILE_WITH_NO_KEY}")
        return text

    def advice(self) -> Iterator[str]:
        if self._not_installed:
            yield self._not_installed
        if self._kind_of("candidate") in KINDS and not self._run.get("watch"):
            has_another = self._kind_of("baseline") not in ("git", "")
            baseline = f'baseline = "{git_baseline(self._root)}" and ' if has_another else ""
            yield (
                f"To pass an unrelated pull request with no call, set {baseline}"
                f'watch = ["**", "!README.md"] under [run] in {CONFIG_NAME}.'
            )
        if self._kind_of("candidate") == "python" and "reuse" not in self._tables:
            yield (
                "To pay only for the cases that a change touches, and to let forks and bots pass "
                f"with no key, add these to {CONFIG_NAME}, and have the workflow written again:"
            )
            yield from ("  [reuse]", "  [profiles.fork]", "  reuse.live_share = 0")
            if PROFILE in part(self._tables, "profiles"):
                yield f"  # and the keys of [profiles.{PROFILE}], whose place it takes"
        yield "The gate cannot guard these files. Name their reviewers in .github/CODEOWNERS:"
        yield from (f"  {pattern} @OWNER" for pattern in _UNGUARDED)


@dataclass(frozen=True)
class Starter:
    files: dict[str, str]
    """The text of each file, by its path in the project."""
    next_steps: list[tuple[str, str]]
    """A command, and what it shows."""
    advice: Sequence[str] = ()


def starter(root: Path, extensions: Extensions, *, github: bool) -> Starter:
    """The files for a new project. The demo is added only if it cannot mix with the user's own."""
    config, golden = root / CONFIG_NAME, root / "golden"
    texts: dict[str, str] = {}
    if config.exists():
        golden = golden_folder(config) or golden
        steps = [(_pytest(root, golden), "runs the gate")]
    elif holding_cases(case_files(golden)):
        texts[CONFIG_NAME] = _text("own_cases.toml")
        command = f"{_pytest(root, golden)} --aigate-candidate=REL"
        steps = [(command, "gates your cases; or name the releases in gate.toml")]
    else:
        if golden.exists() and (golden.is_file() or any(golden.iterdir())):
            golden = root / _SPARE_FOLDER  # other tools keep their "golden files" there
        texts = {
            CONFIG_NAME: _text("gate.toml").replace('"golden"', f'"{golden.name}"'),
            f"{golden.name}/demo.yaml": _text("demo.yaml"),
            "aigate_demo.py": _text("aigate_demo.py"),
        }
        run = _pytest(root, golden)
        steps = [
            (run, "PASS: the candidate may ship"),
            (f"{run} --aigate-candidate=python:aigate_demo:broken", "FAIL, and where"),
        ]
    for name, text in schema.schema_files(extensions).items():
        texts[(schema.FOLDER / name).as_posix()] = text
    texts[(schema.FOLDER / ".gitignore").as_posix()] = _NO_SCHEMAS_IN_GIT
    texts[".vscode/settings.json"] = _vscode_settings(root, golden)
    if CONFIG_NAME in texts:
        if table := services.table_for(root):
            texts[CONFIG_NAME] += table
            command = f"{_pytest(root, golden)} --aigate-candidate=app --aigate-baseline=git:HEAD"
            steps.append((command, "gates your edits, once [releases.app] and the cases fit"))
        texts[CONFIG_NAME] = texts[CONFIG_NAME].replace("git:origin/main", git_baseline(root))
    if not github:
        return Starter(texts, steps)
    workflow = Workflow(root, texts.get(CONFIG_NAME) or Source.read(config).text)
    texts[workflow.path] = workflow.text()
    return Starter(texts, steps, list(workflow.advice()))


def _text(name: str) -> str:
    return (files(__name__) / name).read_text("utf-8")


def _paths_to_test(root: Path, golden: Path) -> list[str]:
    """Empty if a bare `pytest` finds the cases. With `testpaths` set, it may not."""
    paths = listed_paths(root, "testpaths")
    is_found = not paths or any(golden.is_relative_to(root / each) for each in paths)
    return [] if is_found else [*paths, shown_path(golden, root)]


def _pytest(root: Path, golden: Path) -> str:
    return shlex.join(["pytest", *_paths_to_test(root, golden)[-1:]])


def _vscode_settings(root: Path, golden: Path) -> str:
    cases_schema, folder = (schema.FOLDER / schema.CASES_FILE).as_posix(), shown_path(golden, root)
    settings: dict[str, object] = {
        "python.testing.pytestEnabled": True,
        "yaml.schemas": {f"./{cases_schema}": [f"{folder}/**/*.yaml", f"{folder}/**/*.yml"]},
    }
    if paths := _paths_to_test(root, golden):
        settings["python.testing.pytestArgs"] = [f"--override-ini=testpaths={shlex.join(paths)}"]
    return json.dumps(settings, indent=2) + "\n"
