"""Finds every test that promptfoo would run: files, scenarios, defaults and combinations."""

import json
import math
import os.path
import re
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import as_text, quoted, suggestion
from pytest_aigate.workbench import spreadsheets
from pytest_aigate.workbench.importers.found import (
    MAX_TESTS,
    NAMES_AN_ANSWER,
    CannotImport,
    Found,
    Test,
    tags_in,
)
from pytest_aigate.workbench.importers.promptfoo import cells, releases
from pytest_aigate.workbench.importers.promptfoo.assertions import (
    PROVIDER_TRANSFORM,
    Converter,
    needs_every_one,
)
from pytest_aigate.workbench.importers.promptfoo.values import (
    DATA_SUFFIXES,
    FILE,
    VARIABLE,
    Files,
    is_file,
    render,
)
from pytest_aigate.workbench.reading.decoding import Decoder
from pytest_aigate.workbench.reading.documents import Entry, read_documents, shown
from pytest_aigate.workbench.reading.names import names_of, plain_name

_MEDIA = (".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg", ".mp3", ".mp4", ".wav")
_ROUNDS = 5  # how deep variables may name other variables, as in promptfoo

CONFIG_KEYS = {"tests", "scenarios", "prompts", "providers", "targets", "defaultTest"}
TEST_KEYS = {"vars", "assert"}
_READ = {*TEST_KEYS, "description", "threshold", "metadata", "options", "providerOutput"}
_OF_ITS_OWN = ("provider", "providers", "prompts")
_CHANGE_THE_PROMPT = ("prefix", "suffix", "transformVars", "storeOutputAs")
_READ_BY_CODE = re.compile(r"""context\.vars(?:\.|\[\\?["'])(\w+)""")
_FILES_DEEP = 8
_SETS_DEEP = 3


def _written_variables(entry: Entry, files: Files) -> dict[str, Any]:
    """`vars` is a mapping, or the files that hold one."""
    variables: dict[str, Any] = {}
    for each in entry.each():
        parts = [each]
        if isinstance(each.value, str):
            parts = [files.data(path) for path in files.matching(each.value, each.path.parent)]
        for part in parts:
            if not isinstance(part.value, dict):
                raise CannotImport("vars should be a mapping")
            variables |= part.value
    return variables


def _combinations(
    variables: Mapping[str, Any], files: Files, place: str
) -> Iterator[dict[str, Any]]:
    choices = [_choices(value, files) for value in variables.values()]
    if math.prod(map(len, choices)) > MAX_TESTS:
        raise ConfigError(f"{place}: its lists make over {MAX_TESTS:,} tests; shorten them")
    return (dict(zip(variables, values, strict=True)) for values in product(*choices))


def _choices(value: Any, files: Files) -> list[Any]:
    if isinstance(value, list) and value and isinstance(value[0], str):
        return value
    if is_file(value):
        try:
            paths = files.matching(value)
        except CannotImport:
            return [value]  # `_filled_variables` will report the problem
        return [f"{FILE}{path.absolute()}" for path in paths] if len(paths) > 1 else [value]
    return [value]


def _filled_variables(variables: Mapping[str, Any], files: Files, test: Test) -> dict[str, Any]:
    """The variables with files and templates filled in. If one cannot be, the test is a draft."""
    values = {}
    for name, value in variables.items():
        try:
            if is_file(value) and (path := files.one(value)).suffix.lower() in _MEDIA:
                test.files.append(os.path.relpath(path, files.folder))
                values[name] = path.name
                why = "the file goes under `files`, and the variable holds only its name"
                test.remark("approximate", f"vars.{name}", why)
            else:
                values[name] = _content(value, files)
        except CannotImport as why:
            test.hold_back(f"vars.{name}", why)
    for name in [name for name, value in values.items() if isinstance(value, str) and "{" in value]:
        try:
            for _ in range(_ROUNDS):
                named = (each.partition(".")[0] for each in VARIABLE.findall(values[name]))
                if all(each in values for each in named):  # else promptfoo sends it as it is
                    values[name] = render(values[name], values)
        except CannotImport as why:
            test.hold_back(f"vars.{name}", why)
            del values[name]
    return values


def _content(value: Any, files: Files) -> Any:
    if not isinstance(value, str):
        return value
    if not is_file(value) and not value.startswith("package:"):
        return value.removesuffix("\n")
    path = files.one(value)
    if path.suffix in DATA_SUFFIXES and path.suffix != ".json":
        return json.dumps(files.data(path).value, ensure_ascii=False, separators=(",", ":"))
    return files.text(path)


