import pytest

from durable_agent import Agent, InvalidInput, tool
from durable_agent.testing import ScriptedModel, ToolCall
from durable_agent.tools import search_history


@tool(replay="safe")
def fetch(item: str):
    print("fetching")
    return {"note": 'The CODE is "Ünï 100%_\\x"', "number": 4711}


def numbers(steps):
    return [(step.session.name, step.number) for step in steps]


@pytest.mark.parametrize("text", ['code is "ünï', "100%_\\x", "4711", "FETCHING"])
def test_results_and_printed_output_are_found_as_they_read(desk, text):
    model = ScriptedModel([ToolCall("fetch", {"item": "a"}), "Done."])
    session = desk.agent(fetch, model=model).run("Go.", session="talk").session
    session.reset("Forget it.")
    assert numbers(session.search(text)) == numbers(desk.journal.search(text)) == [("talk", 3)]
    assert session.search("%") != session.search("%%") == []


def test_journal_gives_an_inherited_step_once_and_nothing_archived(desk):
    session = desk.agent().run("needle\nuse look a", session="talk").session
    session.fork(1, name="fork")
    desk.agent().run("needle\nuse look b", session="gone").session.archive()
    assert numbers(desk.journal.search("needle")) == [("talk", 1)]
    session.archive()
    assert numbers(desk.journal.search("needle")) == [("fork", 1)]


def test_model_finds_what_its_context_has_lost(journal):
    queries = [ToolCall("search_history", {"text": text}) for text in ("4711 door", "window")]
    model = ScriptedModel(["Noted.", queries, "Done."])
    agent = Agent("a", model=model, tools=[search_history], journal=journal)
    agent.run("The door code is 4711.", session="talk").session.reset("Help with doors.")
    found, missed = agent.run("What was it?", session="talk").steps[2:4]
    assert found.output == "Step 1 (prompt): The door code is 4711."
    assert missed.output == "No step matches."


def test_empty_search_is_refused(journal):
    with pytest.raises(InvalidInput, match="not empty"):
        journal.search(" ")
