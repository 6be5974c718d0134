"""Tokens and money in words. labextension/src/view/format.ts writes them in the same way."""

from decimal import Decimal


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def dollars(amount: float) -> str:
    if 0 < amount < 0.0001:
        return "<$0.0001"
    # Halves go up, as in the browser, or one cost would show as two figures side by side.
    rounded = round(Decimal(repr(amount)) + Decimal("1e-12"), 2 if amount >= 1 else 4)
    return f"${rounded:,}" if amount >= 1 else f"${rounded}".removesuffix("0").removesuffix("0")


def cost_in_words(cost: float | None) -> str:
    """Nothing for a model that is free. An unknown price is never passed off as that."""
    return "cost unknown" if cost is None else dollars(cost) if cost else ""