class Suite:
    def __init__(self, path: Path, decoder: Decoder) -> None:
        self.found = Found(str(path), "promptfoo")
        self._files = Files(path, decoder)
        self._root: Entry | None = None
        self._defaults: list[Entry] = []
        self._provider_options: dict[str, Any] = {}
        self._lost_defaults = ""
        self._sent = releases.Sent()

    def read(self, documents: list[Entry]) -> Found:
        for document in documents:
            keys = document.value.keys() if isinstance(document.value, dict) else set()
            if keys & CONFIG_KEYS and not keys & TEST_KEYS:
                self._read_config(document)
            else:
                self._add_all(self._listed(document, "tests"))
        return self.found

    def read_table(self, table: spreadsheets.Table, path: Path) -> Found:
        self._add_all(self._rows(table, path))
        return self.found

    def _add_all(self, tests: Iterator[Entry] | list[Entry], *shared: Entry) -> None:
        for test in tests:
            self._add([*self._defaults, *shared, test])

    def _read_config(self, config: Entry) -> None:
        self._root, before = config, len(self.found.remarks)
        self._defaults = list(self._listed(config.at("defaultTest"), "defaultTest"))
        if len(self.found.remarks) > before:
            self._lost_defaults = config.at("defaultTest").place
        self._sent = releases.suggest(config, self._files, self.found)
        providers = [each.value for each in releases.providers_of(config)]
        if any(isinstance(each, dict) and each.get("transform") for each in providers):
            self._provider_options = {PROVIDER_TRANSFORM: True}
        for key in ("extensions", "redteam", "derivedMetrics"):
            if config.value.get(key):
                self.found.remark("not_imported", key, "it is never run", config.at(key).place)
        self._add_all(self._listed(config.at("tests"), "tests"))
        for scenario in self._listed(config.at("scenarios"), "scenarios"):
            tests = list(self._listed(scenario.at("tests"), "tests"))
            if scenario.value.get("tests") is None:
                tests = [scenario._replace(value={})]
            for shared in self._listed(scenario.at("config"), "scenarios"):
                self._add_all(tests, shared)
        if self._defaults and not config.value.get("tests") and not config.value.get("scenarios"):
            self._add_all([config._replace(value={})])

    def _listed(self, entry: Entry, what: str, depth: int = 0) -> Iterator[Entry]:
        """The mappings in a list, whether written out or kept in files."""
        for each in entry.each():
            try:
                each = self._resolved(each)
                if isinstance(each.value, dict) and "path" not in each.value:
                    yield each
                    continue
                name = each.value["path"] if isinstance(each.value, dict) else each.value
                if depth >= _FILES_DEEP or not isinstance(name, str | list):
                    raise CannotImport("it is neither a mapping nor a file of them")
                if isinstance(name, list):
                    yield from self._listed(each._replace(value=name), what, depth + 1)
                    continue
                name, _, sheet = name.partition("#")
                for path in self._files.matching(name, each.path.parent):
                    if path.resolve() != each.path.resolve():
                        yield from self._in_file(path, sheet, what, depth + 1)
            except CannotImport as why:
                self.found.remark("not_imported", what, why, each.place)

    def _in_file(self, path: Path, sheet: str, what: str, depth: int) -> Iterator[Entry]:
        """A file of tests that is broken stops the import: its tests would be lost."""
        if path.suffix.lower() in spreadsheets.SUFFIXES:
            name, decoder = Path(shown(path)), self._files.decoder
            table = spreadsheets.read_table(
                name, cells.HEADINGS, sheet=sheet or None, as_typed=True, decoder=decoder
            )
            yield from self._rows(table, path)
        else:
            for document in read_documents(path, self._files.decoder):
                yield from self._listed(document, what, depth)

    def _rows(self, table: spreadsheets.Table, path: Path) -> Iterator[Entry]:
        name = shown(path)
        expected = [column for column in table.headings if column.startswith("__expected")]
        for column in table.headings:
            if column.startswith("_expected"):
                why = "with one underscore it is a variable, in promptfoo too; write __expected"
                self.found.remark("note", column, why, f"{name}:{table.line}")
        for row in table.rows:
            place = f"{name}:{row.line}"
            for column in expected:
                if hint := cells.mistyped(row.cells[column].strip()):
                    self.found.remark("note", column, hint, place)
            yield Entry(cells.as_test(table, row), path, place)

    def _resolved(self, entry: Entry) -> Entry:
        """The value that a `$ref` points at, overridden by any keys beside the `$ref`."""
        if not isinstance(entry.value, dict) or "$ref" not in entry.value:
            return entry
        reference = str(entry.value["$ref"])
        name, _, pointer = reference.partition("#")
        target = self._root
        if name:
            target = self._files.data(self._files.one(name))
        try:
            for step in filter(None, pointer.split("/")):
                step = step.replace("~1", "/").replace("~0", "~")
                target = target and target.at(int(step) if isinstance(target.value, list) else step)
        except (AttributeError, LookupError, ValueError):
            target = None
        if target is None or target.value is None:
            raise CannotImport(f"$ref {reference} leads nowhere")
        beside = {key: value for key, value in entry.value.items() if key != "$ref"}
        if beside and isinstance(target.value, dict):
            return entry._replace(value=target.value | beside)
        return target

    def _add(self, layers: list[Entry]) -> None:
        """`layers` are the defaults, a scenario's config and the test; the later ones win."""
        fields = {key: value for layer in layers for key, value in layer.value.items()}
        options = _merged(layers, "options") | self._provider_options
        shared = Test(layers[-1].place)
        written: dict[str, Any] = {}
        for layer in layers:
            try:
                written |= _written_variables(self._resolved(layer.at("vars")), self._files)
            except CannotImport as why:
                shared.hold_back("vars", why)
        assertions = self._assertions(layers, options, shared)
        self._list_what_differs(shared, fields, options, assertions)

        expands = not options.get("disableVarExpansion")
        each = _combinations(written, self._files, shared.place) if expands else [written]
        for chosen in each:
            test = Test(shared.place, needs_a_person=shared.needs_a_person)
            test.remarks += shared.remarks
            values = _filled_variables(chosen, self._files, test)
            test.input = chosen | values
            converter = Converter(test, values, options, self._files)
            for assertion in assertions:
                converter.add(assertion)
            test.expect = converter.expect()
            _describe(test, fields, _merged(layers, "metadata"))
            self._withhold_answers(test, assertions)
            self.found.tests.append(test)
        if len(self.found.tests) > MAX_TESTS:
            raise ConfigError(f"{shared.place}: over {MAX_TESTS:,} tests; split the source")

    def _withhold_answers(self, test: Test, assertions: list[Entry]) -> None:
        """Move expected answers out of the input.

        A release gets the whole input, whereas a provider got only the variables that its prompt
        named.
        """
        for name in [name for name in test.input if name not in self._sent.words]:
            is_for_checks = self._sent.is_complete and any(
                name == used.partition(".")[0]
                for each in assertions
                for pattern in (VARIABLE, _READ_BY_CODE)
                for used in pattern.findall(quoted(each.value))
            )
            if is_for_checks or NAMES_AN_ANSWER.match(name):
                test.provenance[name] = test.input.pop(name)
                why = "moved to provenance, so that no release sees the expected answer"
                test.remark("note", f"vars.{name}", why)

    def _assertions(self, layers: list[Entry], options: dict[str, Any], test: Test) -> list[Entry]:
        if options.get("disableDefaultAsserts") is True:
            layers = layers[len(self._defaults) :]
        found: list[Entry] = []
        for layer in layers:
            try:
                written = self._resolved(layer.at("assert")).each()
            except CannotImport as why:
                test.remark("not_imported", "assert", why)
                continue
            for entry in written:
                try:
                    if isinstance(entry.value, str):
                        entry = self._files.data(self._files.one(entry.value))
                    found += map(self._written_out, self._resolved(entry).each())
                except CannotImport as why:
                    test.remark("not_imported", "assertion", why, entry.place)
        return found

    def _written_out(self, assertion: Entry, depth: int = 0) -> Entry:
        """The assertion with each `$ref` resolved, in its value or among the members of a set."""
        fields = assertion.value
        if not isinstance(fields, dict) or '"$ref"' not in quoted(fields):
            return assertion
        if depth >= _SETS_DEEP:
            raise CannotImport("its $ref leads in a circle; write the assertion out")
        fields = dict(fields)
        if isinstance(fields.get("value"), dict) and fields["value"].keys() == {"$ref"}:
            fields["value"] = self._resolved(assertion.at("value")).value
        if members := self._resolved(assertion.at("assert")).each():
            fields["assert"] = [
                self._written_out(self._resolved(each), depth + 1).value for each in members
            ]
        return assertion._replace(value=fields)

    def _list_what_differs(
        self, test: Test, fields: dict[str, Any], options: dict[str, Any], assertions: list[Entry]
    ) -> None:
        if self._lost_defaults:
            test.hold_back("defaultTest", "its part of the test is missing", self._lost_defaults)
        try:
            if not needs_every_one(assertions, fields.get("threshold")):
                raise CannotImport("it lets some assertions fail, and here every check must pass")
        except CannotImport as why:
            test.hold_back("threshold", why)
        for key in filter(options.get, _CHANGE_THE_PROMPT):
            test.hold_back(f"options.{key}", "it changes what is sent; write that into the input")
        for key in [key for key in fields if key not in _READ]:
            if key == "assertScoringFunction":
                test.hold_back(key, "code decided whether the test passed")
            elif key in _OF_ITS_OWN:
                test.remark("not_imported", key, "every case runs on the same releases")
            else:
                test.remark("not_imported", key, f"not a key of a test; {suggestion(key, _READ)}")


def _merged(layers: list[Entry], key: str) -> dict[str, Any]:
    parts = (layer.value.get(key) for layer in layers)
    return {name: each for part in parts if isinstance(part, dict) for name, each in part.items()}


def _describe(test: Test, fields: dict[str, Any], metadata: dict[str, Any]) -> None:
    test.name = test.description = as_text(fields.get("description") or "")
    for key, value in metadata.items():
        if plain_name(key) in names_of("tags", "category") and isinstance(value, str | list):
            test.tags += tags_in(value)
        else:
            test.provenance[key] = value
    if output := fields.get("providerOutput"):
        test.recorded = {"output": output}
