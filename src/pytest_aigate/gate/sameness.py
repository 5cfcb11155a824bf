"""Signs that a run compared a release with itself, or with its cache."""

from collections.abc import Iterator

from pytest_aigate.gate.ledger import MOST_ECHOED_VALUES, Ledger
from pytest_aigate.privacy.filter import is_hidden_version, version_only
from pytest_aigate.records.sides import SIDES, Side

_FEWEST_CASES = 3
_NEARLY_ALL = 0.9


def shared_release_id(ledger: Ledger) -> str | None:
    """The one that both echo, if their manifests are equal and the user has not allowed that."""
    old, new = (ledger.echoed[side] for side in SIDES)
    if "release_id" not in old or "--aigate-allow-same" in ledger.start.setup.options:
        return None
    if any(len(ledger.releases[side]) != 1 for side in SIDES):
        return None
    old, new = (
        {key: {value} for key, value in ledger.releases[side][0].declared.items()} | echoed
        for side, echoed in zip(SIDES, (old, new), strict=True)
    )

    def is_equal(key: str) -> bool:
        values = old.get(key, set()), new.get(key, set())
        # Something that is new for each call, such as a request's id, is no part of a release.
        return values[0] == values[1] or min(map(len, values)) >= MOST_ECHOED_VALUES

    if not all(map(is_equal, old.keys() | new.keys())):
        return None
    return version_only(min(old["release_id"], key=is_hidden_version))


def cautions(ledger: Ledger) -> Iterator[str]:
    if ledger.revision_is_broken and not ledger.stops:
        yield (
            f"Nothing was compared: the baseline, {ledger.releases['baseline'][0].name}, cannot "
            "start or crashed on every call. So the candidate has to pass every case."
        )
    if ledger.stops or not ledger.has_baseline:
        return
    releases = [release for side in SIDES for release in ledger.releases[side]]
    if all(each.kind == "http" for each in releases) and (name := shared_release_id(ledger)):
        yield f"Both releases echo the release_id {name} and equal manifests."
    if ledger.likeness["same"] and not ledger.likeness["different"]:
        yield (
            "Every answer of the candidate was identical to the baseline's. If the change should "
            "show, check that both are not one deployment, and that they share no response cache."
        )
    elif cached := [side for side in SIDES if _looks_cached(ledger, side)]:
        yield (
            f"The {' and the '.join(cached)} gave the same answer each time a case was repeated. "
            "If that is expected, set deterministic = true in the release's table, to save calls. "
            "If not, a response cache may be repeating one answer, so that a chance failure looks "
            "like a break: turn the cache off for the gate, or put call_id in its key."
        )


def _looks_cached(ledger: Ledger, side: Side) -> bool:
    if any(each.stored or each.deterministic for each in ledger.releases[side]):
        return False
    identical, settled, varied, unclear = (
        ledger.likeness[side, each] for each in ("identical", "settled", "varied", "unclear")
    )
    if varied:
        return False
    # A release that writes a fresh answer each time can still have a fixed one for its failures.
    is_usual = identical >= _NEARLY_ALL * (identical + unclear)
    return settled >= _FEWEST_CASES or (identical + settled >= _FEWEST_CASES and is_usual)
