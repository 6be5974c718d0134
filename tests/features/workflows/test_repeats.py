"""No way of making a call again may repeat an effect unasked."""

import pytest

from durable_agent import Context, RunFailed, task, workflow
from durable_agent._runtime import branches
from support.engines import engine_of
from support.waiting import until


def test_failed_unsafe_task_asks_again_after_a_denial(did, journal):
    with pytest.raises(RunFailed):
        workflow(lambda: did.send("bad"), name="errand").run(session="s")
    session = journal.session("s")
    for _ in range(2):
        run = session.resume()
        assert "The same call failed at step 2" in run.reason
        session.deny(run.pending[0])
        with pytest.raises(RunFailed, match="denied"):
            run.wait()
    assert did == ["send bad"]


def test_failed_undo_asks_again_after_a_denial(did):
    run = workflow(lambda: did.book("stuck"), name="trip").run()
    run.rollback()
    for _ in range(2):
        run.rollback()
        run.session.deny(run.pending[0])
        until(lambda: run.status == "cancelled")
    assert did == ["book stuck", "unbook bad"]


def test_child_that_is_made_again_asks_before_it_repeats(did, journal):
    inner = workflow(lambda: [did.send("a"), did.book("b"), did.look("bad")], name="inner")
    with pytest.raises(RunFailed, match="rolled back"):
        workflow(lambda: inner(), name="outer").run(session="s")
    run = journal.session("s").resume()
    assert "send has already been started" in run.reason
    assert did.count("send a") == 1


def test_line_of_an_edit_asks_before_it_undoes_what_the_old_line_has(did, journal):
    trip = workflow(lambda item: did.book(item), name="trip")
    first, second = (trip.run(item, session="s") for item in "ab")
    now, old = engine_of(journal), first.session.__ref__.id
    upto = now.loop.read(lambda: now.cache.state_of(old).seq)
    assert first.rollback().ok
    now.loop.call(lambda: branches.rewind(now, now.cache.entry(old), upto))
    first, second = journal.session("s").runs
    assert second.rollback().ok
    assert not first.rollback().ok
    assert "unbook has already been started" in first.reason
    assert did[2:] == ["unbook a", "unbook b"]


def test_child_that_was_only_found_by_its_request_id_is_not_undone(did):
    inner = workflow(lambda: did.book("a"), name="inner")
    outer = workflow(lambda n: inner.run(request_id="shared").output, name="outer")
    maker, finder = outer.run(1), outer.run(2)
    report = finder.rollback()
    assert ([step.name for step in report.inherited], did) == (["inner"], ["book a"])
    assert maker.rollback().ok
    assert did == ["book a", "unbook a"]


def test_idempotency_key_outlasts_a_failure_and_its_undo_has_another(journal):
    keys = []

    def refund(result, context: Context):
        keys.append(context.idempotency_key)

    @task(replay="safe", retries=0, undo=refund)
    def charge(context: Context):
        keys.append(context.idempotency_key)
        if len(keys) == 1:
            raise ConnectionError("It may have gone through.")

    with pytest.raises(RunFailed):
        workflow(lambda: charge(), name="buy").run(session="s")
    journal.session("s").resume().rollback()
    assert keys[0] == keys[1] != keys[2]


def test_resolved_task_is_undone_with_the_arguments_that_were_approved(did, crash, journal):
    undone = []

    @task(needs_approval=True, undo=lambda result, item: undone.append(item))
    def pay(item: str) -> str:
        return did.send(item)

    hold = did.hold("send edited")
    run = workflow(lambda: pay("asked"), name="buy").run(session="s")
    run.session.approve(run.pending[0], {"item": "edited"})
    until(lambda: did)
    crash()
    hold.set()
    run = journal.session("s").resume()
    run.session.resolve(run.pending[0], output="paid")
    assert (run.wait().rollback().ok, undone) == (True, ["edited"])
