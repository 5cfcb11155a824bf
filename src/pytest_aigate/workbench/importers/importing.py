"""One import, from the source to the files written and what to tell the user."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pytest_aigate.cases.case import Case
from pytest_aigate.cases.case_file import CaseFile
from pytest_aigate.cases.expect import ExpectReader
from pytest_aigate.cases.files import FileFinder, with_paths_from
from pytest_aigate.cases.golden_set import case_files, read_files, shown_path
from pytest_aigate.cases.writer import case_file_text, yaml_text
from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.releases.recorded.recording import recording_line
from pytest_aigate.run.loading import Project
from pytest_aigate.tools import schema
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import as_text, clip, counted, digest, encodable, listed, quoted
from pytest_aigate.workbench.drafts.writing import cases_in, require_a_case_file, require_new, save
from pytest_aigate.workbench.importers.found import Found, Kind, Test, slug
from pytest_aigate.workbench.importers.sources import ImportOptions, read_source
from pytest_aigate.workbench.reading.documents import shown

_MEANING = {"input", "turns", "turn_expects", "expect", "keys", "recorded"}
_LABELS = ("id", "name", "description", "files", "tags", "provenance")

_HEADINGS = {"not_imported": "Not imported", "approximate": "Approximate", "note": "Notes"}
_MOST_LISTINGS = 30


def name_tests(tests: Sequence[Test], others: Sequence[Case], file_name: str) -> None:
    """Give each test an id made from its own content, so that edits elsewhere do not change it."""
    wanted = [t.id or slug(t.name) or slug(_words(t.turns or t.input)) or file_name for t in tests]
    counts, repeats = Counter(wanted), Counter[str]()
    elsewhere = {case.id for case in others}
    taken = elsewhere | {name for name in wanted if counts[name] == 1}
    spellings = {tag.casefold(): tag for case in others for tag in case.tags}
    for test, name in zip(tests, wanted, strict=True):
        if counts[name] > 1 or name in elsewhere:
            if test.id:
                test.remark("note", "id", "another case has it too, so a suffix was added")
            name = base = f"{name}-{digest([test.input, test.turns, *test.files])[:6]}"
            while name in taken:
                repeats[base] += 1
                name = f"{base}-{repeats[base] + 1}"
            taken.add(name)
        test.id = name
        test.tags = list(dict.fromkeys(spellings.get(tag, tag) for tag in test.tags))


def _words(given: Any) -> str:
    if isinstance(given, dict):
        return " ".join(as_text(each)[:200] for each in given.values())
    if isinstance(given, list) and given:
        return _words(given[-1].get("content") if isinstance(given[-1], dict) else given[0])
    return as_text(given)


def mask_secrets(tests: Sequence[Test], privacy: Privacy) -> None:
    """Mask secrets, since cases get committed. A case whose meaning that changes is a draft."""
    for test in tests:
        values = {name: getattr(test, name) for name in (*_MEANING, *_LABELS)}
        if not privacy.may_change(quoted(values)):
            continue
        changed = {n: masked for n, v in values.items() if (masked := privacy.mask_value(v)) != v}
        for name, masked in changed.items():
            setattr(test, name, masked)
        if changed.keys() & _MEANING:
            test.hold_back("secret", "what looks like a secret was masked")


class CaseWriter:
    def __init__(self, path: Path, root: Path, expects: ExpectReader, source: Path) -> None:
        self._path, self._root, self._expects = path, root, expects
        self._finder, self._source = FileFinder(root), source

    def write(self, tests: Sequence[Test], comment: str) -> tuple[str, list[Case]]:
        """The file's text, and its cases as a run would read them."""
        for test in tests:
            if test.files:
                self._find_files(test)
        text, file = self._attempt(tests, comment)
        if file.errors:  # it lists only the first, so each test is read alone
            at_fault = list(filter(self._problems, tests))
            for test in at_fault:
                self._drop_refused_checks(test)
            text, file = self._attempt(tests, comment)
        if file.errors:
            problems = [problem for test in at_fault for problem in self._problems(test)]
            raise ConfigError(*map(str, (problems or file.errors)[:10]))
        return text, file.cases

    def _find_files(self, test: Test) -> None:
        found = []
        for name in test.files:
            try:
                found.append(self._finder.find(name, self._source.absolute().parent).path)
            except ValueError as error:
                test.hold_back("files", f"{clip(name, 200)} {error}")
                test.provenance.setdefault("files", []).append(clip(name, 200))
        test.keys |= with_paths_from(self._path.parent, {"files": found}) if found else {}

    def _attempt(self, tests: Sequence[Test], comment: str) -> tuple[str, CaseFile]:
        text = case_file_text([self._as_case(test) for test in tests], comment=comment)
        return text, self._read(text)

    def _read(self, text: str) -> CaseFile:
        return CaseFile(self._path, text.encode(), self._root, self._expects, self._finder)

    def _problems(self, test: Test) -> list[str]:
        return [f"{test.place}: {error}" for error in self._attempt([test], "")[1].errors]

    def _drop_refused_checks(self, test: Test) -> None:
        """Drop the checks that are invalid. Each is tried alone, so that the good ones are kept."""
        evaluators, expect = self._expects.evaluators, test.expect
        kept: dict[str, Any] = {}
        for key in [key for key in expect if key in evaluators]:
            needs = {key, "reference", *(each.name for each in evaluators[key].modifiers)}
            alone = {name: value for name, value in expect.items() if name in needs}
            errors = self._read(yaml_text({"id": "a", "input": "", "expect": alone})).errors
            if errors:
                test.remark("not_imported", key, errors[0])
            else:
                kept |= alone
        checks = [evaluators[key] for key in expect if key in evaluators]
        used = {modifier.name for check in checks for modifier in check.modifiers}
        for name in expect.keys() - evaluators.keys() - used - {"reference", "hard"}:
            test.remark("not_imported", name, "it changes no check of this case")
        if isinstance(expect.get("reference"), str):
            kept["reference"] = expect["reference"]
        test.expect = kept | ({"hard": True} if kept and expect.get("hard") is True else {})
        if "hard" in expect and "hard" not in test.expect:
            test.hold_back("hard", "name the checks that block the release again")

    def _as_case(self, test: Test) -> dict[str, Any]:
        checked = {key for expect in (test.expect, *test.turn_expects) for key in expect}
        is_draft = test.needs_a_person or checked.isdisjoint(self._expects.evaluators)
        lost = [each.type for each in test.remarks if each.kind == "not_imported"]
        origin = {"imported_from": test.place} | ({"not_imported": lost} if lost else {})
        keys = test.keys | ({"status": "draft"} if is_draft else {})
        keys |= {"status": "retired"} if test.keys.get("status") == "retired" else {}
        turns = [
            {"input": said} | ({"expect": expect} if expect else {})
            for said, expect in zip_longest(test.turns, test.turn_expects)
        ]
        asked = {"turns": turns} if turns else {} if "user" in keys else {"input": test.input}
        return {
            "id": test.id,
            **({"description": test.description} if test.description else {}),
            **keys,
            **({"tags": test.tags} if test.tags else {}),
            **asked,
            **({"expect": test.expect} if test.expect else {}),
            "provenance": test.provenance | origin,
        }


