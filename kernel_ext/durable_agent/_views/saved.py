"""The form of a timeline that is saved in a notebook. However long the run, it stays small."""

from .._core.data import encode
from .rows import Drawn

MIME = "application/vnd.durable-agent.timeline+json"
VERSION = 1
BUDGET = 64_000
"""Characters of JSON."""

_LIMITS = [(40, 1000), (25, 400), (12, 150), (4, 40)]
"""Rows, and characters in each of their fields. The first pair that fits the budget is used."""
_CLIPS = ("input", "output", "error", "traceback", "printed")
_PANELS = 6
_ANSWER = 20_000


def bounded(picture: Drawn) -> Drawn:
    for rows, characters in _LIMITS:
        smaller = _within(picture, rows, characters)
        if len(encode(smaller)) <= BUDGET:
            break
    return smaller


def _within(picture: Drawn, most_rows: int, most: int) -> Drawn:
    # The first panel is the cell's own run, and the others are forks made from it.
    kept = [*picture["panels"][:1], *picture["panels"][1:][1 - _PANELS :]]
    panels, rows = [], []
    for panel in kept:
        own = [row for row in picture["rows"] if row["panel"] == panel["id"]]
        shown = own[-most_rows:]
        with_rows, left_out = {row["run"] for row in shown}, {row["run"] for row in own}
        runs = [run for run in panel["runs"] if run["id"] in with_rows or run["id"] not in left_out]
        runs = runs[: 2 * most_rows]
        answer = max(_ANSWER // len(kept) // max(len(runs), 1), most)
        panels.append(
            panel
            | {
                "earlier": panel["earlier"] + len(own) - len(shown),
                "notices": [n | {"text": _cut(n["text"], 1000)} for n in panel["notices"]],
                "runs": [_run(run, answer) for run in runs],
            }
        )
        rows += [_row(row, most) for row in shown]
    ids = {panel["id"] for panel in kept}
    specs = [spec for spec in picture["specs"] if spec["id"] in ids]
    return {"specs": specs, "panels": panels, "rows": rows}


def _run(run: Drawn, most: int) -> Drawn:
    answer = run["answer"] and run["answer"] | {"text": _cut(run["answer"]["text"], most)}
    return run | {"answer": answer, "reason": run["reason"] and _cut(run["reason"], 1000)}


def _row(row: Drawn, most: int) -> Drawn:
    def clip(field: Drawn) -> Drawn:
        text = field["text"][:most]
        return {"text": text, "omitted": field["omitted"] + len(field["text"]) - len(text)}

    gate = row["gate"]
    return row | {
        **{name: clip(row[name]) for name in _CLIPS if row[name]},
        "name": row["name"][:100],
        "changes": [change | {"patch": clip(change["patch"])} for change in row["changes"][:3]],
        "attempts": row["attempts"][-5:],
        "breaks": row["breaks"][-5:],
        "streaming": row["streaming"] and row["streaming"][:most],
        "gate": gate and gate | {"arguments": _cut(gate["arguments"], 5 * most)},
    }


def _cut(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[:most]}\n[{len(text) - most:,} more characters are in the journal.]"
