"""Formats counts and costs for display, in the same way as labextension/src/view/format.ts."""

from decimal import Decimal


def counted(number: int, noun: str) -> str:
    suffix = "" if number == 1 else "s"
    return f"{number:,} {noun}{suffix}"


def dollars(amount: float) -> str:
    if 0 < amount < 0.0001:
        return "<$0.0001"
    # Round halves up, as the browser does, so that both show the same figure for one cost.
    rounded = round(Decimal(repr(amount)) + Decimal("1e-12"), 2 if amount >= 1 else 4)
    return f"${rounded:,}" if amount >= 1 else f"${rounded}".removesuffix("0").removesuffix("0")


def cost_in_words(cost: float | None) -> str:
    """The cost as text. It is empty for a free model, but never for an unknown price."""
    if cost is None:
        return "cost unknown"
    return dollars(cost) if cost else ""
