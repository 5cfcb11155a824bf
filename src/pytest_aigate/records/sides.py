"""The two releases of a run."""

from typing import Literal

Side = Literal["baseline", "candidate"]


SIDES: tuple[Side, Side] = ("baseline", "candidate")

LOGGED = "logged"
"""The kind of the release that stands for production's own answers in `aigate replay`."""
