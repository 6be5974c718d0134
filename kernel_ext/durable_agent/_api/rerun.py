"""`Rerun`: the result of `Step.rerun()`."""

import difflib
from typing import TYPE_CHECKING

from .._core import state as core
from .._core.data import Json, as_text, visible
from .._display import html

if TYPE_CHECKING:
    from .session import Session
    from .step import Step


def _result(step: core.Step) -> str:
    if step.status != "done":
        return f"[{step.status}] {step.error or ''}"
    output: Json = step.output
    if step.kind == "model":  # omit ids and provider fields, which differ in every reply
        calls = [{"name": c["name"], "arguments": c.get("arguments", {})} for c in output["calls"]]
        output = {"text": output["text"], "calls": calls} if calls else output["text"]
    return as_text(output, indent=2)


class Rerun:
    """A comparison of a call's `original` step with the `step` that repeats it in a fork.

    It always shows the latest committed state. If the new call waits for approval, its result
    appears here after it has been approved and has ended.
    """

    def __init__(self, original: "Step", step: "Step") -> None:
        self.original, self.step = original, step

    @property
    def session(self) -> "Session":
        """The fork. It pauses after the repeated call, and `resume()` continues from there."""
        return self.step.session

    @property
    def same(self) -> bool | None:
        """Whether both calls gave the same result. None until the repeated call has ended."""
        return None if self.step.ended_at is None else not self.diff

    @property
    def diff(self) -> str:
        """The difference between the two results, as a unified diff."""
        before, after = (step._read(_result).split("\n") for step in (self.original, self.step))
        return "\n".join(difflib.unified_diff(before, after, "first", "again", lineterm=""))

    def _headline(self) -> str:
        step = self.step
        what = f"Step {step.number}, {step.name}, again in {self.session.name!r}"
        if step.status == "waiting":
            return f'{what}: it waits at its gate. To approve: .session.approve("{step.code}")'
        outcomes = {True: "the same result", False: "another result", None: step.status}
        return f"{what}: {outcomes[self.same]}"

    def __repr__(self) -> str:
        parts = [self._headline()]
        if self.same is False:
            parts.append(self.diff)
        return visible("\n".join(parts))

    def _repr_html_(self) -> str:
        lines = visible(self.diff).split("\n")[2:] if self.same is False else []
        return html.render("rerun.html", headline=self._headline(), lines=lines)
