"""One call, made again in a fork, beside its first result."""

import difflib
from html import escape
from typing import TYPE_CHECKING

from .._core import state as core
from .._core.data import Json, as_text, visible

if TYPE_CHECKING:
    from .session import Session
    from .step import Step


def _result(step: core.Step) -> str:
    if step.status != "done":
        return f"[{step.status}] {step.error or ''}"
    output: Json = step.output
    if step.kind == "model":  # ids and a provider's own fields differ every time
        calls = [{"name": c["name"], "arguments": c.get("arguments", {})} for c in output["calls"]]
        output = {"text": output["text"], "calls": calls} if calls else output["text"]
    return as_text(output, indent=2)


class Rerun:
    """It shows what is committed now, so it fills in once a gate has been passed."""

    def __init__(self, original: "Step", step: "Step") -> None:
        self.original, self.step = original, step

    @property
    def session(self) -> "Session":
        """The fork. It pauses after this call, and `resume()` goes on from there."""
        return self.step.session

    @property
    def same(self) -> bool | None:
        """None until the call has ended."""
        return None if self.step.ended_at is None else not self.diff

    @property
    def diff(self) -> str:
        before, after = (step._read(_result).split("\n") for step in (self.original, self.step))
        return "\n".join(difflib.unified_diff(before, after, "first", "again", lineterm=""))

    def _headline(self) -> str:
        step = self.step
        what = f"Step {step.number}, {step.name}, again in {self.session.name!r}"
        if step.status == "waiting":
            return f'{what}: it waits at its gate. To approve: .session.approve("{step.code}")'
        call_checker = {True: "the same result", False: "another result", None: step.status}
        return f"{what}: {call_checker[self.same]}"

    def __repr__(self) -> str:
        return visible("\n".join([self._headline(), *[self.diff] * (self.same is False)]))

    def _repr_html_(self) -> str:
        tints = {"+": "rgba(46,160,67,.18)", "-": "rgba(211,47,47,.16)"}
        lines = "".join(
            f'<div style="background:{tints.get(line[:1], "none")}">{escape(line)}</div>'
            for line in visible(self.diff).split("\n")[2:] * (self.same is False)
        )
        head = f"<p>{escape(visible(self._headline()))}</p>"
        body = f'<pre style="white-space:pre-wrap">{lines}</pre>'
        return f'<div class="tex2jax_ignore mathjax_ignore">{head}{body}</div>'
