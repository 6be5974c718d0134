"""What calls have spent."""

from dataclasses import dataclass

from pydantic.dataclasses import dataclass as checked_dataclass


@checked_dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """Tokens, as the provider counted them."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """In US dollars. None if the price of any part is unknown."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=None if self.cost is None or other.cost is None else self.cost + other.cost,
        )

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens - other.input_tokens,
            output_tokens=self.output_tokens - other.output_tokens,
            cost=None if self.cost is None or other.cost is None else self.cost - other.cost,
        )


NOTHING = Usage(cost=0)


@dataclass(slots=True)
class Tally:
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0
    """Of the calls whose price is known."""
    unpriced: int = 0
    """How many others there are."""

    def add(self, usage: Usage) -> None:
        self.input_tokens += usage.input_tokens
        self.output_tokens += usage.output_tokens
        self.cost += usage.cost or 0
        self.unpriced += usage.cost is None

    @property
    def usage(self) -> Usage:
        cost = None if self.unpriced else self.cost
        return Usage(input_tokens=self.input_tokens, output_tokens=self.output_tokens, cost=cost)
