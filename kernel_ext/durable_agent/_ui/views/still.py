"""Renders a static timeline, or "still": text for terminals, HTML for nbconvert and GitHub."""

import functools
import re
from collections.abc import Callable
from html import escape

from markdown_it import MarkdownIt

from ..._core.data import encode, visible
from ..._core.figures import cost_in_words, counted, dollars
from ..._runtime.run_status import moment
from . import shown
from .listings import text_of
from .rows import Drawn, label_of
from .sections import sections

_OUTCOME_MARKS = {"done": "●", "failed": "✕", "interrupted": "?", "denied": "⊘", "cancelled": "-"}
How = Callable[[str, str, str], str] | None
"""Writes the command for an action, given a session's name, a verb, and a code or signal name."""

_CELL = 'style="text-align:left;vertical-align:top;padding:2px 8px"'


def is_busy(picture: Drawn) -> bool:
    return any(run["status"] == "running" for panel in picture["panels"] for run in panel["runs"])


def harmless(text: str) -> str:
    """Make control characters visible. Joiners and direction marks stay: prose needs them."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: visible(found[0]), text)


def _marks(row: Drawn) -> str:
    """A row's two marks: one for the intent, then one for the outcome."""
    return ("●" if row["intent"] else "○") + _OUTCOME_MARKS.get(row["status"], "○")


def _status(row: Drawn) -> str:
    words: str = "interrupted: may have run" if row["status"] == "interrupted" else row["status"]
    if len(row["attempts"]) > 1:
        words += f" ({row['attempts'][-1]['number']} attempts)"
    return words


def _cost(row: Drawn) -> str:
    parts = []
    if row["attempts"] and row["ended_at"] and row["attempts"][-1]["result"] != "cut off":
        parts.append(f"{row['ended_at'] - row['attempts'][-1]['started_at']:.2f} s")
    if row["usage"]:
        parts.append(f"{row['usage']['input_tokens']}+{row['usage']['output_tokens']} tokens")
        parts += [dollars(cost)] if (cost := row["usage"].get("cost")) else []
    return ", ".join(parts)


def _label(row: Drawn) -> str:
    return label_of(row["kind"], row["name"])


def _summary(row: Drawn) -> str:
    return visible(" ".join([row["summary"], *(f"[{note}]" for note in row["notes"])]))


def _heading(panel: Drawn, run: Drawn) -> str:
    parts = [
        panel["session"] + (f" ({panel['origin']})" if panel["origin"] else ""),
        "scripted model" if run["scripted"] else run["model"],
        run["status"],
        "from the journal" if run["from_journal"] else "",
        f"answered {moment(run['answered_at'])}" if "answered_at" in run else "",
        cost_in_words(run["usage"].get("cost", 0)),
        *(budget["text"] for budget in run.get("budgets", ())),
    ]
    return visible(" · ".join(filter(None, parts)))


def _from_python(session: str, verb: str, what: str) -> str:
    rest = {
        "approve": "). To refuse: .deny(...)",
        "keep": ")",
        "resolve": ", output=...), or with rerun=True",
        "signal": ", value)",
    }
    return f"Journal().session({session!r}).{verb}({encode(what)}{rest[verb]}"


def _asks(session: str, row: Drawn, how: How) -> list[str]:
    ask = row.get("ask")
    if ask is None or how is None:
        return _gate(session, row["gate"], how) if row["gate"] else []
    if ask["type"] == "resolve":
        return [visible(f"Find out whether it ran, then: {how(session, 'resolve', ask['code'])}")]
    fields = ", ".join(field["name"] for field in ask["fields"])
    hint = f" ({fields})" if fields else ""
    lines = [visible(f"To send it{hint}: {how(session, 'signal', row['name'])}")]
    if "due" in row:
        lines.append(f"It waits until {moment(row['due'])}.")
    return lines


def _gate(session: str, gate: Drawn, how: How) -> list[str]:
    lines = [" ".join(filter(None, ["Waiting for approval:", gate["reason"], gate["warning"]]))]
    if "preview" in gate:
        # The margin stops a line of the preview from looking like one of our own lines.
        lines += [f"│ {line}" for line in text_of(gate["preview"]).removesuffix("\n").split("\n")]
    lines.append(gate["arguments"])
    if "deadline" in gate:
        lines.append(f"Denied unless it is approved by {moment(gate['deadline'])}.")
    lines += [f"To approve: {how(session, 'approve', gate['code'])}"] if how else []
    if how and gate.get("may_keep"):
        lines.append(f"To keep the earlier result: {how(session, 'keep', gate['code'])}")
    return [*map(visible, lines)]


def _under(panel: Drawn, row: Drawn, how: How) -> str:
    """The text that goes under a row."""
    lines = [visible(f"The model was told: {text}") for text in row.get("told", ())]
    lines += _asks(panel["session"], row, how)
    if child := row.get("child"):
        usage = child["usage"]
        title = f"{child.get('noun', 'subagent').capitalize()} {child['session']}"
        facts = [title, child["status"], counted(child["steps"], "step")]
        facts += [f"{usage['input_tokens']}+{usage['output_tokens']} tokens"]
        facts += [cost_in_words(usage["cost"]), child["reason"]]
        lines.append(visible(" · ".join(filter(None, facts))))
        for step in child["gates"]:
            lines.append(visible(f"Step {step['number']} of {step['session']}, {step['name']}"))
            lines += _asks(step["session"], step, how)
    return "\n".join(lines)


