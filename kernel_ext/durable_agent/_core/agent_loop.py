"""The driver for agents: call the model, then its tools, and repeat until there is an answer.

A driver only proposes steps. `plan` decides whether and when they run.
"""

from collections.abc import Iterable

from . import budgets, limits
from . import events as e
from .actions import PlanInputs
from .answers import InvalidOutput, Unread, without_reasoning
from .data import Json, shorten
from .error_codes import ErrorCode
from .errors import listing
from .harness_steps import PROVIDER as HARNESS
from .messages import Call, Reply
from .schemas import decoded_arguments
from .settings import AgentSpec, ToolSpec
from .state import Run, SessionState, Step

MAX_CORRECTIONS = 3
_CAVEATS = {
    "length": "The answer was cut off at the model's length limit.",
    "content_filter": "The answer was cut off by the provider's content filter.",
    "refusal": "The model refused the request.",
}
_ASK_AGAIN = "Your last reply had no answer in it. Give your answer now, or call a tool."


def begin(state: SessionState, run: Run) -> list[e.Event]:
    planned, ended = said(len(state.steps) + 1, "prompt", "prompt", run.prompt, run.id)
    shown = [e.StepShown(step=planned.step, items=run.attached)] if run.attached else []
    return [planned, *shown, ended]


def said(
    number: int, kind: str, key: str, text: str, run: str | None
) -> tuple[e.StepPlanned, e.StepEnded]:
    """The events of a message step. It makes no call, so it is planned and ended together."""
    return (
        e.StepPlanned(step=number, key=key, kind=kind, name=kind, input=text, run=run),
        e.StepEnded(step=number, status="done", output=text),
    )


def _deliver(state: SessionState, steers: Iterable[e.RunSteered], run: str | None) -> list[e.Event]:
    return [
        event
        for number, steer in enumerate(steers, len(state.steps) + 1)
        for event in said(number, steer.kind, steer.id, steer.text, run)
    ]


def leftovers(state: SessionState, run: Run) -> list[e.Event]:
    """Deliver the resets that are still queued when a run ends, since they apply to the session."""
    return _deliver(state, [steer for steer in run.steers.values() if steer.kind == "reset"], None)


def before_call(state: SessionState, run: Run, step: Step, facts: PlanInputs) -> e.Event | None:
    """An event that must precede a model call: a cancellation, or a note about lost tool state."""
    if run.steers:
        error = "A message came before it was answered, so the model is asked anew."
        return e.StepEnded(step=step.number, status="cancelled", error=error)
    if gone := [epoch for epoch in state.volatile if not facts.is_here(epoch)]:
        text = " ".join(dict.fromkeys(state.volatile[epoch] for epoch in gone))
        return e.StepNoted(step=step.number, text=text, epochs=gone)
    return None


def propose(state: SessionState, run: Run, agent: AgentSpec, facts: PlanInputs) -> list[e.Event]:
    """The run's next events. Called when every step of the run has ended."""
    last = run.last
    if last.kind != "model" or last.status != "done":
        return _deliver(state, run.steers.values(), run.id) or [
            _ask_model(state, run, agent, facts)
        ]

    reply = Reply.model_validate(last.output)
    if reply.calls:
        # The run waits for an offered tool that is not defined now. Other unknown names fail.
        known = agent.tools | (run.configured.agent.tools if run.configured else {})
        # The step names the real tool, so gates, hooks and recovery never see a proxy tool.
        calls = []
        for asked in reply.calls:
            real = facts.unlisted(asked)
            calls.append((real or asked, real))
        return [
            e.StepPlanned(
                step=len(state.steps) + 1 + index,
                key=f"{last.key}/{index}",
                kind="tool",
                name=call.name,
                input=_arguments(call, known.get(call.name)),
                run=run.id,
                problem=_problem(call, reply, [call.name] if real else list(known)),
            )
            for index, (call, real) in enumerate(calls)
        ]

    if any(steer.kind == "steer" for steer in run.steers.values()):
        return _deliver(state, run.steers.values(), run.id)
    return _conclude(state, run, reply, agent, facts)