@dataclass(frozen=True)
class Listing:
    """One remark, with every place that it holds for."""

    kind: Kind
    type: str
    why: str
    places: list[str]


@dataclass(frozen=True)
class Imported:
    source: str
    encodings: list[str]
    """Sentences that say in which encoding each file was read."""
    out: str
    cases: int
    drafts: int
    recording: str | None
    releases: str | None
    needs: list[str]
    """What gate.toml lacks for these cases to run."""
    listed: list[Listing]

    def lines(self) -> Iterator[str]:
        yield f"Wrote {counted(self.cases, 'case')} to {self.out} (read as {self.source})."
        yield from self.encodings
        if self.drafts:
            fix = "complete each, and remove its `status`"
            yield f"Drafts, which a run skips: {self.drafts:,}; {fix}."
        if self.recording:
            yield f"Wrote the source's own answers as the release recorded:{self.recording}"
        if self.releases:
            yield f"Wrote suggested releases to {self.releases}; copy them into gate.toml."
        if self.needs:
            yield f"gate.toml is not yet set up for {listed(self.needs, 9)}; run `aigate check`."
        for kind, heading in _HEADINGS.items():
            listings = [each for each in self.listed if each.kind == kind]
            yield from [f"\n{heading}:"] if listings else []
            for each in listings[:_MOST_LISTINGS]:
                first, *others = each.places
                file = first.rpartition(":")[0] + ":"
                places = [first, *(place.removeprefix(file) for place in others)]
                yield f"  {each.type} at {listed(places)}\n    {each.why}"
            if len(listings) > _MOST_LISTINGS:
                yield f"  and {len(listings) - _MOST_LISTINGS:,} more; --json lists them all"


