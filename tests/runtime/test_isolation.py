"""One session's fault fails or stalls no other, and no failure leaves a caller waiting."""

import contextlib
import contextvars
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel, field_validator

from durable_agent import (
    Agent,
    Document,
    DurableAgentError,
    Journal,
    RunFailed,
    hook,
    task,
    tool,
    wait_for,
    workflow,
)
from durable_agent.testing import ScriptedModel, ToolCall
from support.engines import engine_of
from support.obedient import obedient
from support.stores import ListStore
from support.waiting import until


class Fickle:
    """A model of one's own, whose `spec` begins to raise."""

    def __init__(self):
        self.inner, self.is_broken = ScriptedModel(obedient), False

    @property
    def spec(self):
        if self.is_broken:
            raise KeyError("no such deployment")
        return self.inner.spec

    def complete(self, request, on_text):
        return self.inner.complete(request, on_text)


def test_model_whose_spec_raises_fails_only_its_own_run(desk):
    fickle = Fickle()
    theirs = desk.agent(name="fickle", model=fickle)
    broken, waiting = theirs.run("use pay a"), theirs.run("use pay b")
    sound = desk.agent().run("use pay c")
    fickle.is_broken = True
    for run in (broken, sound):
        run.session.approve(run.pending[0])
    with pytest.raises(RunFailed, match="no such deployment"):
        broken.wait(30)
    waiting.cancel()
    assert (sound.wait(30).output, "pay c" in desk.effects) == ("did pay c", True)
    assert "pay b" not in desk.effects


def start_with(place, check, journal):
    """Starts a run in which `check` is called as a validator. It may block the caller."""

    class Checked(BaseModel):
        item: str

        @field_validator("item")
        @classmethod
        def checked(cls, item):
            check()
            return item

    def agent(*script, **options):
        return Agent("strict", model=ScriptedModel([*script]), journal=journal, **options)

    if place == "an answer":
        return agent(*['{"item": "a"}'] * 5, output_type=Checked).start("Go.")
    if place == "a tool's argument":

        @tool(needs_approval=lambda arguments: False)
        def take(order: Checked) -> str:
            return "taken"

        return agent(ToolCall("take", {"order": {"item": "a"}}), "Done.", tools=[take]).start("Go.")

    @workflow(journal=journal)
    def errand():
        return wait_for("go", Checked).item

    run = errand.run()
    with contextlib.suppress(DurableAgentError):
        run.session.signal("go", {"item": "a"})
    return run


PLACES = ["an answer", "a tool's argument", "a signal"]


@pytest.mark.parametrize("place", PLACES)
def test_validator_that_hangs_stalls_no_other_run(desk, journal, place):
    entered, released = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as threads:
        try:
            slow = threads.submit(
                start_with, place, lambda: entered.set() or released.wait(), journal
            )
            assert entered.wait(30)
            threads.submit(desk.agent().run, "use send b").result(30)
            assert desk.effects == ["send b"]
        finally:
            released.set()
        assert slow.result(30).wait(30).status == "done"


@pytest.mark.parametrize("place", PLACES)
def test_validator_that_exits_leaves_the_journal_working(desk, journal, place):
    calls = []
    with contextlib.suppress(SystemExit):
        start_with(place, lambda: calls.append(1) or sys.exit(1), journal)
    until(lambda: calls and all(s.runs[0].status != "running" for s in journal.sessions))
    assert desk.agent().start("use send b").wait(30).output == "did send b"
    assert desk.effects == ["send b"]


def test_users_code_never_runs_on_the_commit_thread(desk, journal):
    threads = {}

    def note(what):
        threads.setdefault(what, set()).add(threading.current_thread())

    class Old(Document, name="Notes"):
        text: str = ""

    class Notes(Document, version=2):
        texts: list[str] = []

        @classmethod
        def migrate(cls, data, from_version):
            note("migration")
            return {"texts": [data["text"]]}

    class Watched(Fickle):
        @property
        def spec(self):
            note("spec")
            return self.inner.spec

    @tool(needs_approval=lambda arguments: note("policy"), depends_on=lambda: note("depends_on"))
    def jot(item: str, notes: Notes) -> str:
        notes.texts.append(item)
        return "noted"

    hooks = [hook("before_tool", "run_end")(lambda event: note("hook"))]
    agent = desk.agent(jot, model=Watched(), hooks=hooks)
    session = agent.run("Hello.", session="talk").session
    with session.edit(Old) as old:
        old.text = "first"
    agent.run("use jot second", session="talk")
    for place in PLACES:
        start_with(place, lambda place=place: note(place), journal).wait(30)

    assert {*threads} == {"migration", "spec", "policy", "depends_on", "hook", *PLACES}
    committer = engine_of(journal).loop.call(threading.current_thread)
    assert committer is not threading.current_thread()
    assert [what for what, seen in threads.items() if committer in seen] == []


def test_two_threads_close_one_journal(desk, journal):
    hold = desk.hold("send a")
    desk.agent().start("use send a")
    until(lambda: desk.effects)
    with ThreadPoolExecutor() as threads:
        closing = [threads.submit(journal.close) for _ in range(2)]
        hold.set()
        for each in closing:
            each.result(30)


@pytest.mark.parametrize("method", ["acquire", "read"])
def test_store_that_raises_while_opening_gives_its_error(method):
    def fail(self, *arguments):
        raise ConnectionError("the vault is shut")

    store = type("Shut", (ListStore,), {method: fail})()
    with ThreadPoolExecutor() as threads:
        for _ in range(2):
            assert "the vault is shut" in str(threads.submit(Journal, store).exception(30))


def test_tools_tasks_and_hooks_see_the_callers_context_variables(desk, journal):
    tenant, seen = contextvars.ContextVar("tenant", default="nobody"), []

    @tool(replay="safe")
    async def ask(item: str) -> str:
        return tenant.get()

    @task
    def whose() -> str:
        return tenant.get()

    agent = desk.agent(ask, hooks=[hook("run_end")(lambda event: seen.append(tenant.get()))])

    @workflow(journal=journal)
    def errand():
        return whose(), agent.run("use ask a").output

    def start_as(name):
        tenant.set(name)
        return errand.start()

    runs = [contextvars.copy_context().run(start_as, name) for name in ("ann", "bob")]
    assert [run.wait(30).output for run in runs] == [("ann", "ann"), ("bob", "bob")]
    assert sorted(seen) == ["ann", "bob"]
