"""The environment variables that a revision would have had.

pytest is started with today's. An editor may have exported them from .env, and a workflow or a
Makefile may have set them, so an edit to such a file would otherwise reach both releases.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from string import Template

from pytest_aigate.privacy.secrets import names_credential
from pytest_aigate.releases.git.repository import Revision
from pytest_aigate.util.environment import is_ci
from pytest_aigate.util.errors import ConfigError

CANDIDATE = "--aigate-candidate"
"""The name under which that option's value is treated like a variable."""
DOTENV_FILE = re.compile(r"(.*/)?(\.env(rc|\..*)?|[^/]*\.env)")
MAY_START_THE_GATE = re.compile(
    r"(.*/)?(\.[\w-]+/.*\.ya?ml|[^/]*(ci|pipelines?)\.ya?ml|Jenkinsfile|Makefile|[Jj]ustfile"
    r"|Taskfile\.ya?ml|noxfile\.py|[^/]*\.sh)"
)
_SAMPLES = (".example", ".sample", ".template")
_IN_DOTENV = re.compile(
    r"(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*"  # the name
    r"""(?:"([^"]*)"|'([^']*)'|(.*?)(?:[ \t]+#.*)?\s*?$)"""  # the value, in quotes or without
)
_VALUE = r"""(?:"([^"\n]*)"|'([^'\n]*)'|((?:\$\{\{.*?\}\}|\$\{\w+\}|[^\s"';,}])+))"""
_IN_A_SCRIPT = (
    re.compile(r"""(?m)^[ \t]*([A-Z_0-9]+|candidate):[ \t]+(?:"(.*)"|'(.*)'|(.*?))(?: +#.*)? *$"""),
    re.compile(rf"(?<![\w-])([A-Z][A-Z_0-9]*)(?:=| [:?]?= ){_VALUE}"),
    re.compile(rf"[{{,] *([A-Z][A-Z_0-9]*): +{_VALUE}"),
    re.compile(rf"--aigate-(candidate)[= ]{_VALUE}"),
)
_OF_THE_MACHINE = re.compile(r"PATH|HOME|CI|VIRTUAL_ENV|(GITHUB|RUNNER|PIP|UV|PYTEST|AIGATE)_.*")


def as_they_were(
    variables: Mapping[str, str], revision: Revision, differing: Iterable[str], own: Iterable[str]
) -> dict[str, str]:
    """The variables, with each that an edited file has set put back as the revision had it.

    `own` names those that the baseline's table sets. Raises ConfigError if the earlier value of
    another cannot be known.
    """
    earlier: dict[str, str | None] = dict(variables)
    for path in filter(DOTENV_FILE.fullmatch, differing):
        if path in revision.files and not path.endswith(_SAMPLES):
            today = _dotenv_settings(revision.read_today(path), variables)
            then = _dotenv_settings(revision.read(path), variables)
            earlier |= {n: then.get(n) for n, value in today.items() if variables.get(n) == value}
    for path, before in _edited_scripts(revision, differing, variables):
        new, old = _set_in(revision.read_today(path), variables), _set_in(before, variables)
        for name in {name for name, _ in {*new} ^ {*old}} - {*own}:
            gone = [value for each, value in old if each == name and (each, value) not in new]
            added = [value for each, value in new if each == name and (each, value) not in old]
            kept = [value for each, value in old if each == name]
            # Where the file alone does not give the value, only CI is taken to be running it.
            is_unseen = not added or (name in variables and any("$" in each for each in added))
            if variables.get(name) in added or (is_unseen and is_ci()):
                earlier[name] = _the_one_value(gone or kept, name, path)
    return {name: value for name, value in earlier.items() if value is not None}


def _the_one_value(values: list[str], name: str, path: str) -> str | None:
    if len(set(values)) > 1 or any("$" in each for each in values):
        raise ConfigError(
            f"{path} now sets {name} in another way, and its earlier value cannot be told from the "
            "file; give that value under `env` in a [releases] table of the kind git"
        )
    return values[0] if values else None


def _edited_scripts(
    revision: Revision, differing: Iterable[str], variables: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """Each edited file that may have started this run, with its earlier text."""
    running = variables.get("GITHUB_WORKFLOW_REF", "")

    def is_in_use(path: str, text: str) -> bool:
        if running and path.startswith(".github/workflows/") and "workflow_call" not in text:
            return f"/{path}@" in running
        return "aigate" in text or "pytest" in text

    paths = list(filter(MAY_START_THE_GATE.fullmatch, differing))
    deleted = [revision.read(path) for path in paths if not revision.read_today(path)]
    renamed = next((text for text in deleted if "aigate" in text), "")
    for path in paths:
        # A new file has replaced no value, as in the pull request that adds the gate.
        if is_in_use(path, revision.read_today(path)) and (text := revision.read(path) or renamed):
            yield path, text


def _set_in(script: str, variables: Mapping[str, str]) -> list[tuple[str, str]]:
    """The names and values in a workflow, a Makefile or a shell script, but for credentials."""
    script = re.sub(r"(?m)^\s*#.*|\r", "", script)
    script = re.sub(r"\$\{\{ *github\.workspace *\}\}", "${GITHUB_WORKSPACE}", script)
    found = (each for pattern in _IN_A_SCRIPT for each in pattern.findall(script))
    return [
        (CANDIDATE if name == "candidate" else name, Template(value).safe_substitute(variables))
        for name, *spellings in found
        if "{{ github." not in (value := "".join(spellings))  # the event is the same for both
        if not (_OF_THE_MACHINE.fullmatch(name) or names_credential(name))
    ]


def _dotenv_settings(text: str, variables: Mapping[str, str]) -> dict[str, str]:
    """The variables that a file sets. Outside single quotes, a value can refer to others."""
    found: dict[str, str] = {}
    for name, in_double_quotes, in_single_quotes, bare in _IN_DOTENV.findall(text):
        expanded = Template(in_double_quotes or bare).safe_substitute(variables, **found)
        found[name] = in_single_quotes or expanded
    return found
