"""The `code` check. A model's code runs only through a command that the user configured.

A reply's code and a case's tests are joined into a program that prints a token at its end. The exit
status alone would pass code that exits with 0 before any test has run.
"""

import ast
import asyncio
import os
import re
import secrets
import shutil
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import JsonValue, model_validator

from pytest_aigate.calls.processes import Argv, Finished, OutputTooLarge, run_process
from pytest_aigate.calls.resources import Resources
from pytest_aigate.checks.base import Evaluator, Sample
from pytest_aigate.checks.rules.shorthand import short_for
from pytest_aigate.checks.rules.visible_text import fenced_blocks
from pytest_aigate.config.settings import Settings
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.records.metrics import Metric
from pytest_aigate.util.errors import ConfigError, EvaluatorError
from pytest_aigate.util.models import AnyCase, Key, Positive, PositiveCount, SomeTexts, Strict
from pytest_aigate.util.text import clip, describe, digest

_PYTHON = """\
import linecache, sys, types
module = sys.modules["solution"] = types.ModuleType("solution")
names = vars(module)
def run(source, file):
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    exec(compile(source, file, "exec"), names)
try:
    run({code!a}, "solution.py")
    before, names["__name__"] = dict(names), "__main__"
    run({tests!a}, "tests.py")
    for name, test in list(names.items()):
        if test is before.get(name) or getattr(test, "__module__", "") != "__main__":
            continue
        if isinstance(test, type) and hasattr(test, "skipTest"):
            __import__("unittest").defaultTestLoader.loadTestsFromTestCase(test).debug()
        elif isinstance(test, type) and name.startswith("Test"):
            for method in dir(test):
                method.startswith("test") and getattr(test(), method)()
        elif name.startswith("test") and callable(test):
            result = test()
            isinstance(result, types.CoroutineType) and __import__("asyncio").run(result)
except BaseException as error:
    import traceback
    places = [p for p in traceback.extract_tb(error.__traceback__) if p.filename == "tests.py"]
    at = " at `%s`" % places[-1].line if places else ""
    sys.stderr = sys.__stderr__
    sys.exit("\\n" + " ".join(traceback.format_exception_only(type(error), error)[-1].split()) + at)
print({token!a}, file=sys.__stdout__)
"""


class Language(NamedTuple):
    fences: tuple[str, ...]
    template: str
    compile_only: str
    """Prints the token if the code compiles, and runs none of it."""


LANGUAGES = {
    "python": Language(
        ("python", "python3", "py"),
        _PYTHON,
        'compile({code!a}, "solution.py", "exec")\nprint({token!a})\n',
    ),
    # console.assert only prints, so a test that used it could never fail.
    "javascript": Language(
        ("javascript", "js", "node"),
        ";console.assert = (ok, why) => {{ if (!ok) throw Error(why ?? 'Assertion failed') }};\n"
        "{code}\n;\n{tests}\n;console.log('{token}');\n",
        ";console.log('{token}');process.exit(0);\n{code}\n",
    ),
}


def check_python_tests(tests: str) -> None:
    """Raise ValueError for tests that could not fail, or could not pass."""
    try:
        tree = ast.parse(tests)
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"the tests are not Python ({error}); correct them") from None
    for node in ast.walk(tree):
        called = ast.unparse(node.func) if isinstance(node, ast.Call) else None
        if called in ("unittest.main", "pytest.main"):
            raise ValueError(f"remove {called}(); the tests are run for you")
    if not any(map(_can_fail, tree.body)):
        raise ValueError("these tests run nothing; write an assert, or call what they define")


def _can_fail(statement: ast.stmt) -> bool:
    match statement:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
            return name.startswith("test")
        case ast.ClassDef(name=name, bases=bases):
            is_suite = name.startswith("Test") or any("TestCase" in ast.unparse(b) for b in bases)
            return is_suite and any(map(_can_fail, statement.body))
        case ast.Expr(value=value):
            return isinstance(value, ast.Call)
    return not isinstance(statement, ast.Import | ast.ImportFrom | ast.Assign | ast.Pass)


MAX_OUTPUT_BYTES = 8 * 2**20
LanguageName = Annotated[Literal["python", "javascript"], AnyCase]


class CodeSettings(Strict):
    runner: Argv | None = None
    """A sandbox's command that runs the Python program on its standard input."""
    runners: dict[LanguageName, Argv] = {}
    """Such a command for each language."""
    timeout_s: Positive = 10.0
    """The longest that one program may take, including the runner's start."""
    concurrency: PositiveCount | None = None
    """Programs at once in each process. Default: the number of CPUs."""

    def runner_for(self, language: str) -> list[str] | None:
        return ({"python": self.runner} | self.runners).get(language)


CODE: Key[CodeSettings] = Key("code", CodeSettings, "Where the `code` check runs programs.")
COMPILE_RATE = Metric("compile_rate", "Share of trials whose code compiles.", unit="share")