def import_file(
    path: Path, out: Path | None, options: ImportOptions, project: Project, *, replace: bool
) -> Imported:
    """Import a file. Either all of the results are written, or none."""
    golden = project.golden_path
    name = path.absolute().parent.name if path.stem == "promptfooconfig" else path.stem
    name = Path(name).stem if path.suffix.lower() == ".gz" else name
    out = out or Path(shown(golden / f"{slug(name).lstrip('_') or 'imported'}.yaml"))
    require_a_case_file(out)
    if out.exists() and out.samefile(path):
        raise ConfigError(f"--out: {out} is the source itself; choose another file")

    expects = ExpectReader(project.extensions.evaluators)
    found = read_source(path, options, expects.keys)
    if not found.tests:
        causes = (f"{each.place}: {each.type}: {each.why}" for each in found.remarks)
        raise ConfigError(f"{path} holds no test that can be read", *causes)
    mask_secrets(found.tests, project.privacy)
    name_tests(found.tests, _other_cases(golden, out, project, found), slug(out.stem) or "case")
    text, cases = CaseWriter(out, project.root, expects, path).write(
        found.tests, _comment(path, out, found, project.root)
    )
    recording, releases = out.with_suffix(".recording.jsonl"), out.with_suffix(".releases.toml")
    texts = {
        recording: "".join(_recording(found.tests, cases)),
        releases: project.privacy.mask(_releases(found.releases)),
        out: text,
    }
    contents = {file: encodable(text).encode() for file, text in texts.items() if text}
    if not replace:
        require_new(reversed(contents), "choose another --out, or pass --replace")
    save(contents)
    if not out.resolve().is_relative_to(golden.resolve()):
        found.remark("note", "--out", f"a run reads only the cases in {shown(golden)}", shown(out))
    return Imported(
        source=found.source,
        encodings=list(options.decoder.told()),
        out=shown(out),
        cases=len(cases),
        drafts=sum(case.status == "draft" for case in cases),
        recording=shown(recording) if texts[recording] else None,
        releases=shown(releases) if texts[releases] else None,
        needs=_needs(cases, project),
        listed=_listings(found, project),
    )


def _other_cases(golden: Path, out: Path, project: Project, found: Found) -> list[Case]:
    others = [each for each in case_files(golden) if each.resolve() != out.resolve()]
    try:
        return cases_in(project, dict(read_files(others)))
    except ConfigError as error:
        why = f"the other cases do not collect, so ids may clash with theirs: {error.problems[0]}"
        found.remark("note", "golden", why, shown(golden))
        return []


def _comment(path: Path, out: Path, found: Found, root: Path) -> str:
    cases_schema = root / schema.FOLDER / schema.CASES_FILE
    for_editors = f"yaml-language-server: $schema={shown_path(cases_schema, out.parent)}\n"
    origin = f"Imported from {shown(path)} ({found.source})."
    return for_editors + origin if cases_schema.exists() else origin


def _recording(tests: Sequence[Test], cases: Sequence[Case]) -> Iterator[str]:
    for test, case in zip(tests, cases, strict=True):
        if test.recorded:
            try:
                yield recording_line(case, test.recorded.get("turns", [test.recorded])).decode()
            except ValueError as error:
                test.remark("not_imported", "recorded answer", error)


def _releases(releases: dict[str, dict[str, Any]]) -> str:
    tables = [
        f"\n[releases.{_toml_key(name)}]\n"
        + "".join(f"{key} = {_toml(value)}\n" for key, value in release.items())
        for name, release in releases.items()
    ]
    return "".join(["# Copy the releases that you want into gate.toml.\n", *tables] * bool(tables))


def _toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml(key)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_toml_key(k)} = {_toml(v)}' for k, v in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if not isinstance(value, str):
        return json.dumps(value).lower().replace("infinity", "inf")
    text = re.sub(r"\$(?=\{[A-Za-z_]\w*\})", "$$", value)  # gate.toml would read the environment
    text = re.sub(r"\{\{env\.(\w+)\}\}", r"${\1}", text)
    if "\n" in text and not re.search(r"'''|[\x00-\x08\x0b-\x1f\x7f]", text):
        return f"'''\n{text}'''"
    return quoted(text).replace("\x7f", r"\u007f")


def _needs(cases: Sequence[Case], project: Project) -> list[str]:
    """The checks that gate.toml is not yet set up for."""
    samples = {check.key: check for case in cases if case.active for check in case.checks}
    lacking = dict.fromkeys(samples)
    for key, check in samples.items():
        with suppress(ConfigError):
            check.evaluator.prepare(check.expected, None, project.settings)
            del lacking[key]
    return list(lacking)


def _listings(found: Found, project: Project) -> list[Listing]:
    places: dict[tuple[Kind, str, str], dict[str, None]] = {}
    for each in [*found.remarks, *(each for test in found.tests for each in test.remarks)]:
        places.setdefault((each.kind, each.type, each.why), {})[each.place] = None
    mask = project.privacy.mask
    return [Listing(k, mask(what), mask(why), list(at)) for (k, what, why), at in places.items()]
