"""What one case's tracks say: whether it broke, and by how much it fell."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from pytest_aigate.gate.betting import Disagreements
from pytest_aigate.records.confirmation import Thresholds, confirmed_as
from pytest_aigate.records.tracks import WHOLE_CASE, Tracks

LOSSES_FOR_A_SUSPECT = 5


class Fall(NamedTuple):
    """The share of a case's screening pairs that were lost, less the share that were won."""

    value: float
    variance: float


@dataclass(frozen=True, slots=True)
class PairCounts:
    tracks: Tracks
    pairs: int
    screening: int
    disagreements: Disagreements
    fall: Fall
    """By the coin of each pair. The rule reads this one."""
    whole_fall: Fall
    """By whole cases, like the pass rates that reports show."""
    broken: int = 0
    """1 if any track is broken. Otherwise, -1 if the whole case is fixed."""
    suspect: int = 0
    """Likewise, where too few pairs could be run to be sure."""
    partly_broken: float = 0
    """The share of pairs lost on the worst track that is confirmed as partly broken."""
    broken_tracks: tuple[str, ...] = ()
    """The names of those that are broken, partly broken or suspect."""
    still_passes: bool = False
    """It is broken, though the candidate passed each broken track once or twice."""
    unchecked_loss: int = 0
    """1 if it lost an assertion in its only pair; -1 if it won that pair."""

    @property
    def lead(self) -> float:
        """Positive if the case got worse, and negative if it got better."""
        return 1 if self.has_broken else self.disagreements.losses - self.disagreements.wins

    @property
    def has_broken(self) -> bool:
        """Wholly or partly, or as far as a stored release can show."""
        return (self.broken or self.suspect) > 0 or self.partly_broken > 0

    @property
    def varies(self) -> bool:
        """Whether either release both passed and failed some assertion."""
        return any(len(set(history)) > 1 for history in self.tracks.histories.values())

    @property
    def trouble(self) -> tuple[float, ...]:
        """Larger for a case that did worse."""
        return self.broken, self.suspect, self.partly_broken, self.fall.value


@lru_cache(maxsize=4096)
def count_pairs(
    tracks: Tracks,
    thresholds: Thresholds,
    *,
    screening: int,
    solo: int = 0,
    steady: bool = False,
    adaptive: bool = False,
    any_number: bool = False,
) -> PairCounts:
    """The last `solo` letters of each history set a live trial against the stored release's first.

    With `any_number`, a track whose pairs all go one way is a suspect, however few they are.
    """
    pairs = len(tracks.whole) - solo
    paired = {name: history[:pairs] for name, history in tracks.histories.items()}
    confirmed = {name: confirmed_as(history, thresholds) for name, history in paired.items()}
    broken = [name for name in paired if confirmed[name] == "broken"]
    partly = [name for name in paired if confirmed[name] == "partly broken"]

    enough = len(tracks.whole) >= (thresholds.losses if solo else LOSSES_FOR_A_SUSPECT)
    all_lost = [name for name, history in tracks.histories.items() if set(history) == {"L"}]
    one_sided = 1 if all_lost else -(set(tracks.whole) == {"W"})
    outright = 1 if broken else -(confirmed[WHOLE_CASE] == "fixed")
    suspect = one_sided if (enough or any_number) and not (outright or partly) else 0

    coins, opening = tracks.coins[:pairs], tracks.coins[:screening]
    losses, wins = coins.count("L"), coins.count("W")
    shares = [(paired[name].count("L") - paired[name].count("W")) / pairs for name in partly]
    return PairCounts(
        tracks=tracks,
        pairs=pairs,
        screening=screening,
        disagreements=Disagreements(
            losses, wins, opening.count("L"), opening.count("W"), steady, adaptive
        ),
        fall=_fall(opening, is_sure=bool(outright)),
        whole_fall=_fall(tracks.whole[:screening], is_sure=bool(outright)),
        broken=outright,
        suspect=suspect,
        partly_broken=0 if broken else max(shares, default=0),
        broken_tracks=tuple(all_lost if suspect else broken + partly),
        still_passes=bool(broken) and all("P" in paired[name] for name in broken),
        unchecked_loss=one_sided if len(tracks.whole) == 1 else 0,
    )


def _fall(screened: str, *, is_sure: bool) -> Fall:
    losses, wins, pairs = screened.count("L"), screened.count("W"), len(screened)
    value = (losses - wins) / pairs
    # An unbiased estimate of the true fall squared. One pair alone gives none.
    square = ((losses - wins) ** 2 - losses - wins) / (pairs * (pairs - 1)) if pairs > 1 else 0.0
    return Fall(value, 0.0 if is_sure else value**2 - square)
