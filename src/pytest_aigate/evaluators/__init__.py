"""The checks that a case can expect."""

from pytest_aigate import patterns

__all__ = ["patterns"]
