"""What tracking inputs costs: each workload with it, beside the same with it taken out.

python3 scripts/test.py --quick && .venv/bin/python -m benchmarks.inputs
"""

import contextlib
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import click
import numpy as np
import pandas as pd

from durable_agent import Agent, Journal, tool
from durable_agent._features.inputs import input_records
from durable_agent._features.reuse import reviews
from durable_agent.testing import ScriptedModel, ToolCall

BLOCK, BLOCKS, CALLS = 4, 100, 1000
REGION, RATE, LIMITS = "north", 0.2, {"tea": 5, "jam": 3, "cake": 1}
frame = pd.DataFrame()


@tool(replay="safe")
def quote(turn: int) -> str:
    return f"{REGION} {turn * RATE} {LIMITS['tea']} " * 60


@tool(replay="safe")
def peek(row: int) -> float:
    time.sleep(0.1)
    return float(frame.iat[row, 0])


@contextlib.contextmanager
def untracked() -> Iterator[None]:
    with (
        mock.patch.object(input_records.CallRecord, "begin", lambda *args, **kwargs: None),
        mock.patch.object(reviews, "read_values", lambda agent: {}),
    ):
        yield


def session(journal: Journal) -> list[float]:
    """Blocks of turns with and without tracking alternate, since a machine's speed drifts."""
    starts: list[float] = []
    turns, switch = itertools.count(), contextlib.ExitStack()

    def script(messages: list[dict[str, Any]]) -> ToolCall | str:
        block, place = divmod(turn := next(turns), BLOCK)
        if place == 0:
            switch.close()
            if block % 2:
                switch.enter_context(untracked())
            starts.append(time.perf_counter())
        return ToolCall("quote", {"turn": turn}) if block < BLOCKS else "Done."

    model = ScriptedModel(script)
    Agent("clerk", model=model, tools=[quote], max_turns=10**6, journal=journal).run("Go.")
    return [end - start for start, end in itertools.pairwise(starts)]


def compare_turns(sessions: int) -> None:
    times: list[float] = []
    for _ in range(sessions):
        seconds(lambda journal: times.extend(session(journal)))
    ratios = [ours / bare for ours, bare in zip(times[::2], times[1::2], strict=True)]
    low, middle, high = statistics.quantiles(ratios)
    click.echo(
        f"A turn that reads small values: {middle:.3f}× (quartiles {low:.3f} and {high:.3f}); "
        f"{statistics.median(times[1::2]) / BLOCK * 1000:.2f} ms without"
    )


def batch(journal: Journal, calls: int = CALLS) -> None:
    def script(messages: list[dict[str, Any]]) -> ToolCall | str:
        return "Done." if messages[1:] else ToolCall("peek", {"row": int(messages[0]["content"])})

    agent = Agent("reader", model=ScriptedModel(script), tools=[peek], journal=journal)
    agent.map(map(str, range(calls))).wait()


def seconds(work: Callable[[Journal], None]) -> float:
    with tempfile.TemporaryDirectory() as folder, Journal(Path(folder, "j.duckdb")) as journal:
        began = time.perf_counter()
        work(journal)
        return time.perf_counter() - began


def compare(name: str, work: Callable[[Journal], None], rounds: int) -> None:
    times: dict[bool, list[float]] = {True: [], False: []}
    for number in range(rounds):
        for is_tracked in (number % 2 == 0, number % 2 == 1):
            with contextlib.nullcontext() if is_tracked else untracked():
                times[is_tracked].append(seconds(work))
    ratios = [ours / bare for ours, bare in zip(times[True], times[False], strict=True)]
    click.echo(
        f"{name}: {statistics.median(ratios):.3f}× ({min(ratios):.3f} to {max(ratios):.3f}); "
        f"{statistics.median(times[True]):.2f} s against {statistics.median(times[False]):.2f} s"
    )


@click.command()
@click.option("--rounds", default=5, help="Of the batch. There are five times as many sessions.")
def main(rounds: int) -> None:
    global frame
    with tempfile.TemporaryDirectory() as data:
        os.environ["XDG_DATA_HOME"] = data
        compare_turns(5 * rounds)
        frame = pd.DataFrame(np.random.default_rng(0).random((2**30 // 80, 10)))
        click.echo(f"The first hash of 1 GB: {seconds(lambda journal: batch(journal, 1)):.2f} s")
        compare(f"{CALLS:,} calls of 100 ms that read 1 GB", batch, rounds)


if __name__ == "__main__":
    main()
