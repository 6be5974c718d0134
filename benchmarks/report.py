"""The table, what it was measured on, and the plot."""

import importlib.metadata
import json
import os
import platform
import re
import statistics
import subprocess
from pathlib import Path

from .bench import PEERS
from .results import Results, Row, figure
from .trial import BLOCK

NAMES = {"ours": "durable-agent", "bare": "A bare loop of two commits", **PEERS}


def table(results: Results) -> str:
    head = ["| Measure | Result | Spread | Target | Met | Medians |", "|---" * 6 + "|"]
    return "\n".join([*head, *map(_line, results.rows)])


def _line(row: Row) -> str:
    spread = f"{figure(min(row.values))} to {figure(max(row.values))}" * (len(row.values) > 1)
    target = f"{row.target[0]} {row.target[1]:,g}" if row.target else ""
    met = {None: "", True: "yes", False: "**no**"}[row.met]
    result = f"{figure(statistics.median(row.values))}{row.unit}"
    return f"| {' | '.join([row.measure, result, spread, target, met, row.detail])} |"


def setting(peers_python: str) -> str:
    peers = ["langgraph", "langgraph-checkpoint-sqlite", "langchain-openai", "dbos"]
    ask = (
        f"import importlib.metadata as m, json; print(json.dumps([m.version(p) for p in {peers}]))"
    )
    found = json.loads(subprocess.check_output([peers_python, "-c", ask]))
    versions = {name: importlib.metadata.version(name) for name in ("duckdb", "pydantic", "openai")}
    listed = ", ".join(f"{n} {v}" for n, v in [*versions.items(), *zip(peers, found, strict=True)])
    cpus = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpus.read_text()) if cpus.exists() else None
    machine = f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}"
    return f"{platform.system()}, {machine}, Python {platform.python_version()}, {listed}."


def plot(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullFormatter, StrMethodFormatter

    picture = Figure(figsize=(8, 4.2), layout="constrained")
    axes = picture.subplots()
    for subject in filter(results.curves.get, NAMES):
        turns, costs = zip(*_widening(results.curves[subject]), strict=True)
        style = {"ours": "o-", "bare": "k:"}.get(subject, ".-")
        axes.loglog(turns, costs, style, label=NAMES[subject], lw=2.5 if subject == "ours" else 1.2)
    axes.set(xlabel="Turns so far", ylabel="Milliseconds a turn")
    axes.set_yticks([2, 3, 5, 10, 20, 30, 50, 100])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    picture.savefig(path, dpi=110, metadata={"Software": None})


def _widening(curve: list[float]) -> list[tuple[int, float]]:
    """Means over spans that are about equally wide on a logarithmic axis."""
    points, start = [], 0
    while start < len(curve):
        end = min(start + max(start // 2, 1), len(curve))
        points.append((end * BLOCK, statistics.mean(curve[start:end])))
        start = end
    return points
