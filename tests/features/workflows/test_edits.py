"""Changed code against an old journal, and forks."""

import pytest

from durable_agent import InvalidInput, RunFailed, task, wait_for, workflow
from durable_agent._api.host import ScriptHost
from support.waiting import until


def define(did, body):
    names = {"look": did.look, "send": did.send, "wait_for": wait_for}
    exec(f"def errand(item):\n    {body}", names)
    return workflow(names["errand"]), names


ORIGINAL = "look(item); send(item); wait_for('go'); return 1"


@pytest.fixture
def waiting(did, crash, journal):
    define(did, ORIGINAL)[0].run("a", session="s")
    crash()
    return journal.session("s")


def test_changing_comments_bodies_and_unreached_code_just_resumes(did, waiting):
    did.send = task(lambda item: 1 / 0, name="send")
    define(did, "# New.\n    look(item=item); send(item); wait_for('go'); return look('more')")
    waiting.signal("go")
    assert (waiting.resume().output, did) == ("did look more", ["look a", "send a", "look more"])


@pytest.mark.parametrize(
    ("body", "stored", "instead", "agreed"),
    [
        ("look(item); look(item)", 'send(item="a") as step 3', 'asks for look(item="a")', 2),
        ("look(item); send('b')", 'send(item="a") as step 3', 'asks for send(item="b")', 2),
        ("send(item); look(item)", 'look(item="a") as step 2', 'asks for send(item="a")', 1),
        ("look(item)", 'send(item="a") as step 3', "ends there", 2),
        ("look(item); 1 / 0", 'send(item="a") as step 3', "raises ZeroDivisionError", 2),
        ("look(item); send(item); wait_for('stop')", 'name="go") as step 4', 'name="stop"', 3),
    ],
)
def test_other_steps_pause_the_run_and_name_both(did, waiting, body, stored, instead, agreed):
    define(did, body)
    run = waiting.resume()
    assert (run.status, did) == ("paused", ["look a", "send a"])
    assert all(part in run.reason for part in (stored, instead, f"fork({agreed})")), run.reason
    define(did, ORIGINAL)
    waiting.signal("go")
    assert waiting.resume().output == 1


def test_offered_fork_goes_on_with_the_new_code_and_asks_before_a_repeat(did, waiting):
    define(did, "look(item); return send('b')")
    waiting.resume()
    run = waiting.fork(2).resume()
    assert "already been started" in run.reason
    run.session.approve(run.pending[0])
    assert (run.wait().output, did) == ("did send b", ["look a", "send a", "send b"])


@pytest.mark.parametrize("in_a_notebook", [True, False])
def test_missing_name_waits_in_a_notebook_and_fails_in_a_script(did, monkeypatch, in_a_notebook):
    monkeypatch.setattr(ScriptHost, "interactive", in_a_notebook)
    errand, names = define(did, "send(item); return later(item)")
    run = errand.start("a")
    until(lambda: run.status != "running")
    assert (run.status, "later" in run.reason) == ("waiting" if in_a_notebook else "failed", True)
    names["later"] = str.upper
    assert (run.resume().output, did) == ("A", ["send a"])


def test_fixing_the_workflows_own_error_goes_on_from_there(did, journal):
    with pytest.raises(RunFailed, match="KeyError"):
        define(did, "send(item); return {}[item]")[0].run("a", session="s")
    define(did, "send(item); return item")
    assert (journal.session("s").resume().output, did) == ("a", ["send a"])


def test_forks_replace_results_and_arguments(did, desk):
    session = define(did, "return look(look(item))")[0].run("a").session
    assert session.fork(2, output="x").resume().output == "did look x"
    assert session.fork(1, output={"item": "b"}).resume().output == "did look did look b"
    assert session.fork(3).runs[0].output == "did look did look a"
    for wrong in ({"output": 5}, {"agent": desk.agent()}):
        with pytest.raises(InvalidInput):
            session.fork(1, **wrong)
