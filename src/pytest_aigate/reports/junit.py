"""Corrects the JUnit XML that pytest wrote, once the verdict is known."""

from collections.abc import Collection
from pathlib import Path
from xml.etree import ElementTree

from pytest_aigate.util.files import write_whole


def rewrite(
    path: Path, tolerated: Collection[str], missing: Collection[str], *, keep_properties: bool
) -> None:
    """A tolerated failure becomes a skip, and a case that could not be finished an error."""
    if not path.is_file():  # a device or a pipe
        return
    root = ElementTree.parse(path).getroot()
    for suite in root.iter("testsuite"):
        for case in suite.iter("testcase"):
            # pytest 8 leaves the file in the name when its path holds a bracket.
            file, _, name = case.get("name", "").rpartition("::")
            file, failure = file or case.get("classname", ""), case.find("failure")
            is_golden = not file or file.lower().endswith((".yaml", ".yml"))
            if failure is not None and is_golden and name in tolerated:
                _relabel(suite, failure, "skipped", "skipped", "aigate.tolerated")
            elif failure is not None and is_golden and name in missing:
                _relabel(suite, failure, "error", "errors", "aigate.missing")
            if not keep_properties:
                _drop_properties(case)
    write_whole(path.resolve(), ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _relabel(
    suite: ElementTree.Element, failure: ElementTree.Element, tag: str, counter: str, kind: str
) -> None:
    failure.tag = tag
    failure.set("type", kind)
    for name, change in (("failures", -1), (counter, 1)):
        suite.set(name, str(int(suite.get(name, 0)) + change))


def _drop_properties(case: ElementTree.Element) -> None:
    for properties in case.findall("properties"):
        properties[:] = [
            each for each in properties if not each.get("name", "").startswith("aigate")
        ]
        if not len(properties):
            case.remove(properties)
