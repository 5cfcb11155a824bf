"""A golden case as the gate knows it."""

from dataclasses import dataclass

ALL = "all"


EVERY_TAG = "*"


@dataclass(frozen=True, slots=True)
class CaseInfo:
    """What the gate needs of a case, whether or not it ran. It holds none of the case's text."""

    id: str
    tags: tuple[str, ...] = ()
    risk: str = "normal"
    checks: tuple[str, ...] = ()
    """The keys of the checks that decide whether a trial passes."""
    assertions: int = 1
    """How many assertions those checks have, over all turns."""
    hard: tuple[str, ...] = ()
    """The checks that can fail hard."""
    metrics: tuple[str, ...] = ()
    """The metrics that its checks produce, beyond those of any call."""
    dataset: str | None = None
    source: str = "golden"
    version: str = "1"
    hash: str = ""
    file: str = ""
    line: int = 0
    hidden: bool = False
    stale: bool = False
    task_type: str | None = None
    family: str = ""
    """For a variant, the id of the case that it varies. A test of chance takes them as one."""

    def is_in(self, slice_name: str) -> bool:
        return slice_name == ALL or slice_name in self.tags
