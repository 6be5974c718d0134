"""Counts the tokens and the cost that an ACP agent reports."""

from contextlib import suppress

from acp import schema
from acp.connection import StreamDirection, StreamEvent
from pydantic import ValidationError

from ...._core.usage import Usage
from ...models.harness import Link


class Meter:
    """Records an agent's usage without counting the same tokens twice.

    An agent can report tokens in three ways: an update for each model call, a running total, and a
    field of the prompt's reply. The report with the most tokens is counted.
    """

    def __init__(self, link: Link) -> None:
        self._link = link
        self._calls = self._growth = self._reply = Usage()
        """The tokens reported in each of the three ways since the last `settle`."""
        self._running_total = Usage()
        self._cost: float | None = None
        """The cost of the whole session so far, in US dollars."""

    def add_call(self, usage: schema.Usage) -> None:
        self._calls += _tokens(usage)

    def update_totals(self, update: schema.UsageUpdate) -> None:
        if update.cost and update.cost.currency == "USD":
            self._link.spend(Usage(cost=max(update.cost.amount - (self._cost or 0), 0)))
            self._cost = update.cost.amount
        if update.cumulative_usage:
            before, self._running_total = self._running_total, _tokens(update.cumulative_usage)
            was_reset = self._running_total.tokens < before.tokens
            self._growth += self._running_total if was_reset else self._running_total - before

    def observe(self, event: StreamEvent) -> None:
        """Read `usage` from a prompt's raw reply. Older agents send it, and the SDK drops it."""
        match event.direction, event.message:
            case StreamDirection.INCOMING, {"result": {"stopReason": _, "usage": usage}}:
                with suppress(ValidationError):
                    self._reply = _tokens(schema.Usage.model_validate(usage))

    def settle(self) -> None:
        """Record the tokens of one prompt. Its cost was recorded when it was reported."""
        used = max(self._calls, self._growth, self._reply, key=lambda usage: usage.tokens)
        self._calls = self._growth = self._reply = Usage()
        if used.tokens:
            cost = None if self._cost is None else 0
            self._link.spend(
                Usage(input_tokens=used.input_tokens, output_tokens=used.output_tokens, cost=cost)
            )


def _tokens(usage: schema.Usage | schema.CumulativeUsage) -> Usage:
    """Convert ACP usage, where only the total is required. Tokens of unknown kind are input."""
    total, read, written = usage.total_tokens, usage.input_tokens, usage.output_tokens
    thought = usage.thought_tokens or 0
    if written is None:
        written = thought if read is None else max(total - read, 0)
    elif read is not None:
        # Older agents may leave cached tokens out of the input, and thoughts out of the output.
        cached = (usage.cached_read_tokens or 0) + (usage.cached_write_tokens or 0)
        spare = total - read - written
        if spare in (thought, cached + thought):
            written += thought
    return Usage(input_tokens=max(total - written, read or 0), output_tokens=written)
