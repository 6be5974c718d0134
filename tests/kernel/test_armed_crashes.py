"""`%agent crash`: a real kill at a chosen point, once."""

import pytest

from support.programs import plain_duckdb

pytestmark = pytest.mark.slow

OF_SEND = "SELECT attempts, ended_at IS NOT NULL FROM steps WHERE name = 'send'"


def killed_at(notebook, point, prompt="use send a"):
    notebook.send("ask", f"%agent crash {point}\nrun = support.run({prompt!r})")
    notebook.died()


@pytest.mark.parametrize(
    ("point", "stored", "had_run", "status"),
    [
        ("before intent send", (0, False), False, "done"),
        ("after intent 3", (1, False), False, "interrupted"),
        ("after effect tool", (1, False), True, "interrupted"),
        ("after outcome send", (1, True), True, "done"),
    ],
)
def test_the_kill_falls_exactly_there_and_run_all_then_gets_through(
    notebook, server, world, point, stored, had_run, status
):
    killed_at(notebook, point)
    assert [tuple(row) for row in plain_duckdb(notebook.journal, OF_SEND)] == [stored]
    assert (world.effects, server.count) == (["send a"] * had_run, 1)

    assert "has fired, so it is not armed again" in notebook.start().run_all()["ask"].text
    assert notebook.value("run.steps[2].status") == status
    assert (world.effects, server.count) == (["send a"] * (had_run or status == "done"), 2)

    # The explorer foretells the same, from a run that did not crash.
    notebook.run("explore", "from durable_agent.course import CrashExplorer")
    notebook.run("clean", "moments = CrashExplorer(support.run('use send b')).moments")
    name = "{} the {} of step 3, send".format(*point.split())
    [told] = notebook.value(f"[m.recovery[0] for m in moments if m.name == {name!r}]")
    assert ("may have run" in told) == (status == "interrupted")


def test_nothing_resumes_until_it_is_asked_for_and_off_allows_another_try(notebook, server, world):
    killed_at(notebook, "before outcome", "use look a")
    notebook.start().run_each("tools", "agent").idle()
    assert (server.count, world.effects) == (1, [])
    assert "Fired: before the outcome of the next call" in notebook.run("say", "%agent crash").text

    notebook.run("resume", "%agent resume")
    world.reached("look a")
    notebook.run("off", "%agent crash off")
    assert "Armed" in notebook.run("ask").text
    assert "Armed: before the outcome" in notebook.run("say").text
    for words in ("during effect", "after", "after lunch", "after effect 0"):
        refused = notebook.run("bad", f"%agent crash {words}", error="InvalidInput")
        assert "before or after" in refused.error
