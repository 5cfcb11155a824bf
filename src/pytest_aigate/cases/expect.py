"""Binds the keys under `expect` to the registered evaluators."""

from collections.abc import Mapping
from typing import Any

from pydantic import JsonValue

from pytest_aigate.cases.typed import Invalid, validate
from pytest_aigate.checks.base import REFERENCE, Check, Evaluator, Expect
from pytest_aigate.util.models import Key, SomeTexts
from pytest_aigate.util.text import listed, suggestion
from pytest_aigate.util.yaml_reader import Map, YamlError, merged

HARD: Key[list[str] | bool] = Key(
    "hard", bool | SomeTexts, "The checks that block the release on one failure; true for all."
)


class ExpectReader:
    def __init__(self, evaluators: Mapping[str, Evaluator[Any]]) -> None:
        self.evaluators = evaluators
        self.modifiers = {REFERENCE.name: REFERENCE} | {
            modifier.name: modifier for each in evaluators.values() for modifier in each.modifiers
        }
        self.keys: dict[str, Key[Any]] = {
            **{key: Key(key, each.expects, each.description) for key, each in evaluators.items()},
            **self.modifiers,
            HARD.name: HARD,
        }

        self._context: object = None
        self._known: dict[object, tuple[Any, JsonValue, object]] = {}
        self._last_checks: dict[str, Check] = {}

    def read(self, own: Map, defaults: Map | None, context: object) -> Expect:
        """`context` reaches the evaluators' validators, with the `folder` and `root` paths."""
        if context is not self._context:
            self._context, self._known = context, {}
        written = merged(own.line, own, defaults) if defaults else own
        errors: list[YamlError] = []
        values: dict[str, tuple[Any, JsonValue]] = {}
        for key in written:
            if key not in self.keys:
                message = f"expect: unknown key '{key}'; {suggestion(key, self.keys)}"
                errors.append(YamlError(written.lines[key], message))
            elif not (defaults and key in defaults and key in own and _is_null(own, key)):
                try:
                    values[key] = self._value(written, key)
                except Invalid as invalid:
                    errors += invalid.errors
        if errors:
            raise Invalid(*errors)

        hard = values.pop(HARD.name, (False, None))[0] or []
        checks = tuple(
            self._check(key, value, shown, is_hard=hard is True or key in hard)
            for key, (value, shown) in values.items()
            if key in self.evaluators
        )
        modifiers = {key: value for key, (value, _) in values.items() if key in self.modifiers}
        expect = Expect(checks, modifiers)
        if errors := self._keys_without_effect(expect, hard, own, written):
            raise Invalid(*errors)
        for check in checks:
            try:
                check.evaluator.validate(check.expected, expect)
            except ValueError as error:
                errors.append(YamlError(written.lines[check.key], f"{check.key}: {error}"))
        if errors:
            raise Invalid(*errors)
        return expect

    def _check(self, key: str, value: Any, shown: JsonValue, *, is_hard: bool) -> Check:
        """Neighbouring cases often have a check in common, and then share one object."""
        last = self._last_checks.get(key)
        if not (last and last.expected is value and last.hard == is_hard):
            last = self._last_checks[key] = Check(self.evaluators[key], value, shown, is_hard)
        return last

    def _value(self, written: Map, key: str) -> tuple[Any, JsonValue]:
        """The key's validated value, and that value as JSON.

        A value that repeats, as through defaults or aliases, is validated only once for each file.
        """
        raw = written[key]
        same = (key, raw if isinstance(raw, str) else (written.typed.get(key), id(raw)))
        if (known := self._known.get(same)) is None:
            adapter = self.keys[key].adapter
            value = validate(adapter, written, key, self._context)
            shown = adapter.dump_python(value, mode="json", exclude_defaults=True, by_alias=True)
            # Holding `raw` keeps Python from reusing its id.
            known = self._known[same] = value, shown, raw
        return known[:2]

    def _keys_without_effect(
        self, expect: Expect, hard: Any, own: Map, written: Map
    ) -> list[YamlError]:
        """Keys that would change nothing. A file's defaults may go unused by one of its cases."""
        if not (hard or expect.modifiers):
            return []
        errors = []
        present = [check.key for check in expect.checks]
        for name in [] if hard is True else hard:
            if name not in (present if HARD.name in own else self.evaluators):
                message = f"hard: '{name}' is not a check of this case; {suggestion(name, present)}"
                errors.append(YamlError(written.lines[HARD.name], message))
        used = {each.name for check in expect.checks for each in check.evaluator.modifiers}
        for name in expect.modifiers:
            if name in own and name not in used and name != REFERENCE.name:
                modifier = self.modifiers[name]
                users = [key for key, each in self.evaluators.items() if modifier in each.modifiers]
                message = f"{name} changes no check here; remove it, or add {listed(users, 9)}"
                errors.append(YamlError(own.lines[name], message))
        return errors


def _is_null(mapping: Map, key: str) -> bool:
    """Whether `null` was written out, which drops a default. A value left blank is a mistake."""
    return mapping[key] is None and bool(mapping.typed.get(key))
