"""The `recorded` fixture."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from durable_agent import RunFailed
from durable_agent._testing.replay.recorder import Recorder
from durable_agent.testing import ScriptedModel
from support.eventful import Case, Named, Review

TEST = """
import sys

def test_plugin_is_light():
    assert not {"duckdb", "pydantic", "openai"} & sys.modules.keys()

def test_support(recorded):
    from durable_agent import Agent
    from durable_agent.testing import ScriptedModel

    model = ScriptedModel(lambda messages: print("ASKED") or "Hello.")
    assert recorded(Agent("support", model=model), "Hi").output == "Hello."
"""


def once(records, agent, *arguments, test="test_it", **options):
    with Recorder(Path("recordings"), test, records) as recorded:
        run = recorded(agent, *arguments, **options)
        return run.output, run.session.document(Case).paid


def test_it_records_once_with_what_a_person_does_and_then_replays(shop):
    def approve(run):
        run.session.approve(run.pending[0])

    for records in ("missing", "none"):
        assert once(records, shop.agent(), "use pay a", then=approve) == ("did pay a", ["a"])
    assert (shop.calls, shop.journal.sessions) == (["ask first", "pay a", "ask first"], [])


def test_change_fails_with_its_diff_until_it_is_recorded_again(shop):
    with pytest.raises(AssertionError, match=r"test_it\.jsonl is missing"):
        once("none", shop.agent(), "Hi")
    with pytest.raises(RunFailed):
        once("missing", shop.agent(model=Named("first", [], down=True)), "Hi")
    assert not Path("recordings").exists()

    once("missing", shop.agent(), "Hi")
    with pytest.raises(AssertionError, match=r"(?s)the prompt.*-Hi\n\+Ho.*--record-agents=changed"):
        once("missing", shop.agent(), "Ho")
    terse = shop.agent(instructions="Terse.")
    with pytest.raises(AssertionError, match=r"Step 2 .* the instructions"):
        once("missing", terse, "Hi")
    for records, calls in (("changed", 2), ("changed", 2), ("all", 3)):
        once(records, terse, "Hi")
        assert len(shop.calls) == calls


def test_each_call_has_a_file_and_answers_keep_their_type(shop):
    typed = shop.agent(model=ScriptedModel(['{"text": "Good."}']), output_type=Review)
    with Recorder(Path("recordings"), "test_it[../A b]", "missing") as recorded:
        assert recorded(typed, "Review it.").output == Review(text="Good.")
        run = recorded(shop.fulfil, "7", then=lambda r: r.session.signal("review", {"text": "a"}))
        assert "did look a" in run.output
    assert len([*Path("recordings").glob("test_it-a-b-*.jsonl")]) == 2


@pytest.mark.slow
def test_pytest_finds_the_fixture_and_its_second_run_asks_no_model():
    Path("test_mine.py").write_text(TEST)
    # Named, and with no other, so that it is the same whether or not the package is installed.
    command = [sys.executable, "-m", "pytest", "-p", "durable_agent._pytest_plugin", "-sWerror"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    for options, asked in (([], True), (["--record-agents=none"], False)):
        done = subprocess.run([*command, *options], env=environment, capture_output=True, text=True)
        assert "2 passed" in done.stdout, done.stdout + done.stderr
        assert ("ASKED" in done.stdout) == asked
    assert Path("recordings/test_mine/test_support.jsonl").exists()
