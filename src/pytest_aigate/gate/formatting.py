"""Writes a metric's value the way people read it."""

from pytest_aigate.records.metrics import Metric


def percent(share: float) -> str:
    return f"{share:.1%}"


def points(change: float, *, signed: bool = False) -> str:
    """A difference of shares, in percentage points."""
    digits = 2 if 1e-9 < abs(change) < 0.0005 else 1
    return f"{round(100 * change, digits) + 0.0:{'+' if signed else ''}.{digits}f}"


def money(amount: float) -> str:
    if amount < 1e-4:  # where `g` would give an exponent
        return f"{amount:.8f}".rstrip("0").rstrip(".")
    return f"{amount:,.2f}" if amount >= 1 else f"{amount:.3g}"


def figure(metric: Metric, value: float) -> str:
    if metric.unit == "share":
        return percent(value)
    if metric.unit == "ms":
        return f"{value:,.0f} ms" if value >= 100 else f"{value:.1f} ms"
    if metric.unit == "money":
        return money(value)
    return f"{value:,.0f}" if metric.method == "count" or value >= 100 else f"{value:.3g}"


def margin(metric: Metric, value: float) -> str:
    """A regression, or the room for one."""
    if metric.relative:
        return percent(value)
    return f"{points(value)} points" if metric.unit == "share" else f"{value:.3g}"
