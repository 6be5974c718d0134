"""Sessions written as lists of events, for tests of `fold` and `plan`."""

from durable_agent._core import events as e
from durable_agent._core.actions import PlanInputs
from durable_agent._core.fold import fold
from durable_agent._core.gates import CallCheck, Comparison, GateFacts
from durable_agent._core.settings import AgentSpec, ModelSpec, ToolSpec
from durable_agent._features.built_in import PROJECTIONS

NOW = 1000.0
RESTART = "restart"
"""In a history: another process writes the events after this."""


def tool_spec(name, replay):
    return ToolSpec(
        name=name, description="", parameters={}, replay=replay, retries=3, timeout=None
    )


AGENT = AgentSpec(
    name="support",
    model=ModelSpec(provider="test", name="model"),
    instructions="",
    tools={
        "look": tool_spec("look", "safe"),
        "send": tool_spec("send", "never"),
        "pay": tool_spec("pay", "never"),
    },
    output_schema=None,
    max_turns=100,
)
"""Of its tools, only `pay` needs approval."""

REQUESTED = [
    e.SessionCreated(name="talk", cause="named", family="s"),
    e.RunRequested(
        run="r", request="r", agent="support", prompt="Go.", digest="", origin=e.Origin()
    ),
]
PROMPTED = [
    *REQUESTED,
    e.StepPlanned(step=1, key="prompt", kind="prompt", name="prompt", input="Go.", run="r"),
    e.StepEnded(step=1, status="done", output="Go."),
    e.RunConfigured(run="r", agent=AGENT),
]


def planned(number, name):
    if name == "model":
        return e.StepPlanned(step=number, key=f"turn/{number}", kind="model", name=name, run="r")
    return e.StepPlanned(
        step=number, key=f"call/{number}", kind="tool", name=name, input={}, run="r"
    )


def started(number, name, attempt=1):
    replay = "safe" if name == "model" else AGENT.tools[name].replay
    return e.StepStarted(step=number, attempt=attempt, name=name, replay=replay, digest="arguments")


def done(number, output="ok"):
    return e.StepEnded(step=number, status="done", output=output)


def replied(number, *tools, text=""):
    reply = {"text": text, "calls": [{"name": name, "arguments": {}} for name in tools]}
    return [planned(number, "model"), started(number, "model"), done(number, reply)]


def calling(*tools):
    """The model has asked for these tools, which are steps 3, 4 and so on."""
    steps = [planned(number, name) for number, name in enumerate(tools, 3)]
    return [*PROMPTED, *replied(2, *tools), *steps]


def state_of(history):
    records, epoch, stream = [], 1, "s"
    for event in history:
        if event == RESTART:
            epoch += 1
            continue
        if isinstance(event, e.SessionCreated) and event.parent:
            stream = event.name
        records.append(e.Record(stream, len(records) + 1, NOW - 1, epoch, event))
    return fold(records, PROJECTIONS)


def facts_for(history, state, *, running=(), agent=AGENT, given=(), unknown=()):
    """What the history's last process knows, while it makes the `running` calls.

    `given` has facts in place of the usual ones, about the run and each of its open steps.
    `unknown` has the types of the usual facts that the process does not have yet.
    """
    run, known = state.head, {}
    for number, step in run.open.items() if run else ():
        hold = "It needs approval." if step.name == "pay" else None
        tool = agent and agent.tools.get(step.name)
        allowed = GateFacts(is_allowed=step.name in state.allowed)
        for fact in (tool, CallCheck("arguments", hold=hold), Comparison(), allowed, *given):
            known[type(fact), number] = fact
    known |= {(type(fact), None): fact for fact in given}
    is_here = run is None or run.epoch == 1 + history.count(RESTART)
    return PlanInputs(
        NOW,
        agent,
        "alive" if is_here else "died",
        {state.step(number).id for number in running},
        {key: fact for key, fact in known.items() if key[0] not in unknown},
    )
