"""Tokens and money in words. labextension/src/view/format.ts writes them in the same way."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def dollars(amount: float) -> str:
    if 0 < amount < 0.0001:
        return "<$0.0001"
    if amount >= 1:
        return f"${amount:,.2f}"
    return f"${amount:.4f}".removesuffix("0").removesuffix("0")


def cost_in_words(cost: float | None) -> str:
    """Nothing for a model that is free. An unknown price is never passed off as that."""
    return "cost unknown" if cost is None else dollars(cost) if cost else ""
