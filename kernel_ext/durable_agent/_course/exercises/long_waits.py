"""The checks and hints for lesson 7: workflows, signals and resetting the context."""

from typing import Any

from ..._api.handles import Run
from ..._api.workflow import Workflow
from ..bench import Bench, expect
from .exercise import exercise


@exercise(
    "7.1",
    "After a crash the function runs again from the top. Which line then gives another value?",
    "`workflows.uuid()` is stored in the journal, so a replay gets the same one.",
)
def _(bench: Bench, apologise: Any) -> None:
    expect(isinstance(apologise, Workflow), "It must be a @workflow.")
    codes = set()

    def one_voucher(run: Run) -> None:
        expect(run.status == "done", f"the run is {run.status}. {run.reason}")
        letters = bench.world.mailbox.letters("7")
        is_sent = len(letters) == 1 and str(run.output) in letters[0]
        expect(is_sent, f"the code is {run.output!r}, and the letters are {letters}.")
        codes.add(run.output)

    bench.survives(apologise, "7", one_voucher)
    expect(len(codes) > 1, "Every run gets the same code. It must still be random.")


@exercise(
    "7.2",
    "`wait_for` takes `timeout=timedelta(days=7)`, and raises TimeoutError when that passes.",
    "Call the task in the `except` block. Waiting for days is no error, so it does not run then.",
)
def _(bench: Bench, follow_up: Any) -> None:
    expect(isinstance(follow_up, Workflow), "It must be a @workflow.")
    for when, signals, output, letters in [
        ("With a review of 4 stars", {"stars": 4}, 4, 0),
        ("With no review", {}, None, 1),
    ]:
        run = bench.in_no_time(follow_up, "7", signals)
        expect(run.status == "done", f"{when}, the run is {run.status}. {run.reason}")
        expect(run.output == output, f"{when}, it returned {run.output!r}, and not {output!r}.")
        sent = len(bench.world.mailbox.letters("7"))
        expect(sent == letters, f"{when}, it sent {sent} reminders, and not {letters}.")


@exercise(
    "7.3",
    "`session.messages` is only what the model still sees. `session.steps` is the whole history.",
    'Keep the steps named "refund" whose status is "done", and read `step.input["order"]`.',
)
def _(bench: Bench, note_for: Any) -> None:
    tools = bench.tools()
    tools["refund"].needs_approval = lambda arguments: arguments["order"] == "333"
    agent = bench.agent(*tools.values())
    session = agent.run("Refund order 111.", session="shift").session
    session.reset("A new day.")
    for prompt in ("Look up order 222.", "Refund order 333.", "Refund order 444."):
        for step in (run := agent.run(prompt, session=session)).pending:
            session.deny(step)
        run.wait()
    note = note_for(session)
    expect(isinstance(note, str), f"A note is text, and it gave {note!r}.")
    for order, is_wanted, why in [
        ("444", True, "was refunded"),
        ("111", True, "was refunded before an earlier reset"),
        ("222", False, "was only looked up"),
        ("333", False, "had its refund denied"),
    ]:
        verb = "leaves out" if is_wanted else "names"
        expect((order in note) == is_wanted, f"The note {verb} order {order}, which {why}.")
