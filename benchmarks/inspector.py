"""How long the inspector takes to show a long session, beside a short one, in Chromium.

    python3 scripts/test.py --quick && .venv/bin/python benchmarks/inspector.py

Each opening is in a new kernel, which has to read the session from the file.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import click
from playwright.sync_api import Page, sync_playwright

from durable_agent import Agent, Journal, tool
from durable_agent.testing import ScriptedModel, ToolCall

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.lab import Lab, launch_chromium

OPEN = """async (name) => {
  const began = performance.now();
  document.querySelector(`.da-tree [data-session="${name}"] button`).click();
  const drawn = () => ['.da-bar', '.da-pane .da-row'].every((s) => document.querySelector(s));
  while (!drawn()) await new Promise(requestAnimationFrame);
  return performance.now() - began;
}"""

SCROLL = """async () => {
  const list = document.querySelector('.da-bars'), frames = [];
  let last = await new Promise(requestAnimationFrame), blank = 0;
  for (let frame = 0; frame < 240; frame++) {
    list.scrollTop = (list.scrollTop + 60) % (list.scrollHeight - list.clientHeight);
    const now = await new Promise(requestAnimationFrame);
    frames.push(now - last);
    last = now;
    blank += !list.querySelector(`[data-step="${Math.floor(list.scrollTop / 28) + 1}"]`);
  }
  return [frames.sort((a, b) => a - b)[228], blank];
}"""


@tool(replay="safe")
def look(item: int) -> str:
    return f"{item:04} " * 200


def write_session(journal: Journal, name: str, steps: int) -> None:
    calls = [ToolCall("look", {"item": number}) for number in range(steps // 2 - 1)]
    model = ScriptedModel([*calls, "Done."])
    Agent("a", model=model, tools=[look], max_turns=steps, journal=journal).run("Go.", session=name)


def measure(page: Page, notebook: Any, name: str) -> tuple[float, float, int]:
    notebook.restart()
    notebook.ready()
    notebook.side_panel().locator(f'[data-session="{name}"]').wait_for()
    opening: float = page.evaluate(OPEN, name)
    frame, blank = page.evaluate(SCROLL)
    notebook.do("jupyterapp.shell.currentWidget.close()")
    return opening, frame, blank


@click.command()
@click.option("--steps", default=10_000)
@click.option("--repeats", default=5)
def main(steps: int, repeats: int) -> None:
    sizes = {"short": 100, "long": steps}
    found: dict[str, list[tuple[float, float, int]]] = {name: [] for name in sizes}
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        for variable in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "XDG_DATA_HOME"):
            os.environ[variable] = str(Path(folder, f".{variable}"))
        with Journal(Path(folder, "bench.agent.duckdb")) as journal:
            for name, size in sizes.items():
                write_session(journal, name, size)
        lab = Lab(Path(folder))
        lab.write("bench.ipynb", "%load_ext durable_agent")
        try:
            page = launch_chromium(playwright).new_page(viewport={"width": 1400, "height": 900})
            notebook = lab.open(page, "bench.ipynb")
            for _ in range(repeats):
                for name in sizes:
                    found[name].append(measure(page, notebook, name))
        finally:
            lab.close()

    titles = ["first screen, ms", "95th percentile frame, ms", "frames with rows missing, of 240"]
    for index, title in enumerate(titles):
        series = [[sample[index] for sample in found[name]] for name in sizes]
        short, long = map(statistics.median, series)
        spreads = [f"{statistics.median(s):.0f} ({min(s):.0f} to {max(s):.0f})" for s in series]
        ratio = f"; ratio {long / short:.1f}" if index < 2 else ""
        print(f"{title}: {spreads[0]} at 100 steps, {spreads[1]} at {steps:,}{ratio}")


main()
