"""Samples, and the rows of the table that are made from them."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from .bench import PEERS

Samples = dict[str, list[float]]
"""By subject, one for each round that it took part in."""


def new_samples() -> Samples:
    return defaultdict(list)


@dataclass
class Row:
    measure: str
    values: list[float]
    unit: str
    """What follows the figure, such as "× its time"."""
    target: tuple[Literal["≤", "≥", "<"], float] | None = None
    detail: str = ""

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        (sign, bound), value = self.target, statistics.median(self.values)
        return {"≤": value <= bound, "≥": value >= bound, "<": value < bound}[sign]


@dataclass
class Results:
    rows: list[Row] = field(default_factory=list)
    curves: dict[str, list[float]] = field(default_factory=dict)
    """By subject, milliseconds a turn for each block of turns."""
    counts: dict[str, float] = field(default_factory=dict)
    samples: dict[str, Samples] = field(default_factory=dict)


def ratios(over: list[float], under: list[float]) -> list[float]:
    """Round by round, so that a slow minute of the machine's falls on both sides."""
    return [a / b for a, b in zip(over, under, strict=True)]


def best(samples: Samples, among: Iterable[str] = PEERS) -> str:
    """Of the peers that stayed to the last round, the one with the least."""
    stayed = [name for name in among if len(samples.get(name, ())) == len(samples["ours"])]
    return min(stayed, key=lambda name: statistics.median(samples[name]))


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def against(samples: Samples, other: str, unit: str, label: str | None = None) -> str:
    ours, theirs = (figure(statistics.median(samples[name])) for name in ("ours", other))
    return f"{ours} {unit}; {label or PEERS[other]} {theirs}"