def _breaks(row: Drawn) -> list[str]:
    labels = [*row["breaks"]]
    if "saved" in row:
        labels[-1] += f". {row['saved']}"
    return [f"┄┄ {label} ┄┄" for label in labels]


def _preamble(panel: Drawn) -> list[str]:
    lines = [("Warning: " if n["level"] == "warning" else "") + n["text"] for n in panel["notices"]]
    if panel["earlier"]:
        lines.append(f"({panel['earlier']} earlier steps are left out.)")
    lines = [*map(visible, lines)]
    if not panel["runs"]:
        lines.append(f"{visible(panel['session'])} has no runs.")
    return lines


def _postscript(panel: Drawn) -> list[str]:
    lines = [f"Queued {item['kind']}: {item['text']}" for item in panel.get("queued", ())]
    if tools := panel.get("allowed"):
        lines.append(f"Always allowed in this session: {', '.join(tools)}")
    return [*map(visible, lines)]


def row_as_text(panel: Drawn, row: Drawn, how: How) -> list[str]:
    cost = f"  ({cost})" if (cost := _cost(row)) else ""
    head = f"{row['number']:>3} {_marks(row)} {visible(_label(row)):<10}"
    under = _under(panel, row, how).splitlines()
    under += [line for item in row.get("shown", ()) for line in shown.as_lines(item)]
    return [
        f"{head} {_status(row):<8} {_summary(row)}{cost}".rstrip(),
        *(f"       {text}" for text in under),
        *(f"    {label}" for label in _breaks(row)),
    ]


def as_plain_text(picture: Drawn, how: How = _from_python) -> str:
    lines: list[str] = []
    for panel in picture["panels"]:
        lines += _preamble(panel)
        for section in sections(panel, picture["rows"]):
            if run := section.run:
                lines.append(_heading(panel, run))
                lines += [visible(run["redone"])] if "redone" in run else []
                lines += [line for row in section.rows for line in row_as_text(panel, row, how)]
                lines += [harmless(run["reason"])] if run["reason"] else []
                lines += ["", harmless(run["answer"]["text"]), ""] if run["answer"] else []
            lines += [line for row in section.after for line in row_as_text(panel, row, how)]
        lines += _postscript(panel)
    return "\n".join(lines).rstrip()


def as_html(picture: Drawn, css_class: str = "", how: How = _from_python) -> str:
    """Render a picture as HTML. A live widget hides this copy by its `css_class`, if it has one."""

    def table(panel: Drawn, rows: list[Drawn]) -> str:
        body = "".join(_html_row(panel, row, not css_class, how) for row in rows)
        return body and f'<table style="margin-left:0"><tbody>{body}</tbody></table>'

    parts: list[str] = []
    for panel in picture["panels"]:
        parts += [f"<p><small>{escape(line)}</small></p>" for line in _preamble(panel)]
        for section in sections(panel, picture["rows"]):
            if run := section.run:
                parts.append(f"<p><b>{escape(_heading(panel, run))}</b></p>")
                parts += [f"<p>{escape(visible(run['redone']))}</p>"] if "redone" in run else []
                parts.append(table(panel, section.rows))
                parts += [f"<p>{escape(harmless(run['reason']))}</p>"] if run["reason"] else []
                parts += [_html_answer(run["answer"])] if run["answer"] else []
            parts.append(table(panel, section.after))
        parts += [f"<p><small>{escape(line)}</small></p>" for line in _postscript(panel)]
    classes = f"da-static {css_class} tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}">{"".join(parts)}</div>'


def as_stills(picture: Drawn, css_class: str = "") -> dict[str, str]:
    return {"text/plain": as_plain_text(picture), "text/html": as_html(picture, css_class)}


def _html_answer(answer: Drawn) -> str:
    text = harmless(answer["text"])
    is_prose = answer["format"] == "markdown"
    return str(_markdown().render(text)) if is_prose else f"<pre>{escape(text)}</pre>"


def _html_row(panel: Drawn, row: Drawn, tagged: bool, how: How) -> str:
    cells = [str(row["number"]), _marks(row), visible(_label(row)), _status(row)]
    cells += [_summary(row), _cost(row)]
    tags = f' data-step="{row["number"]}" data-status="{row["status"]}"' if tagged else ""
    html = f"<tr{tags}>{''.join(f'<td {_CELL}>{escape(cell)}</td>' for cell in cells)}</tr>"
    extras = [*map(shown.as_html, row.get("shown", ()))]
    extras += [f"<i>{escape(label)}</i>" for label in _breaks(row)]
    if under := _under(panel, row, how):
        extras.insert(0, f'<pre style="margin:0;white-space:pre-wrap">{escape(under)}</pre>')
    return html + "".join(f'<tr><td></td><td colspan="5" {_CELL}>{x}</td></tr>' for x in extras)


@functools.cache
def _markdown() -> MarkdownIt:
    # Raw HTML stays text. Images are off: a browser fetches them at once, which can leak data.
    markdown = MarkdownIt("js-default", {"html": False}).disable("image")
    markdown.validateLink = lambda url: bool(re.match(r"https?://|mailto:", url, re.I))  # type: ignore[method-assign]
    return markdown
