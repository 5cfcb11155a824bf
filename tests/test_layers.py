"""The promises of docs/architecture.md about who imports whom."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src/pytest_aigate"


def imports_by_part():
    """A part is a package or a module directly under pytest_aigate."""
    found = defaultdict(set)
    for path in SOURCE.rglob("*.py"):
        part = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names = (
                    f"{prefix}{each.name}".removeprefix("pytest_aigate.") for each in node.names
                )
                found[part] |= {name.partition(".")[0] for name in names} - {part}
    return found


def test_data_flows_one_way():
    order = list(TopologicalSorter(imports_by_part()).static_order())  # raises on a cycle

    flow = ["golden", "releases", "running", "gate", "runs", "reports", "history", "service"]
    assert [part for part in order if part in flow] == flow


def test_only_the_plugin_knows_pytest():
    knowing = [part for part, used in imports_by_part().items() if used & {"pytest", "_pytest"}]

    assert knowing == ["plugin"]
