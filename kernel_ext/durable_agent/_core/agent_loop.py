"""The first driver: prompt, model, tools, model, and so on up to an answer.

A driver only proposes steps. `plan` decides whether and when they run.
"""

from . import events as e
from . import limits
from .actions import Misfit, World
from .errors import listing
from .messages import Call, Reply
from .settings import AgentSpec
from .state import Line, Run

MAX_CORRECTIONS = 3
_CUT_SHORT = {
    "length": "The answer was cut off at the model's length limit.",
    "content_filter": "The answer was cut off by the provider's content filter.",
}


def begin(line: Line, run: Run) -> list[e.Event]:
    number = len(line.steps) + 1
    return [
        e.StepPlanned(
            step=number, key="prompt", kind="prompt", name="prompt", input=run.prompt, run=run.id
        ),
        e.StepEnded(step=number, status="done", output=run.prompt),
    ]


def propose(line: Line, run: Run, agent: AgentSpec, world: World) -> list[e.Event]:
    """What follows, now that every step of the run has ended."""
    last = run.steps[-1]
    if last.kind != "model" or last.status != "done":
        return [_ask_model(line, run, agent)]

    reply = Reply.model_validate(last.output)
    if reply.calls:
        # A tool that was offered and is not defined now is waited for. Any other is made up.
        known = agent.tools | (run.configured.agent.tools if run.configured else {})
        return [
            e.StepPlanned(
                step=len(line.steps) + 1 + index,
                key=f"{last.key}/{index}",
                kind="tool",
                name=call.name,
                input=call.arguments if call.raw is None else call.raw,
                run=run.id,
                problem=_problem(call, reply, list(known)),
            )
            for index, call in enumerate(reply.calls)
        ]

    answer = world.read_answer(reply.text)
    if not isinstance(answer, Misfit):
        caveat, fingerprint = _CUT_SHORT.get(reply.finish or ""), agent.fingerprint
        return [
            e.RunEnded(
                run=run.id, status="done", reason=caveat, output=answer, fingerprint=fingerprint
            )
        ]
    if run.corrections < MAX_CORRECTIONS:
        correction = (
            f"That answer does not fit the schema: {answer.problem}\n"
            "Reply again with the corrected JSON alone."
        )
        return [_ask_model(line, run, agent, correction)]
    reason = (
        f"The model's answer still did not fit output_type after {MAX_CORRECTIONS} corrections: "
        f"{answer.problem} Change the type, the instructions or the model, then resume the run."
    )
    return [e.RunEnded(run=run.id, status="failed", reason=reason, resumable=True)]


def at_limit(run: Run, agent: AgentSpec) -> bool:
    return run.turns - run.turns_granted >= agent.max_turns


def _ask_model(line: Line, run: Run, agent: AgentSpec, correction: str | None = None) -> e.Event:
    if at_limit(run, agent):
        reason = (
            f"It has made {run.turns} model calls, and max_turns is {agent.max_turns}. "
            "Raise max_turns, or resume the run to allow as many again."
        )
        return e.RunPaused(run=run.id, cause="limit", reason=reason)
    return e.StepPlanned(
        step=len(line.steps) + 1,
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
