"""How much of the golden set a run was asked to gate."""

from pytest_aigate.privacy.filter import Private


class Coverage(Private):
    """A profile, or `datasets`, `tags` or `sources` under [run], may select a part of the cases."""

    label_fields = frozenset({"selection"})

    cases: int
    """The approved cases that were selected."""
    golden_cases: int
    """The approved cases of the whole golden set."""
    has_uncounted_cases: bool = False
    """A remote dataset was neither selected nor fetched, so the whole set is larger still."""
    selection: str = ""
    """What selected the part, such as `tag smoke`. It is empty when no case was left out."""

    @property
    def is_partial(self) -> bool:
        return bool(self.selection)