def _conclude(
    state: SessionState, run: Run, reply: Reply, agent: AgentSpec, facts: PlanInputs
) -> list[e.Event]:
    """End the run with the reply's answer, or ask the model for a usable one."""
    text = without_reasoning(reply.text).strip()
    # A coding agent may finish its work with an empty reply.
    is_empty = not text and agent.model.provider != HARNESS
    answer = InvalidOutput("It is empty.") if is_empty else facts.read_answer(reply.text)
    if isinstance(answer, Unread):
        return []
    if not isinstance(answer, InvalidOutput):
        caveat = _CAVEATS.get(reply.finish or "")
        ended = e.RunEnded(
            run=run.id, status="done", reason=caveat, output=answer, fingerprint=agent.fingerprint
        )
        return [ended, *leftovers(state, run)]

    code: ErrorCode | None = None
    was_resumed = (run.failed_seq or 0) > (run.last.ended_seq or 0)
    if reply.finish in ("refusal", "content_filter") and not was_resumed:
        who = "The model" if reply.finish == "refusal" else "The provider's content filter"
        quote = f": {shorten(text, 400)!r}." if text else "."
        reason = f"{who} refused the request{quote} Change the prompt, or resume to ask again."
    elif run.corrections < MAX_CORRECTIONS:
        correction = (
            f"That answer does not fit the schema: {answer.problem}\n"
            "Reply again with the corrected JSON alone."
        )
        return [_ask_model(state, run, agent, facts, _ASK_AGAIN if is_empty else correction)]
    elif is_empty and reply.finish == "length":
        reason = (
            "The model reached its length limit before it began to answer, "
            f"{MAX_CORRECTIONS + 1} times. Raise the limit on its output (max_tokens=) or lower "
            "its reasoning effort, then resume the run."
        )
    elif is_empty:
        reason = (
            f"The model gave no answer and called no tool, {MAX_CORRECTIONS + 1} times. "
            "Change the instructions or the model, then resume the run."
        )
    else:
        code = "invalid_output"
        reason = (
            f"The model's answer still did not fit output_type after {MAX_CORRECTIONS} "
            f"corrections: {answer.problem} Change the type, the instructions or the model, then "
            "resume the run."
        )
    return [e.RunEnded(run=run.id, status="failed", reason=reason, code=code, resumable=True)]


def _arguments(call: Call, tool: ToolSpec | None) -> Json:
    """Decode the arguments before planning, so hooks and gates see what the tool will get."""
    if call.raw is not None:
        return call.raw
    return decoded_arguments(tool.parameters, call.arguments) if tool else call.arguments


def _ask_model(
    state: SessionState,
    run: Run,
    agent: AgentSpec,
    facts: PlanInputs,
    correction: str | None = None,
) -> e.Event:
    if reason := budgets.limit_reached(run, agent, facts.spent):
        return e.RunPaused(run=run.id, cause="limit", reason=reason)
    return e.StepPlanned(
        step=len(state.steps) + 1,
        key=f"turn/{run.turns + 1}",
        kind="model",
        name=agent.model.name,
        input={"correction": correction} if correction else None,
        run=run.id,
    )


def _problem(call: Call, reply: Reply, known: list[str]) -> str | None:
    if call.name not in known:
        return f"There is no tool named {call.name!r}. The tools are: {listing(known, 50)}."
    if call.raw is None:
        return None
    fault = "cut off at the length limit" if reply.finish == "length" else "not a JSON object"
    if len(call.raw) > limits.ARGUMENTS or call.raw.count("[") + call.raw.count("{") > limits.DEPTH:
        fault += f" of at most {limits.ARGUMENTS:,} characters and {limits.DEPTH} levels"
    return f"The arguments were {fault}, so the tool did not run. Send the call again."
