import datetime
import threading
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from durable_agent import InvalidInput, Journal, OpenAIModel, RunFailed
from durable_agent.testing import ScriptedModel, ToolCall


class Verdict(BaseModel):
    refund: bool
    due: datetime.date = Field(alias="dueOn")


GOOD = '{"refund": true, "dueOn": "2020-01-02"}'
VERDICT = Verdict(refund=True, dueOn=datetime.date(2020, 1, 2))


def typed(desk, *script, output_type=Verdict, **options):
    return desk.agent(model=ScriptedModel(script), output_type=output_type, **options)


@pytest.mark.parametrize(
    ("output_type", "reply", "answer"),
    [
        (Verdict, GOOD, VERDICT),
        (Verdict, f"Here you are:\n```json\n{GOOD}\n```", VERDICT),
        (list[Verdict], f"[{GOOD}]", [VERDICT]),
        (int, " 42\n", 42),
        (int | None, "null", None),
        (Literal["yes", "no"], '"no"', "no"),
        (datetime.date, '"2020-01-02"', VERDICT.due),
        (str, '"quoted"', '"quoted"'),
    ],
)
def test_the_answer_has_its_type(desk, output_type, reply, answer):
    assert typed(desk, reply, output_type=output_type).run("go").output == answer


def test_an_answer_that_does_not_fit_goes_back_to_the_model(desk):
    run = typed(desk, ToolCall("look", {"item": "7"}), '{"refund": true}', GOOD).run("go")
    assert (run.output, desk.effects) == (VERDICT, ["look 7"])
    correction = run.session.messages[-2]
    assert correction["role"] == "user"
    assert "dueOn: Field required" in correction["content"]


def test_a_model_that_never_fits_fails_the_run_which_can_be_resumed(desk):
    run = typed(desk, *["no"] * 4, GOOD).start("go")
    with pytest.raises(RunFailed, match="did not fit output_type"):
        run.wait(10)
    assert [step.kind for step in run.steps].count("model") == 4
    assert run.resume().output == VERDICT


def test_a_stored_answer_is_data_until_its_agent_is_defined(desk, journal, monkeypatch):
    typed(desk, GOOD).run("go", session="s")
    journal.close()
    monkeypatch.setattr("durable_agent._runtime.agents.registry._latest", {})
    with Journal(journal.path) as reopened:
        (run,) = reopened.session("s").runs
        assert run.output == {"refund": True, "dueOn": "2020-01-02"}
        typed(desk, journal=reopened)
        assert run.output == VERDICT


def test_the_server_is_given_the_schema(desk, server):
    server.queue = [GOOD] * 3
    agent = desk.agent(model="small", output_type=Verdict)
    agent.run("with tools")
    agent.tools = []
    agent.run("without")
    agent.model = OpenAIModel("small", response_format=None)
    agent.run("turned off")

    assert all("dueOn" in request["messages"][0]["content"] for request in server.requests)
    assert ["response_format" in request for request in server.requests] == [False, True, False]
    schema = server.requests[1]["response_format"]["json_schema"]["schema"]
    assert schema == Verdict.model_json_schema()


def test_a_type_that_json_cannot_hold_is_refused(desk):
    with pytest.raises(InvalidInput, match="output_type"):
        typed(desk, output_type=threading.Event)
