"""A mapping that takes under half the memory of a dict, where thousands have the same keys."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

RunValues = tuple[float | None, ...]
Values = dict[str, RunValues]
"""For each metric, a value for each screening trial, or one value for the case."""


class PackedValues(Mapping[str, RunValues]):
    __slots__ = ("_positions", "_values")

    def __init__(self, values: Mapping[str, RunValues]) -> None:
        self._positions, self._values = _positions_of(tuple(values)), tuple(values.values())

    def __getitem__(self, name: str) -> RunValues:
        return self._values[self._positions[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._values)

    # What these three inherit would be several times slower, and every rule calls them.

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def get(self, name: str, default: Any = None) -> Any:
        position = self._positions.get(name)
        return default if position is None else self._values[position]

    def items(self) -> Any:
        return zip(self._positions, self._values, strict=True)


@lru_cache(maxsize=4096)
def shared_copy(values: RunValues) -> RunValues:
    """Most cases have the same few values. Keeping one copy of each halves a large ledger."""
    return tuple(None if value is None else float(value) for value in values)


@lru_cache(maxsize=1024)
def _positions_of(names: tuple[str, ...]) -> dict[str, int]:
    return {name: position for position, name in enumerate(names)}
