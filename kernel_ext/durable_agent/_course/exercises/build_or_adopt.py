"""The checks and hints for lesson 9: logging and repeating model calls by hand."""

import json
from typing import Any

from ..._integrations.models.scripted import ScriptedModel, ToolCall
from ..bench import Bench, expect
from .exercise import exercise, expect_equal

PROMPT = {"role": "user", "content": "Look up order 7.\nThanks."}


@exercise(
    "9.1",
    'Open the file with "a", so that earlier lines stay.',
    "Call the model, then write `json.dumps(...)` and a newline. Return the reply.",
)
def _(bench: Bench, ask_and_log: Any) -> None:
    path, wanted = bench.folder / "log.jsonl", []
    for messages in ([PROMPT], [{"role": "user", "content": "Hello."}]):
        reply = ask_and_log(bench.meter.ask, messages, [], path)
        expect(isinstance(reply, dict), f"It must return the model's reply, and gave {reply!r}.")
        wanted.append({"messages": messages, "reply": reply})
    expect(path.exists(), "It wrote no log.")
    found = [json.loads(line) for line in path.read_text().splitlines()]
    expect(len(found) == 2, f"After two calls, the log has {len(found)} lines.")
    expect_equal(found, wanted, "As the log")
    expect(bench.world.bill().calls == 2, "It asked the model more than once for a call.")


@exercise(
    "9.2",
    "Read the line of that number, counting from 1, and parse it.",
    "Send its `messages` to `ask`, and compare the new reply with the stored one.",
)
def _(bench: Bench, same_again: Any) -> None:
    path, reply = bench.folder / "log.jsonl", bench.meter.ask([PROMPT], [])
    replies = [reply, {"role": "assistant", "content": "No."}, reply]
    path.write_text("".join(json.dumps({"messages": [PROMPT], "reply": r}) + "\n" for r in replies))
    for number, wanted, what in [(1, True, "gives the same reply"), (2, False, "gives another")]:
        bench.world.__book__.clear()
        expect_equal(
            same_again(bench.meter.ask, [], path, number), wanted, f"For a call that {what}"
        )
        expect(bench.world.bill().calls == 1, "It must make that one call, and no other.")


@exercise(
    "9.3",
    "A step that did not succeed has no output. Its `status` and `error` say what happened.",
    "Every call still needs a result, and the model must hear that a call did not run.",
)
def _(bench: Bench, to_messages: Any) -> None:
    tools = bench.tools()
    tools["refund"].needs_approval = True
    calls = [ToolCall(name, {"order": "7"}) for name in ("look_up", "refund")]
    run = bench.agent(*tools.values(), model=ScriptedModel([calls, "No refund."])).run("Refund 7.")
    run.session.deny(run.pending[0], "Over the limit.")
    run.wait()
    rows = bench.journal.sql("SELECT step, kind, status, output, error FROM steps ORDER BY step")
    messages = to_messages(list(rows))
    bench.meter.ask(messages, [])  # raises for messages that a provider would refuse
    roles = [message["role"] for message in messages]
    expect_equal(roles, ["user", "assistant", "tool", "tool", "assistant"], "As the roles")
    told = messages[3]["content"]
    is_honest = "denied" in told.lower() and "Over the limit." in told
    expect(is_honest, f"The model is told {told!r}. It needs the status, denied, and the reason.")
