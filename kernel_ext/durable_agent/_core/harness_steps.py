"""A harness's work as steps.

A model step lasts until the program asks for a tool or answers. Its calls are tool steps like any
other, so `plan` decides their gates and their recovery.
"""

from dataclasses import dataclass, field

from . import events as e
from .data import Json, as_text, digest, encode, shorten
from .state import Run, SessionState, Step
from .step_kinds import MESSAGE_KINDS
from .transcript import result_for_model

PROVIDER = "harness"
OTHER = "other_tool"
"""Stands for a tool that the harness has not listed."""
UNASKED = "unasked_tool"
"""Stands for a call that it has made without asking."""

_RESTARTED = "[The program was stopped, and has been started again. Go on from where you were.]"


def call_of(state: SessionState, step: Step) -> dict[str, Json]:
    """The call of a tool step, as its reply holds it."""
    key, _, index = step.key.rpartition("/")
    earlier = (state.step(number) for number in range(step.number - 1, 0, -1))
    call: dict[str, Json] = next(s for s in earlier if s.key == key).output["calls"][int(index)]
    return call


def preview_of(state: SessionState, step: Step) -> dict[str, Json] | None:
    shown = call_of(state, step).get("extra", {}) if step.input == step.proposed else {}
    if shown.get("diff"):
        return {"type": "diff", "text": shown["diff"]}
    command = shown.get("command")
    return {"type": "code", "language": "bash", "text": command} if command else None


def call_key(step: Step) -> str:
    return digest([step.name, step.input])


def not_made(step: Step) -> e.StepEnded:
    """Only the program can make its call, and only as it asked. So its model must ask again."""
    if step.input != step.proposed:
        why = "Its arguments were changed, so it did not run. Make the call again with exactly"
        why += f" these: {encode(step.input)}"
    elif step.attempts:
        why = "The program was stopped during this call. Make it again if you still need it."
    else:
        why = "The program was stopped before this call began, so it did not run."
        why += " Make exactly the same call again."
    owed = step.approved and not (step.allowed or step.attempts)
    return e.StepEnded(step=step.number, status="cancelled", error=why, owed=owed)


def owed_approval(state: SessionState, run: Run, step: Step) -> e.GateApproved | None:
    """For a call that is asked for again, exactly as it was approved. That counts once."""
    number = run.owed.get(call_key(step)) if run.owed else None
    earlier = state.step(number) if number else None
    if earlier is None or earlier.gate is None or step.gate is None or step.gate.broken:
        return None
    if step.gate.warning and not earlier.gate.warning:
        return None
    return e.GateApproved(step=step.number, carried=earlier.number, by=earlier.approved_by)


@dataclass
class News:
    """What has happened since the program last replied."""

    results: dict[str, tuple[str, bool]] = field(default_factory=dict)
    """By the id of one of its calls: what its model is told, and whether that is an error."""
    parts: list[tuple[str | None, str]] = field(default_factory=list)
    """All of it as text, each part with the call that it tells of."""
    was_cut_off: bool = False

    def prompt(self, told: set[str]) -> str:
        parts = [text for call, text in self.parts if call not in told]
        restarted = self.was_cut_off or all(call is not None for call, _ in self.parts)
        return "\n\n".join([_RESTARTED] * restarted + parts)


def has_words_for(state: SessionState, step: Step) -> bool:
    """Whether a model step brings more than results. A program at work takes nothing else."""
    return bool(step.proposed or step.notes) or state.step(step.number - 1).kind != "tool"


def news_for(state: SessionState, step: Step, harness: str) -> News:
    news, mirror, steps = News(), state.mirrors.get(harness), []
    for earlier in (state.step(number) for number in range(step.number - 1, 0, -1)):
        is_reply = earlier.kind == "model" and earlier.status == "done"
        if is_reply and mirror and earlier.output.get("provider") == f"{PROVIDER}:{harness}":
            break
        steps.append(earlier)
        if earlier.kind == "reset":
            break
    is_own = True
    for each in reversed(steps):
        if each.kind in MESSAGE_KINDS:
            news.parts.append((None, each.output))
        elif each.kind == "model" and each.status == "done":
            # Another agent's, or one that the program has no record of.
            is_own = each.output.get("provider") == f"{PROVIDER}:{harness}"
            if text := each.output["text"]:
                news.parts.append(("", f"[The assistant replied: {text}]"))
        elif each.kind == "tool":
            call, result = (is_own and call_of(state, each).get("id")) or "", result_for_model(each)
            news.results[call] = (result, each.status != "done")
            what = f"{each.name} {shorten(as_text(each.proposed), 2000)}"
            news.parts.append((call, f"[The call {what} has ended so: {result}]"))
        elif each.kind == "undo" and each.status == "done":
            news.parts.append((None, f"[This call has been undone: {each.proposed['undoes']}]"))
    news.results.pop("", None)
    said = [*step.notes, *([step.proposed["correction"]] if step.proposed else [])]
    news.parts += [(None, text) for text in said]
    news.was_cut_off = bool(mirror and mirror.seq > step.planned_seq)
    return news
