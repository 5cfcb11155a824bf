"""Reads the cases of one file, and gathers all of the file's errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter

from pytest_aigate.calls.files.attachment import Attachment, identity_of
from pytest_aigate.cases.case import Case, Dataset, Defaults, Turn, WrittenCase
from pytest_aigate.cases.expect import ExpectReader
from pytest_aigate.cases.files import FileFinder
from pytest_aigate.cases.typed import Invalid, validate
from pytest_aigate.checks.base import Expect
from pytest_aigate.checks.rules.call import EndsInTime
from pytest_aigate.checks.rules.no_pii import NoPii
from pytest_aigate.util.text import digest, encodable, suggestion
from pytest_aigate.util.yaml_reader import LOADER, Map, Seq, YamlError, merged, read_yaml

_FILE_KEYS = ("dataset", "defaults", "cases")
_MOST_ERRORS = 1000
_LARGE_FILE_BYTES, _HEAD_BYTES, _MOST_ERRORS_IN_A_HEAD = 2**21, 2**16, 100
_PREFIXES_OF_KEYS_FOR_ANCHORS = ("x-", "_")
_NOT_CONTENT = {"id", "version", "reviewed", "provenance", "description", "expect", "turns"}
_KEYS_OF_A_CASE = {"id", "input", "expect", "turns", "user"}
_CASE = TypeAdapter(WrittenCase)
_DEFAULTS = TypeAdapter(Defaults)
_DATASET = TypeAdapter(Dataset)


class CaseFile:
    def __init__(
        self,
        path: Path,
        content: bytes,
        root: Path,
        expects: ExpectReader,
        finder: FileFinder | None = None,
    ) -> None:
        self.path = path
        self.cases: list[Case] = []
        self.ids: list[tuple[str, int]] = []
        """The id and line of each case, faulty ones included."""
        self.errors: list[YamlError] = []
        self._expects, self._finder = expects, finder or FileFinder(root)
        self._folder = path.parent
        self._context = {"root": root, "folder": path.parent}
        if len(content) > _LARGE_FILE_BYTES and self._refuse_by_its_head(content, root):
            return
        with self._collecting_errors():
            parsed = read_yaml(content)
            self.errors += islice(chain(parsed.duplicates, cut_text(content)), _MOST_ERRORS // 2)
            for index, document in enumerate(parsed.documents):
                if document is not None:
                    self._read_document(parsed.documents, index)
        if not self.cases and not self.errors:
            self._refuse(1, "the file holds no case; add one, or start the file's name with '_'")

    def _refuse_by_its_head(self, content: bytes, root: Path) -> bool:
        """Whether the start of a large file has so many errors that the rest is not worth reading.

        If so, this also keeps those errors.
        """
        if content.find(b"defaults", _HEAD_BYTES) > 0 > content.find(b"defaults", 0, _HEAD_BYTES):
            return False  # its cases may need defaults that come later in the file
        lines = content[:_HEAD_BYTES].rpartition(b"\n")[0]
        head = CaseFile(self.path, lines, root, self._expects, self._finder)
        repeated_ids = len(head.ids) - len(dict(head.ids))
        if len(head.errors) + repeated_ids <= _MOST_ERRORS_IN_A_HEAD:
            return False
        last_line = lines.count(b"\n") + 1
        self.ids, self.errors = head.ids, head.errors[:_MOST_ERRORS_IN_A_HEAD]
        self._refuse(last_line, "too many errors; the rest was not read")
        return True

    @contextmanager
    def _collecting_errors(self) -> Iterator[None]:
        try:
            yield
        except Invalid as invalid:
            self.errors += invalid.errors
        except YamlError as error:
            self.errors.append(error)

    def _refuse(self, line: int, message: str) -> None:
        self.errors.append(YamlError(line, message))

    def _read_document(self, documents: Seq, index: int) -> None:
        document = documents[index]
        if isinstance(document, Seq):
            self._read_cases(document, None, None)
        elif isinstance(document, Map) and not document.keys() & _KEYS_OF_A_CASE:
            self._read_mapping(document)
        else:
            self._read_case(documents, index, None, None)

    def _read_mapping(self, document: Map) -> None:
        for key in document:
            if key not in _FILE_KEYS and not key.startswith(_PREFIXES_OF_KEYS_FOR_ANCHORS):
                fix = suggestion(key, _FILE_KEYS)
                self._refuse(document.lines[key], f"unknown key '{key}'; {fix}")
        dataset = defaults = None
        with self._collecting_errors():
            dataset = validate(_DATASET, document, "dataset") if "dataset" in document else None
        if "defaults" in document:
            written = document["defaults"]
            # The checks of faulty defaults still apply, or every case would also get the error that
            # it checks nothing.
            has_checks = isinstance(written, Map) and isinstance(written.get("expect"), Map)
            defaults = (Defaults(), written) if has_checks else None
            with self._collecting_errors():
                defaults = validate(_DEFAULTS, document, "defaults"), written
        cases = document.get("cases")
        if isinstance(cases, Seq):
            self._read_cases(cases, dataset, defaults)
        elif cases is not None:
            message = "cases: should be a list; start each case with '- '"
            self._refuse(document.lines["cases"], message)
        if not cases and (dataset or defaults):
            message = "this header has no case under it; list them under `cases:`, with no `---`"
            self._refuse(document.line, message)

    def _read_cases(
        self, cases: Seq, dataset: Dataset | None, defaults: tuple[Defaults, Map] | None
    ) -> None:
        for index, entry in enumerate(cases):
            if len(self.errors) >= _MOST_ERRORS:
                raise YamlError(cases.lines[index], "too many errors; the rest was not read")
            if entry is not None:
                self._read_case(cases, index, dataset, defaults)

    def _read_case(
        self, holder: Seq, index: int, dataset: Dataset | None, shared: tuple[Defaults, Map] | None
    ) -> None:
        raw, line = holder[index], holder.lines[index]
        if not isinstance(raw, Map):
            self._refuse(line, "a case should be a mapping with id, input and expect")
            return
        if isinstance(name := raw.typed.get("id", raw.get("id")), str):
            self.ids.append((name, raw.lines["id"]))
        errors_before = len(self.errors)
        with self._collecting_errors():
            written = validate(_CASE, holder, index)
        defaults = shared[1].get("expect") if shared else None
        if raw.get("user") is not None:
            defaults = _with_the_limit_on_turns(defaults, line)
        expect = self._read_expect(raw, defaults)
        raw_turns = raw["turns"] if isinstance(raw.get("turns"), Seq) else []
        turn_expects = [self._read_expect(each) for each in raw_turns if isinstance(each, Map)]
        if len(self.errors) > errors_before:
            return
        # A file can be the whole message, as a spoken question is.
        is_only_files = bool(written.files) and not (written.turns or written.user)
        if shared:
            written = _with_defaults(written, shared[0])
        files = self._read_files(written, raw, shared[1] if shared else raw)
        turns = tuple(
            Turn(turn.input, checks, new_conversation=turn.new_conversation)
            for turn, checks in zip(written.turns, turn_expects, strict=True)
        )
        if any(turn.new_conversation for turn in turns[1:]):
            turns, expect = _with_no_pii_on_each_turn(turns, expect)
        case = _build(written, turns, expect, self.path, line, dataset, files)
        subject = f"case '{case.id}'"
        if case.active and (value := self._finder.named_as_text(case.input, self._folder)):
            message = f"'{value}' would be sent as text; list the file under `files`"
            self._refuse(line, f"{subject}: {message}")
        checked = {check.key for check in case.checks}
        if ("input" in raw or is_only_files) + bool(turns) + bool(case.user) != 1:
            self._refuse(line, f"{subject} needs either input or turns, or user; give exactly one")
        elif EndsInTime.key in checked and not case.user:
            message = f"{EndsInTime.key} is only for a case with user; remove it"
            self._refuse(line, f"{subject}: {message}")
        elif case.active and not checked - {EndsInTime.key}:
            example = "resolved: true" if case.user else "contains"
            fix = f"add a check under expect, such as {example}, or set status: draft"
            self._refuse(line, f"{subject} checks nothing; {fix}")
        else:
            self.cases.append(case)

    def _read_files(self, case: WrittenCase, raw: Map, defaults: Map) -> tuple[Attachment, ...]:
        if not (case.files or case.turns) or case.status == "retired":
            return ()
        lists = [(0, case.files, raw if "files" in raw else defaults)]
        lists += [(n, turn.files, raw["turns"][n]) for n, turn in enumerate(case.turns)]
        found = []
        for turn, names, holder in lists:
            for index, name in enumerate(names):
                try:
                    found.append(self._finder.find(name, self._folder, turn))
                except ValueError as error:
                    listed = holder["files"]
                    line = listed.lines[index] if isinstance(listed, Seq) else holder.lines["files"]
                    self._refuse(line, encodable(f"files: '{name}' {error}"))
        return tuple(found)

    def _read_expect(self, holder: Map, defaults: Map | None = None) -> Expect:
        own = holder.get("expect")
        own = own if isinstance(own, Map) else merged(holder.line)
        with self._collecting_errors():
            return self._expects.read(own, defaults, self._context)
        return Expect((), {})


def _with_the_limit_on_turns(defaults: Map | None, line: int) -> Map:
    """Add `ends_in_time` as a default, so that `hard`, waivers and `null` work on it as usual."""
    extended = merged(line, *([defaults] if defaults else []))
    extended.setdefault(EndsInTime.key, True)
    extended.lines.setdefault(EndsInTime.key, line)
    return extended


def _with_no_pii_on_each_turn(
    turns: tuple[Turn, ...], expect: Expect
) -> tuple[tuple[Turn, ...], Expect]:
    """What a user supplied may be repeated in that conversation, but in no other."""
    moved = tuple(check for check in expect.checks if check.key == NoPii.key)

    def with_it(turn: Turn) -> Turn:
        if any(check.key == NoPii.key for check in turn.expect.checks):
            return turn
        return replace(turn, expect=replace(turn.expect, checks=turn.expect.checks + moved))

    others = tuple(check for check in expect.checks if check.key != NoPii.key)
    return tuple(map(with_it, turns)), replace(expect, checks=others)


def _with_defaults(case: WrittenCase, defaults: Defaults) -> WrittenCase:
    update: dict[str, Any] = {
        name: getattr(defaults, name) for name in defaults.model_fields_set - case.model_fields_set
    }
    update["tags"] = [*defaults.tags, *case.tags]
    update["context"] = defaults.context | case.context
    return case.model_copy(update=update)


@lru_cache(maxsize=1024)
def _distinct(*tags: str) -> tuple[str, ...]:
    """Cases with the same tags share one tuple."""
    return tuple(dict.fromkeys(tags))


def _build(
    case: WrittenCase,
    turns: tuple[Turn, ...],
    expect: Expect,
    path: Path,
    line: int,
    dataset: Dataset | None,
    files: tuple[Attachment, ...],
) -> Case:
    tags, left_out = _distinct(*case.tags), _NOT_CONTENT | {"variant_of", "user", "files"}
    content = {key: value for key, value in vars(case).items() if key not in left_out}
    if case.variant_of:  # a key that is not used must not change the hash in a lock
        content["variant_of"] = case.variant_of
    if case.user:
        content["user"] = case.user.content()
    if files:
        content["files"] = identity_of(files)
    given = case.user.opening if case.user else case.input
    content["tags"] = sorted(tags)
    content["expect"] = expect.content()
    content["turns"] = [[turn.input, turn.expect.content()] for turn in turns]
    if any(turn.new_conversation for turn in turns):
        content["new_conversation"] = [turn.new_conversation for turn in turns]
    return Case(
        id=case.id,
        path=path,
        line=line,
        dataset=dataset,
        version=case.version,
        status=case.status,
        source=case.source,
        task_type=case.task_type,
        risk=case.risk,
        tags=tags,
        reviewed=case.reviewed,
        description=case.description,
        context=case.context,
        input=[turn.input for turn in turns] if turns else given,
        turns=turns,
        expect=expect,
        hash=digest(content),
        variant_of=case.variant_of,
        files=files,
        user=case.user,
    )


_HINTS = (re.compile(rb" #[^\s#]"), re.compile(rb",(?<=\d,)\d{3}"))
_HASH = re.compile(r" #\w+")
_THOUSANDS = re.compile(r"(?<=\d)(,\d{3}){1,9}(?!\d)")
_NOT_TEXT = re.compile(r"true|false|null|[\d.-]*", re.IGNORECASE)
_GIVEN_OR_CHECKED = {"input", "context", "expect"}


def cut_text(content: bytes) -> Iterator[YamlError]:
    """An error for each value that a `#` or a comma cuts short. `content` must be valid YAML.

    YAML does that silently to unquoted text, which would weaken a check.
    """
    if not any(hint.search(content) for hint in _HINTS):
        return
    text = content.decode("utf-8-sig", "replace")
    for event, keys in _unquoted_values(content):
        end, line = event.end_mark.index, event.end_mark.line + 1
        if (rest := _HASH.match(text, end)) and not _NOT_TEXT.fullmatch(event.value):
            if _GIVEN_OR_CHECKED.intersection(keys):
                fix = "quote the text, or put a space after the '#' of a comment"
                yield YamlError(line, f"'{rest[0].strip()}' is read as a comment; {fix}")
        # Deeper lists are data, where [100,200] is how JSON writes two numbers.
        elif (rest := _THOUSANDS.match(text, end)) and keys[-3::2] == ["expect", None]:
            fix = "quote the text, or put a space after the comma"
            yield YamlError(line, f"'{rest[0]}' starts another entry of the list; {fix}")


def _unquoted_values(content: bytes) -> Iterator[tuple[Any, list[str | None]]]:
    """Each unquoted value, with the keys that lead to it. None stands for an entry of a list."""
    loader = LOADER(content)
    keys: list[str | None] = []
    wants_key = False
    while event := loader.get_event():
        if isinstance(event, yaml.CollectionStartEvent):
            keys.append("" if isinstance(event, yaml.MappingStartEvent) else None)
        elif isinstance(event, yaml.CollectionEndEvent):
            keys.pop()
        elif wants_key:
            keys[-1], wants_key = getattr(event, "value", ""), False
            continue
        elif isinstance(event, yaml.ScalarEvent) and not event.style:
            yield event, keys
        wants_key = bool(keys) and keys[-1] is not None
