"""A Hypothesis strategy for files that people have mistyped."""

from functools import reduce

from hypothesis import strategies as st


def damaged(text, pieces):
    """`text`, with up to three short stretches each replaced by one of `pieces`."""

    def replaced(text, edit):
        start, length, piece = edit
        return text[:start] + piece + text[start + length :]

    edit = st.tuples(st.integers(0, len(text)), st.integers(0, 12), st.sampled_from(pieces))
    return st.lists(edit, max_size=3).map(lambda edits: reduce(replaced, edits, text))
