"""Loads an application's function and calls it, in pytest's process or in a host."""

from __future__ import annotations

import inspect
import sys
import time
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator, Mapping
from contextlib import suppress
from contextvars import copy_context
from copy import deepcopy
from functools import partial
from importlib import import_module
from importlib.machinery import PathFinder
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_aigate.guest.exception_facts import as_a_refusal
from pytest_aigate.guest.model_calls import Observation, observing, watch_clients
from pytest_aigate.guest.snapshot import drain, drain_async, is_pending, needs_draining
from pytest_aigate.guest.threads import in_thread, run_user_code
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import describe, digest

if TYPE_CHECKING:
    from pytest_aigate.guest.span_collector import Collected


_LONG_S = 0.05
_FEWEST_CALLS = 10
_LARGEST_SHARE = 0.25

ONLY_BY_NAME = ("conversation_id", "call_id", "files")
"""Fields of a call that a function gets only in a parameter of that name, never in `**kwargs`."""


class BlockingWatch:
    """Notices an async function that blocks its event loop, so that all other calls wait for it."""

    def __init__(self) -> None:
        self.calls = self._blocked = 0

    @property
    def blocks(self) -> bool:
        """Whether it blocks often. An import in the first call, or a pause of the machine, is
        fine.
        """
        return self._blocked >= max(_FEWEST_CALLS, self.calls * _LARGEST_SHARE)

    async def run(self, function: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        steps: list[float] = []
        try:
            return await _timed(function(), steps)
        finally:
            self.calls += 1
            self._blocked += max(steps, default=0) > _LONG_S


@types.coroutine
def _timed(coroutine: Coroutine[Any, Any, Any], steps: list[float]) -> Generator[Any, Any, Any]:
    """Like `await`, and notes how long each stretch between two waits took."""
    resume: Callable[[Any], Any] = coroutine.send
    value = None
    while True:
        started = time.perf_counter()
        try:
            awaited = resume(value)
        except StopIteration as done:
            return done.value
        finally:
            steps.append(time.perf_counter() - started)
        try:
            resume, value = coroutine.send, (yield awaited)
        except BaseException as error:
            resume, value = coroutine.throw, error


def file_of(target: str) -> str | None:
    place = target.rpartition(":")[0]
    return place if place.endswith(".py") else None


def module_of(target: str) -> str:
    file = file_of(target)
    return Path(file).stem if file else target.partition(":")[0]


def load(target: str, root: str) -> Any:
    """Import `package.module:function` or `folder/file.py:function`. Raises ConfigError."""
    folders, file = [root], file_of(target)
    if file:
        if not Path(root, file).is_file():
            raise ConfigError(f"{target}: there is no {file} under {root}; correct the path")
        folders.insert(0, str(Path(root, file).parent))
    _require_no_namesake(target, folders[0])
    if sys.path[: len(folders)] != folders:  # pytest puts each test folder first
        sys.path[:0] = folders
    try:
        return attrgetter(target.rpartition(":")[2])(import_module(module_of(target)))
    except (Exception, SystemExit) as error:
        fix = f"it must be importable from {root}"
        if isinstance(error, ModuleNotFoundError) and (found := _in_a_subfolder(target, root)):
            fix += f", or be named by its file, as {found}"
        raise ConfigError(f"{target} cannot be imported ({describe(error)}); {fix}") from None


def _in_a_subfolder(target: str, root: str) -> str | None:
    file, function = module_of(target).replace(".", "/") + ".py", target.rpartition(":")[2]
    paths = (path for depth in range(3) for path in Path(root).glob("[!.]*/" * depth + file))
    found = None if file_of(target) else next((e for e in paths if e.parent != Path(root)), None)
    return f"{found.relative_to(root).as_posix()}:{function}" if found else None


def _require_no_namesake(target: str, root: str) -> None:
    """Refuse a module that is already imported from elsewhere: the wrong code would be gated."""
    name = module_of(target).partition(".")[0]
    own = PathFinder.find_spec(name, [root])
    loaded = getattr(sys.modules.get(name), "__file__", None)
    if own and own.origin and loaded and Path(loaded).resolve() != Path(own.origin).resolve():
        raise ConfigError(
            f"{target} should come from {own.origin}, but {loaded} is already "
            "imported under that name; rename one, or install the project as editable"
        )


def source_hash(target: str) -> str | None:
    """A hash of the source of the function's module, which has been imported."""
    with suppress(OSError, TypeError, KeyError):
        return digest(inspect.getsource(sys.modules[module_of(target)]))
    return None


class Function:
    def __init__(self, function: Callable[..., Any], target: str, params: dict[str, Any]) -> None:
        """Raises ConfigError if it cannot be called with an input and these parameters."""
        if not callable(function):
            raise ConfigError(f"{target} is not a function; name one")
        self._function, self._params = function, params
        self._is_async = inspect.iscoroutinefunction(function)
        self.watch = BlockingWatch()
        self._wanted: list[str] = []
        self._has_files_of_its_own = self._is_observed = False
        with suppress(ValueError):  # some built-in functions have no signature
            signature = inspect.signature(function)
            self._wanted = _wanted_by(signature)
            if "files" in self._wanted:
                default = signature.parameters["files"].default
                self._has_files_of_its_own = default not in (signature.empty, None)
            try:
                signature.bind(None, **dict.fromkeys([*self._wanted, *params]))
            except TypeError as error:
                raise ConfigError(
                    f"{target} cannot be called ({error}); it should take (input) or "
                    "(input, context), and may take conversation_id, call_id, files and its "
                    "`params`"
                ) from None
        self.takes_files = "files" in self._wanted

    async def call(self, fields: Mapping[str, Any], observation: Observation) -> object:
        """`fields` are those of a `Call`, with files as paths. A stream is read to its end."""
        if observation.is_on and not self._is_observed:
            self._is_observed = True
            watch_clients()
        try:
            with observing(observation):
                return await self._call_in_its_trace(fields)
        except Exception as error:
            if refusal := as_a_refusal(error):
                return refusal
            raise

    async def _call_in_its_trace(self, fields: Mapping[str, Any]) -> object:
        # An application that does not use OpenTelemetry could not see a trace context.
        if not fields["is_traced"] and "opentelemetry.trace" not in sys.modules:
            return await self._call(fields)
        from pytest_aigate.guest import span_collector

        if fields["is_traced"]:
            span_collector.collector().expect(fields["traceparent"])
        with span_collector.continuing(fields["traceparent"]):
            return await self._call(fields)

    async def take_spans(self, trace_id: str) -> Collected:
        """Raises ConfigError if OpenTelemetry's SDK is not installed."""
        from pytest_aigate.guest import span_collector

        return span_collector.collector().take(trace_id)

    async def _call(self, fields: Mapping[str, Any]) -> object:
        # The arguments are copied, so that a function that changes them cannot affect the next
        # trial.
        extra = {name: fields[name] for name in self._wanted} | self._params
        if self.takes_files:
            extra["files"] = [Path(each) for each in fields["files"]]
            if self._has_files_of_its_own and not fields["files"]:
                del extra["files"]
        bound = partial(self._function, deepcopy(fields["input"]), **(extra and deepcopy(extra)))
        if self._is_async:
            returned = await run_user_code(partial(self.watch.run, bound), is_async=True)
        else:
            # A stream is read in the function's own thread, since it may be tied to that.
            returned = await _in_thread_with_context(lambda: drain(bound()))
        return await finished(returned)


async def finished(returned: object) -> object:
    """Await what a function returned, and read any stream in it to its end."""
    if is_pending(returned):
        returned = await run_user_code(partial(drain_async, returned), is_async=True)
    if needs_draining(returned):
        return await _in_thread_with_context(partial(drain, returned))
    return returned


def _in_thread_with_context(function: Callable[[], Any]) -> Awaitable[Any]:
    """Like `in_thread`, and passes on the context variables, which a thread would not get."""
    return in_thread(partial(copy_context().run, function))


def _wanted_by(signature: inspect.Signature) -> list[str]:
    """The fields of a call that a function takes after its input."""
    parameters = list(signature.parameters.values())
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    names = [each.name for each in parameters[1:]]
    wanted = [name for name in ONLY_BY_NAME if name in names]
    return ["context", *wanted] if takes_any or "context" in signature.parameters else wanted
