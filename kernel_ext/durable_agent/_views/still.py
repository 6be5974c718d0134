"""The timeline without a widget: text for terminals, HTML for nbconvert and GitHub."""

import functools
import re
from collections.abc import Callable, Iterator
from html import escape

from markdown_it import MarkdownIt

from .._core.data import visible
from .rows import Drawn

_OUTCOME_MARKS = {"done": "●", "failed": "✕", "interrupted": "?", "denied": "⊘", "cancelled": "-"}
How = Callable[[str, str], str] | None
"""Gives the way to approve, from a session's name and a gate's code, if there is a way."""

_CELL = 'style="text-align:left;vertical-align:top;padding:2px 8px"'


def is_busy(picture: Drawn) -> bool:
    return any(run["status"] == "running" for panel in picture["panels"] for run in panel["runs"])


def harmless(text: str) -> str:
    """For prose, where joiners and direction marks belong and escape sequences do not."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: visible(found[0]), text)


def _marks(row: Drawn) -> str:
    """The intent, then the outcome."""
    return ("●" if row["intent"] else "○") + _OUTCOME_MARKS.get(row["status"], "○")


def _status(row: Drawn) -> str:
    words: str = "interrupted: may have run" if row["status"] == "interrupted" else row["status"]
    return words + (
        f" ({row['attempts'][-1]['number']} attempts)" if len(row["attempts"]) > 1 else ""
    )


def _cost(row: Drawn) -> str:
    parts = []
    if row["attempts"] and row["ended_at"] and row["attempts"][-1]["result"] != "cut off":
        parts.append(f"{row['ended_at'] - row['attempts'][-1]['started_at']:.2f} s")
    if row["usage"]:
        parts.append(f"{row['usage']['input_tokens']}+{row['usage']['output_tokens']} tokens")
    return ", ".join(parts)


def _label(row: Drawn) -> str:
    label: str = row["name"] if row["kind"] == "tool" else row["kind"]
    return label


def _summary(row: Drawn) -> str:
    return visible(" ".join([row["summary"], *(f"[{note}]" for note in row["notes"])]))


def _heading(panel: Drawn, run: Drawn) -> str:
    parts = [
        panel["session"] + (f" ({panel['origin']})" if panel["origin"] else ""),
        "scripted model" if run["scripted"] else run["model"],
        run["status"],
        "from the journal" if run["from_journal"] else "",
    ]
    return visible(" · ".join(filter(None, parts)))


def _from_python(session: str, code: str) -> str:
    return f'Journal().session({session!r}).approve("{code}"). To refuse: .deny(...)'


def _gate(panel: Drawn, gate: Drawn, how: How = _from_python) -> list[str]:
    return [
        visible(" ".join(filter(None, ["Waiting for approval:", gate["reason"], gate["warning"]]))),
        visible(gate["arguments"]),
        *([visible(f"To approve: {how(panel['session'], gate['code'])}")] if how else []),
    ]


def _preamble(panel: Drawn) -> list[str]:
    lines = [("Warning: " * (n["level"] == "warning")) + n["text"] for n in panel["notices"]]
    lines += [f"({panel['earlier']} earlier steps are left out.)"] * bool(panel["earlier"])
    return [
        *map(visible, lines),
        *[f"{visible(panel['session'])} has no runs."] * (not panel["runs"]),
    ]


def _rows(picture: Drawn, panel: Drawn, run: Drawn) -> Iterator[Drawn]:
    return (r for r in picture["rows"] if (r["panel"], r["run"]) == (panel["id"], run["id"]))


def row_as_text(panel: Drawn, row: Drawn, how: How) -> list[str]:
    cost = f"  ({cost})" if (cost := _cost(row)) else ""
    head = f"{row['number']:>3} {_marks(row)} {visible(_label(row)):<10}"
    gate = "\n".join(_gate(panel, row["gate"], how)) if row["gate"] else ""
    return [
        f"{head} {_status(row):<8} {_summary(row)}{cost}".rstrip(),
        *(f"       {text}" for text in gate.splitlines()),
        *(f"    ┄┄ {label} ┄┄" for label in row["breaks"]),
    ]


def as_plain_text(picture: Drawn, how: How = _from_python) -> str:
    lines: list[str] = []
    for panel in picture["panels"]:
        lines += _preamble(panel)
        for run in panel["runs"]:
            lines.append(_heading(panel, run))
            for row in _rows(picture, panel, run):
                lines += row_as_text(panel, row, how)
            lines += [harmless(run["reason"])] if run["reason"] else []
            lines += ["", harmless(run["answer"]["text"]), ""] if run["answer"] else []
    return "\n".join(lines).rstrip()


def as_html(picture: Drawn, css_class: str = "", how: How = _from_python) -> str:
    """With a `css_class`, this is the copy that a live widget hides."""
    parts: list[str] = []
    for panel in picture["panels"]:
        parts += [f"<p><small>{escape(line)}</small></p>" for line in _preamble(panel)]
        for run in panel["runs"]:
            parts.append(f"<p><b>{escape(_heading(panel, run))}</b></p>")
            rows = "".join(
                _html_row(panel, r, not css_class, how) for r in _rows(picture, panel, run)
            )
            parts.append(f'<table style="margin-left:0"><tbody>{rows}</tbody></table>')
            parts += [f"<p>{escape(harmless(run['reason']))}</p>"] if run["reason"] else []
            if answer := run["answer"]:
                text = harmless(answer["text"])
                is_prose = answer["format"] == "markdown"
                parts.append(_markdown().render(text) if is_prose else f"<pre>{escape(text)}</pre>")
    classes = f"da-static {css_class} tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}">{"".join(parts)}</div>'


def as_stills(picture: Drawn, css_class: str = "") -> dict[str, str]:
    return {"text/plain": as_plain_text(picture), "text/html": as_html(picture, css_class)}


def _html_row(panel: Drawn, row: Drawn, tagged: bool, how: How) -> str:
    cells = [str(row["number"]), _marks(row), visible(_label(row)), _status(row)]
    cells += [_summary(row), _cost(row)]
    tags = f' data-step="{row["number"]}" data-status="{row["status"]}"' if tagged else ""
    html = f"<tr{tags}>{''.join(f'<td {_CELL}>{escape(cell)}</td>' for cell in cells)}</tr>"
    extras = [f"<i>┄┄ {escape(label)} ┄┄</i>" for label in row["breaks"]]
    if row["gate"]:
        gate = escape("\n".join(_gate(panel, row["gate"], how)))
        extras.insert(0, f'<pre style="margin:0;white-space:pre-wrap">{gate}</pre>')
    return html + "".join(f'<tr><td></td><td colspan="5" {_CELL}>{x}</td></tr>' for x in extras)


@functools.cache
def _markdown() -> MarkdownIt:
    # Raw HTML stays text. An image would be fetched on sight, which can carry data out.
    markdown = MarkdownIt("js-default", {"html": False}).disable("image")
    markdown.validateLink = lambda url: bool(re.match(r"https?://|mailto:", url, re.I))  # type: ignore[method-assign]
    return markdown
