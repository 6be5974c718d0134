"""Compares two sessions: the step at which they diverge, and what else differs."""

import itertools
from dataclasses import dataclass

from ..._client import Client, SessionDocuments, snapshot_of
from ..._core.data import Json, as_text, encode, shorten
from ..._core.figures import dollars
from ..._core.state import SessionState, Step
from ..._display import models
from .overview import status_of, usage_of

MOST_MARKED = 2000
ALWAYS_SHOWN = ("Session", "Status", "Steps", "Tokens spent")


@dataclass(frozen=True)
class Side:
    """A copy of one session's data. The other session may be in a journal with another lock."""

    steps: list[Step]
    facts: dict[str, str]
    snapshot: tuple[Client, str | None]


def side(client: Client, state: SessionState) -> Side:
    run, usage = next(reversed(state.runs.values()), None), usage_of(client, state)
    facts = {
        "Session": client.entry(state.id).name,
        "Status": status_of(client, state),
        "Steps": f"{len(state.steps):,}",
        "Tokens spent": f"{usage.input_tokens:,} → {usage.output_tokens:,}",
        "Cost": "unknown" if usage.cost is None else dollars(usage.cost),
        "Always allowed": ", ".join(client.allowed(state)) or "none",
    }
    if run and run.configured:
        agent = run.configured.agent
        facts |= {"Agent": agent.name, "Model": agent.model.name, "Tools": ", ".join(agent.tools)}
        facts |= {"Model options": encode(agent.model.options), "Instructions": agent.instructions}
    if run and run.ended and run.ended.status == "done":
        facts["Last answer"] = as_text(run.output)
    facts |= {
        f"Document {name}": encode(log.value)
        for name, log in SessionDocuments.of(state).logs.items()
    }
    return Side(state.steps[:], facts, (client, snapshot_of(state)))


def compare(left: Side, right: Side) -> models.Comparison:
    pairs = enumerate(itertools.zip_longest(left.steps, right.steps), 1)
    unlike = (n for n, (a, b) in pairs if not (a and b and (a.id == b.id or _gist(a) == _gist(b))))
    differing = list(itertools.islice(unlike, MOST_MARKED))
    # Related sessions diverge where their own steps begin, even if those steps are equal.
    inherited = sum(a.id == b.id for a, b in zip(left.steps, right.steps, strict=False))
    part = min([*differing[:1], (inherited or len(left.steps)) + 1])
    rows: list[models.ComparedFact] = []
    for order, name in enumerate(left.facts | right.facts):
        a, b = left.facts.get(name, "none"), right.facts.get(name, "none")
        if a != b or name in ALWAYS_SHOWN:
            a, b = _where_they_differ(a, b)
            rows.append({"key": name, "order": order, "left": a, "right": b})
    sandbox = None
    if left.snapshot[1] or right.snapshot[1]:
        from . import workspaces

        sandbox = workspaces.compare(left.snapshot, right.snapshot)
    return {"part": part, "differing": differing, "rows": rows, "sandbox": sandbox}


def _gist(step: Step) -> Json:
    """The parts of a step to compare. Leaves out what always differs, such as the ids of calls."""
    output = step.output
    if step.kind == "model" and output:
        output = [output["text"], [(c["name"], c.get("arguments")) for c in output["calls"]]]
    return [step.kind, step.name if step.kind == "tool" else "", step.status, step.input, output]


def _where_they_differ(left: str, right: str) -> tuple[str, str]:
    same = next((i for i, (a, b) in enumerate(zip(left, right, strict=False)) if a != b), None)
    start = (min(len(left), len(right)) if same is None else same) - 100
    cut, mark = (start, "…") if start > 100 else (0, "")
    return mark + shorten(left[cut:], 400), mark + shorten(right[cut:], 400)