class ExpectedCode(Strict):
    tests: SomeTexts
    """Run after the output's code, in the same namespace."""
    start: str = ""
    """Code that the output continues, such as imports and a function's first lines."""
    language: LanguageName = "python"
    timeout_s: Positive | None = None
    """Overrides `timeout_s` under [code]."""

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if self.language == "python":
            check_python_tests("\n".join(self.tests))
        return self


class _Sandbox:
    def __init__(self, resources: Resources) -> None:
        self._root = resources.settings.root
        self._table = resources.settings[CODE] or CodeSettings()
        # With more programs than CPUs, a sound one could run out of time.
        self._slots = asyncio.Semaphore(self._table.concurrency or os.cpu_count() or 1)

    async def problem(self, expected: ExpectedCode, code: str, tests: str | None) -> str | None:
        """Without `tests` it only compiles, in the runner's interpreter, which may be newer."""
        token, seconds = secrets.token_hex(16), expected.timeout_s or self._table.timeout_s
        language = LANGUAGES[expected.language]
        template = language.compile_only if tests is None else language.template
        program = template.format(token=token, code=code, tests=tests).encode()
        argv = self._table.runner_for(expected.language)
        assert argv, "prepare() has checked it"
        try:
            async with self._slots, asyncio.timeout(seconds):
                done = await run_process(argv, program, self._root, MAX_OUTPUT_BYTES)
        except TimeoutError:
            return f"it did not finish within {seconds:g} s"
        except OutputTooLarge:
            return f"it printed over {MAX_OUTPUT_BYTES >> 20} MiB"
        except OSError as error:
            return describe(error)
        return None if done.status == 0 and token in done.stdout else _why_it_failed(done)


def _why_it_failed(done: Finished) -> str:
    if done.status == 0:
        return "it exited before the tests had finished"
    lines = [line for line in done.stderr.splitlines() if line.strip()]
    last = next((line for line in reversed(lines) if "Error" in line.partition(":")[0]), None)
    return clip(last or (lines[-1] if lines else f"exit status {done.status}"), 500).strip()


_DEFINITION = (
    r"(?m)^(?:export )?(?:async )?(?:(?:def|class|function\*?) (\w+)"
    r"|(?:const |let |var )?(\w+) *= *(?:async|lambda|function|\(?[\w, ]*\)? *=>))"
)


def _without_examples(blocks: list[str]) -> list[str]:
    """Leave out each block that only calls what an earlier one defined."""
    kept: list[str] = []
    for block in blocks:
        names = "|".join(map("".join, re.findall(_DEFINITION, "\n".join(kept))))
        defines = re.search(_DEFINITION, block) or re.search(rf"(?m)^(?:{names}) *=", block)
        if defines or not names or not re.search(rf"\b(?:{names})\(", block):
            kept.append(block)
    return kept


class Code(Evaluator[ExpectedCode]):
    key = "code"
    expects = short_for(ExpectedCode, "tests", str | list[str])
    description = "The output's code passes these tests, in the runner of [code]."
    version = "2"
    tables = (CODE,)
    all_metrics = (COMPILE_RATE,)

    def prepare(self, expected: ExpectedCode, task_type: str | None, settings: Settings) -> None:
        argv = (settings[CODE] or CodeSettings()).runner_for(expected.language)
        if not argv:
            key = "runner" if expected.language == "python" else f"runners.{expected.language}"
            raise ConfigError(
                f"a model's code never runs without a runner; under [code] in gate.toml, set {key} "
                "to a sandbox that reads a program on stdin, such as "
                '"docker run --rm -i --network=none python:3.13-slim timeout 10 python -"'
            )
        if not shutil.which(settings.root / argv[0] if os.path.dirname(argv[0]) else argv[0]):
            raise ConfigError(f"the runner '{argv[0]}' is not installed; install it or correct it")

    async def evaluate(self, expected: ExpectedCode, sample: Sample) -> CheckResult:
        output, sandbox = sample.reply.output, sample.resources.get(_Sandbox)
        blocks = fenced_blocks(output, LANGUAGES[expected.language].fences)
        code, tests = "\n".join(blocks) or output, "\n".join(expected.tests)
        if not code.strip():
            return CheckResult.of("the output holds no code", metrics={COMPILE_RATE.name: 0})
        start = expected.start and f"{expected.start}\n"
        problem = await sandbox.problem(expected, start + code, tests)
        if problem and (solution := _without_examples(blocks)) != blocks:
            code = "\n".join(solution)  # an example may read input, or use names that it made up
            problem = await sandbox.problem(expected, start + code, tests)
        untimed = expected.model_copy(update={"timeout_s": None})
        compiles = not (problem and await sandbox.problem(untimed, start + code, tests=None))
        # A runner that fails an empty program too is broken, and says nothing about the code.
        if not compiles and (fault := await sandbox.problem(untimed, "", "")):
            raise EvaluatorError(f"the runner cannot run an empty program: {fault}")
        return CheckResult.of(problem, metrics={COMPILE_RATE.name: float(compiles)})

    def manifest(self, settings: Settings) -> dict[str, JsonValue]:
        table = settings[CODE] or CodeSettings()
        return {"timeout_s": table.timeout_s, "runners": digest([table.runner, table.runners])}
