"""Renders a bundle as one self-contained HTML page, with no scripts, links or network requests.

The page is built as an element tree, so that no text from a journal can become markup.
"""

import itertools
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from importlib.resources import files

from .._core import events as e
from .._core.data import Json, as_text, encode, shorten, visible
from .._core.documents import document_stream
from .._core.figures import cost_in_words, counted
from .._core.fold import fold
from .._core.state import Run, SessionState, Step
from .._core.step_kinds import CHILD_KINDS, CODE_KINDS, KINDS_WITHOUT_INTENT, MESSAGE_KINDS
from .._core.usage import Usage
from .._runtime.run_status import moment
from .bundle import Bundle

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")

_OUTCOME_MARKS = {"done": "●", "failed": "✕", "interrupted": "?", "denied": "⊘", "cancelled": "-"}

Child = ET.Element | None


def _node(tag: str, text: str = "", *children: Child, **attributes: str) -> ET.Element:
    node = ET.Element(
        tag, {name.rstrip("_").replace("_", "-"): v for name, v in attributes.items()}
    )
    # Keep zero-width joiners, which text and emoji need. Escape other invisible characters.
    node.text = "\u200d".join(map(visible, text.replace("\r\n", "\n").split("\u200d")))
    node.extend(child for child in children if child is not None)
    return node


