"""What a sandbox costs: each workload in it, beside the same code with no sandbox.

python3 scripts/test.py --quick && .venv/bin/python -m benchmarks.sandbox
"""

import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

from durable_agent import Agent, Journal, Session, tool
from durable_agent.testing import ScriptedModel, ToolCall
from durable_agent.tools import Sandbox

FILES, ROWS, CALLS = 10_000, 1_250_000, 200
SMALL_CHANGE = "n += 1; open('log', 'a').write('x')"

names = {"n": 0}


@tool(replay="safe", depends_on=lambda: None)
def run_python(code: str) -> None:
    exec(code, names)


def timed(
    box: Any, journal: Journal, codes: Sequence[str], session: Any = None
) -> tuple[list[float], Session]:
    """The seconds from each reply of the model to its next request."""
    moments, waiting = list[float](), list(codes)

    def script(messages: list[dict[str, Any]]) -> ToolCall | str:
        assert "Error" not in str(messages[-1]["content"]), messages[-1]
        moments.append(time.perf_counter())
        return ToolCall("run_python", {"code": waiting.pop(0)}) if waiting else "Done."

    agent = Agent(
        "analyst", model=ScriptedModel(script), tools=[box], journal=journal, max_turns=10**6
    )
    run = agent.run("Go.", session=session, fresh=True)
    return [end - start for start, end in itertools.pairwise(moments)], run.session


def stored(journal: Journal) -> int:
    query = "SELECT sum(length(value)) FROM events WHERE type = 'chunks.stored'"
    return int(journal.sql(query)[0][0])


def large_box() -> Sandbox:
    for number in range(FILES):
        (folder := Path("data", str(number % 100))).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text(f"Note {number}.\n" * 50)
    frame = pd.DataFrame(np.random.default_rng(0).random((ROWS, 10)))
    return Sandbox(files="data", variables={"frame": frame, "n": 0})


@click.command()
@click.option("--repeats", default=5)
def main(repeats: int) -> None:
    median = statistics.median
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        journal = Journal("bench.duckdb")
        ready = median(timed(Sandbox(), journal, ["1"])[0][0] for _ in range(repeats))
        click.echo(f"The first call in an empty sandbox: {ready:.2f} s")

        box = large_box()
        [first], session = timed(box, journal, ["1"])
        before = stored(journal)
        click.echo(
            f"The first call with {FILES:,} files and a 100 MB frame: {first:.2f} s, "
            f"{before / 1e6:.0f} MB stored"
        )

        inside, outside = list[float](), list[float]()
        for _ in range(repeats):
            codes = [SMALL_CHANGE] * (CALLS // repeats + 1)
            inside += timed(box, journal, codes, session)[0][1:]
            outside += timed(run_python, journal, codes)[0][1:]
        added, each = (
            median(inside) - median(outside),
            (stored(journal) - before) / (CALLS + repeats),
        )
        click.echo(
            f"A small change there: {median(inside) * 1000:.0f} ms, {added * 1000:.0f} ms more "
            f"than with no sandbox ({median(inside) / median(outside):.1f}×), "
            f"and {each / 1000:.1f} kB stored"
        )

        forks = (session.fork(session.steps[-1], name=f"fork-{n}") for n in range(repeats))
        restored = median(timed(box, journal, ["len(frame)"], fork)[0][0] for fork in forks)
        click.echo(
            f"The first call of a fork there: {restored:.2f} s ({restored / ready:.1f}× empty)"
        )
        journal.close()


if __name__ == "__main__":
    main()
