"""Where the candidate's requests to a model first part from the baseline's, in one case."""

from typing import Literal

from pydantic import Field

from pytest_aigate.privacy.filter import Private

RequestPart = Literal["instructions", "tools", "parameters", "messages", "tool results"]


class RequestChange(Private):
    text_fields = frozenset({"diff"})
    label_fields = frozenset({"place"})

    part: RequestPart
    key: str
    """A hash of the words that changed, which cases with one cause share."""
    diff: list[str] = Field(default_factory=list)
    """The first few lines that changed, each after `- ` or `+ `."""
    place: str = ""
    """The file and line where that text stands, if it is in a file that changed."""
