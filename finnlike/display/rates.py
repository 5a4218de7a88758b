"""Frame rates as text."""

from decimal import ROUND_FLOOR, Context, Decimal


def rate(frames_per_second: float) -> str:
    """Rounded down, so that it can be given back as a target."""
    exact = Decimal(f"{frames_per_second:.12g}")
    if exact >= 100:
        return f"{int(exact):,}"
    return f"{float(Context(3, ROUND_FLOOR).plus(exact)):.3g}"