def write(bundle: Bundle) -> str:
    root, page = bundle.sessions[0], _Page(bundle)
    head = _node(
        "head",
        "",
        _node("meta", charset="utf-8"),
        _node("meta", http_equiv="Content-Security-Policy", content=POLICY),
        _node("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _node("title", bundle.name(root)),
        _node("style", files(__package__).joinpath("page.css").read_text("utf-8")),
    )
    main = _node("main", "", _node("h1", bundle.name(root)), *page.session(root))
    html = _node("html", "", head, _node("body", "", main), lang="en")
    return f"<!DOCTYPE html>\n{ET.tostring(html, 'unicode', method='html')}\n"


class _Page:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._states = {session: fold(bundle.history(session)) for session in bundle.sessions}

    def session(self, session: str) -> Iterator[Child]:
        state, created = self._states[session], self._bundle.created(session)
        facts = [counted(len(state.runs), "run"), counted(len(state.steps), "step")]
        if created and created.parent and created.cause == "fork":
            parent = self._bundle.name(created.parent)
            facts.insert(0, f"fork of {parent} at step {created.at_step}")
        yield _facts(*facts, _spent(state.usage), f"as of {moment(state.at)}")
        # A summary or a reset that belongs to no run can come in the middle of one.
        for run_id, steps in itertools.groupby(state.steps, lambda step: step.run):
            yield self._run(state.runs.get(run_id or ""), [*steps], "h2")
        for run in state.runs.values():
            yield None if run.steps else _value(f"Prompt that is {run.status}", run.prompt)
        yield from _documents(state)

    def _run(self, run: Run | None, steps: list[Step], level: str) -> ET.Element:
        section = _node("section")
        if run and run.steps and steps[0] is run.steps[0]:
            agent = run.configured.agent if run.configured and not run.flow else None
            if agent and agent.model.provider == "scripted":
                model = "scripted model"
            else:
                model = agent.model.name if agent else run.kind
            section.extend([_node(level, run.agent), _facts(model, run.status, _spent(run.usage))])
            if agent and (agent.instructions or agent.tools):
                tools = {n: tool.model_dump(exclude={"name"}) for n, tool in agent.tools.items()}
                instructions_node = _value("Instructions", agent.instructions or None)
                section.append(
                    _collapsible(
                        "Instructions and tools", instructions_node, _value("Tools", tools)
                    )
                )
        section.append(_node("ol", "", *(self._step(step) for step in steps)))
        if run and steps[-1] is run.steps[-1]:
            stop = run.ended or run.paused
            if stop and stop.reason:
                section.append(_node("p", stop.reason, class_="reason"))
            if run.ended and run.status == "done":
                section.append(_node("p", as_text(run.output, indent=2), class_="answer"))
        return section

    def _step(self, step: Step) -> ET.Element:
        begun = step.attempts or step.kind in KINDS_WITHOUT_INTENT
        label = (
            step.name if step.kind in (*CODE_KINDS, *CHILD_KINDS, "signal", "value") else step.kind
        )
        took = (step.ended_at or 0) - step.attempts[0].started_at if step.attempts else 0
        marks = ("●" if begun else "○") + _OUTCOME_MARKS.get(step.status, "○")
        row = _node(
            "summary",
            "",
            _node("span", str(step.number), class_="number"),
            _node("span", marks, class_="marks", aria_hidden="true"),
            _node("b", label),
            _node("span", step.status, class_="status"),
            _node("span", _gist(step), class_="gist"),
            _node("span", f"{took:.2f} s" if took > 0 else "", class_="took"),
        )
        whole = _node("div", "", *self._details(step), class_="whole")
        item = _node("li", "", _node("details", "", row, whole), data_status=step.status)
        if step.shown:
            for shown in step.shown.items:
                item.extend([*_shown(shown)])
        for session, run_id in dict.fromkeys(step.children):
            child = self._states.get(session)
            if child and (run := child.runs.get(run_id)) and run.steps:
                title = f"{self._bundle.name(session)} · {run.status}"
                inside = [self._run(run, run.steps, "h3"), *_documents(child)]
                item.append(_collapsible(title, *inside, class_="child"))
        for outage in step.breaks:
            what = "died" if outage.recovery.died else "was shut down"
            item.append(_node("p", f"The process {what} here", class_="break"))
        return item

    def _details(self, step: Step) -> Iterator[Child]:
        approval = f"approved by {step.approved_by}" if step.approved_by else "approved"
        if step.edited is not None:
            approval += " with edited arguments"
        if step.allowed:
            approval = "always allowed"
        by, replaced = step.outcome and step.outcome.by, step.outcome and step.outcome.replaced
        ending = {"denied": "denied", "cancelled": "cancelled", "interrupted": "cancelled"}
        yield _facts(
            moment(step.started_at or step.planned_at),
            _spent(step.usage) if step.usage else "",
            approval if step.approved else "",
            "inherited" if step.borrowed else "",
            f"{ending[step.status]} by {by}" if by and step.status in ending else "",
            f"result given by {by or 'a person'}" if replaced else "",
            f"in place of step {step.again}" if step.again else "",
        )
        if step.gate:
            yield _value("Gate", " ".join(filter(None, [step.gate.reason, step.gate.warning])))
        yield _value("Proposed", None if step.input == step.proposed else step.proposed)
        for switch in step.switches:
            yield _value(f"Moved on to {switch.name}", switch.reason)
        for point, decision in (step.decisions or {}).items():
            yield _value(f"Blocked at {point}", decision.blocked)
            yield _facts(f"Rewritten at {point}") if decision.rewritten else None
        yield _value("Input", None if step.kind in MESSAGE_KINDS else step.input)
        yield _value("The model was told", "\n".join(step.notes) or None)
        yield _value("Printed", "".join(step.printed) or None)
        for attempt in step.attempts:
            failure = attempt.failure and (attempt.failure.traceback or attempt.failure.error)
            yield _value(f"Attempt {attempt.intent.attempt}", failure)
        if step.kind == "model" and step.status == "done":
            yield _value("Reply", step.output["text"] or None)
            yield _value("Calls", step.output["calls"] or None)
        else:
            yield _value("Output", step.output)
        yield _value("Error", step.outcome and (step.outcome.traceback or step.error or None))
        yield _value("It ended later, with", step.late_result)
        for change in (*step.changes, *self._shared_changes(step)):
            yield _value(f"Change to {change.name}", change.patch)

    def _shared_changes(self, step: Step) -> Iterator[e.DocumentChanged]:
        if not step.outcome:
            return
        for name, seq in step.outcome.shared.items():
            for record in self._bundle.streams.get(document_stream(name), [])[seq - 1 : seq]:
                if isinstance(record.event, e.DocumentChanged):
                    yield record.event


def _gist(step: Step) -> str:
    """Return a one-line summary of the step."""
    if step.kind == "model" and step.status == "done":
        calls = ", ".join(call["name"] for call in step.output["calls"])
        return " · ".join(
            filter(None, [shorten(step.output["text"], 160), calls and f"calls {calls}"])
        )
    result = step.error if step.output is None else as_text(step.output)
    has_arguments = step.input and step.kind not in (*MESSAGE_KINDS, "model", "summary")
    arguments = step.call.partition("(")[2][:-1] if has_arguments else ""
    return " → ".join(filter(None, [arguments, shorten(result or "", 160)]))


def _shown(item: Json) -> Iterator[ET.Element]:
    def row(tag: str, cells: list[Json]) -> ET.Element:
        return _node("tr", "", *(_node(tag, as_text(cell)) for cell in cells))

    match item:
        case {"type": "image", "media_type": kind, "data": str(data)} if kind in IMAGE_TYPES:
            yield _node("img", src=f"data:{kind};base64,{data}", alt="A figure")
        case {"type": "table", "columns": list(columns), "rows": list(rows), "total_rows": total}:
            body = (row("td", cells) for cells in rows if isinstance(cells, list))
            extent = _node("caption", f"{len(rows)} of {total} rows")
            table = _node("table", "", extent, row("th", columns), *body)
            yield _node("div", "", table, class_="table", tabindex="0")


def _documents(state: SessionState) -> Iterator[ET.Element]:
    for name, log in state.documents.items():
        yield _collapsible(f"Document {name}", _node("pre", encode(log.value, indent=2)))


def _spent(usage: Usage) -> str:
    tokens = f"{usage.input_tokens:,}+{usage.output_tokens:,} tokens" if usage.tokens else ""
    return " · ".join(filter(None, [tokens, cost_in_words(usage.cost)]))


def _facts(*facts: str) -> ET.Element:
    return _node("p", " · ".join(filter(None, facts)), class_="facts")


def _collapsible(title: str, *inside: Child, class_: str = "more") -> ET.Element:
    return _node("details", "", _node("summary", title), *inside, class_=class_)


def _value(title: str, value: Json) -> Child:
    if value is None:
        return None
    shown = _node("dd", "", _node("pre", as_text(value, indent=2)))
    return _node("dl", "", _node("dt", title), shown)
