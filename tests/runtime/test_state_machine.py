"""Any order of prompts, decisions, forks, pauses, failed commits and crashes keeps the guarantees.

The witnesses are the tools' own record of their calls, and the rows that reached the disk.
"""

import json
import tempfile
import threading
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from durable_agent import Agent, Context, Document, Journal, JournalError, tool
from durable_agent._client import engines
from durable_agent._core.audit import audit
from durable_agent._runtime import identity
from durable_agent._runtime.agents import registry
from durable_agent.testing import ScriptedModel
from support.engines import Given, engine_of
from support.obedient import obedient
from support.sizes import size
from support.waiting import until

PROMPTS = [
    "use look a use pay b use pay c",
    "use pay a use pay b use send c",
    "use send a\nuse send a",
    "use send b\nuse send b use pay c use look a",
    "use pay bad\nuse look a",
]
any_index = st.integers(0, 30)


class Case(Document):
    paid: list[str] = []


@dataclass
class Call:
    step: str
    tool: str
    item: str
    life: int
    finish: threading.Event = field(default_factory=threading.Event)


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "machine.duckdb").resolve()
        self.calls, self.faults, self.life = [], [], 0
        self.stored = set()
        """The type and the step's id, for each row that has reached the disk."""
        self.approved, self.requests, self.resumes = {}, {}, Counter()
        self.next_commit = None
        self.given, self.patch = Given(), pytest.MonkeyPatch()
        self.given.limits.linger, self.given.limits.retry = 60, 0.01
        self.given.append = self.append
        self.start()

    def append(self, real, log, rows):
        fault, self.next_commit = self.next_commit, None
        if fault != "lost":
            real(rows)
            for row in rows:
                self.stored.add((row.type, f"{row.stream}.{json.loads(row.data).get('step')}"))
        if fault:
            raise JournalError("The disk failed.")

    def start(self, with_agent=True):
        self.life += 1
        life = self.life

        def act(name, item, context):
            call = Call(context.idempotency_key, name, item, life)
            if ("step.started", call.step) not in self.stored:
                self.faults.append(f"1: {call} has no intent")
            if ("step.ended", call.step) in self.stored and not context.cancelled:
                self.faults.append(f"2: {call} has an outcome already")
            self.calls.append(call)
            call.finish.wait()
            return item

        @tool(replay="safe")
        def look(item: str, context: Context):
            return act("look", item, context)

        @tool
        def pay(item: str, context: Context, case: Case):
            case.paid.append(item)
            if act("pay", item, context) == "bad":
                raise ValueError("declined")

        @tool(needs_approval=False)
        def send(item: str, context: Context):
            return act("send", item, context)

        registry.clear()
        with engines.using(self.given.settings):
            self.journal = Journal(self.path)
        self.engine = engine_of(self.journal)
        self.engine.cache.log.is_scratch = True
        self.define = lambda: Agent(
            "a", model=ScriptedModel(obedient), tools=[look, pay, send], journal=self.journal
        )
        self.agent = self.define() if with_agent else None

    def at_rest(self):
        """Every call in flight is a tool that waits for us."""

        def resting():
            held = {call.step for call in self.open_calls}
            is_busy = self.engine.loop.trouble or self.engine.jobs
            return not is_busy and self.engine.attempts.running.keys() <= held

        def look():
            try:
                self.engine.loop.call(lambda: None)
            except JournalError:
                return False
            return self.engine.loop.read(resting)

        until(look, timeout=20, pause=0.002, what="the runs to come to rest")

    def teardown(self):
        self.engine.abandon()
        for call in self.calls:
            call.finish.set()
        self.patch.undo()
        self.folder.cleanup()

    @property
    def open_calls(self):
        return [c for c in self.calls if c.life == self.life and not c.finish.is_set()]

    @property
    def runs(self):
        return [run for session in self.journal.sessions for run in session.runs]

    @property
    def unfinished(self):
        return [run for run in self.runs if run.status not in ("done", "cancelled")]

    @property
    def gates(self):
        return [step for run in self.runs for step in run.pending]

    @staticmethod
    def pick(items, index):
        return items[index % len(items)]

    # What happens.

    @initialize(text=st.sampled_from(PROMPTS))
    def first_prompt(self, text):
        self.prompt(text, 0)

    @rule(text=st.sampled_from(PROMPTS), index=any_index)
    def prompt(self, text, index):
        session, request = self.pick([None, *self.journal.sessions], index), str(len(self.requests))
        self.requests[request] = (
            text,
            self.agent.start(text, session=session, request_id=request).__ref__.id,
        )

    @rule(index=any_index)
    def repeat_request(self, index):
        request = self.pick(list(self.requests), index)
        text, first = self.requests[request]
        assert self.agent.start(text, request_id=request).__ref__.id == first, "guarantee 6"

    @precondition(lambda self: self.open_calls)
    @rule(index=any_index, fault=st.sampled_from([None, None, None, "lost", "stored"]))
    def finish_call(self, index, fault):
        call = self.pick(self.open_calls, index)
        self.next_commit = fault
        call.finish.set()
        self.at_rest()
        self.next_commit = None

    @precondition(lambda self: self.gates)
    @rule(index=any_index, item=st.sampled_from([None, "edited"]), times=st.integers(1, 2))
    def approve(self, index, item, times):
        step = self.pick(self.gates, index)
        self.approved[step.id] = item or step.input["item"]
        for _ in range(times):
            step.session.approve(step.code, item and {"item": item})

    @precondition(lambda self: self.gates)
    @rule(finish=st.booleans())
    def approve_all(self, finish):
        for step in self.gates:
            self.approved[step.id] = step.input["item"]
            step.session.approve(step)
        self.at_rest()
        for _ in range(3 * finish):
            for call in self.open_calls:
                call.finish.set()
            self.at_rest()

    @precondition(lambda self: self.open_calls)
    @rule(index=any_index)
    def fork_at_a_call_in_flight(self, index):
        stream, _, number = self.pick(self.open_calls, index).step.partition(".")
        [session] = [session for session in self.journal.sessions if session.__ref__.id == stream]
        session.fork(int(number)).__ref__.resume()

    @precondition(lambda self: self.gates)
    @rule(index=any_index)
    def deny(self, index):
        step = self.pick(self.gates, index)
        self.approved.pop(step.id, None)
        step.session.deny(step)

    @rule(index=any_index, at=any_index)
    def fork(self, index, at):
        session = self.pick([s for s in self.journal.sessions if s.steps], index)
        session.fork(self.pick(session.steps, at)).__ref__.resume()

    @precondition(lambda self: self.unfinished)
    @rule(index=any_index, action=st.sampled_from(["pause", "resume", "resume", "cancel"]))
    def steer(self, index, action):
        run = self.pick(self.unfinished, index)
        if action == "resume":
            self.resumes[run.__ref__.session] += 1
            run.session.__ref__.resume()
        else:
            getattr(run, action)()

    @rule(times=st.sampled_from([1, 1, 4]))
    def crash(self, times):
        for _ in range(times):
            before = [(step.id, step.status) for step in self.gates]
            self.engine.abandon()
            self.start(with_agent=False)
            self.drive_all()
            assert "failed" not in {run.status for run in self.runs}, "guarantee 8"
            assert [(step.id, step.status) for step in self.gates] == before, "guarantee 4"
            self.agent = self.define()
            self.at_rest()

    @rule()
    def hand_to_another_user(self):
        self.engine.abandon()
        self.patch.setattr(identity, "_user_key", lambda key=b"%d" % self.life: key)
        wrote, calls = self.engine.cache.epoch, len(self.calls)
        started = {step for kind, step in self.stored if kind == "step.started"}
        self.start()
        self.drive_all()
        if wrote:
            assert {run.status for run in self.unfinished} <= {"paused"}, "guarantee 10"
            assert len(self.calls) == calls, "guarantee 10"
            self.approved = {step: item for step, item in self.approved.items() if step in started}

    def drive_all(self):
        sessions = [session.__ref__.id for session in self.journal.sessions]
        self.engine.loop.call(lambda: [self.engine.drive(s) for s in sessions])
        self.at_rest()

    # What must hold.

    @invariant()
    def guarantees(self):
        self.at_rest()
        assert self.faults == []
        for (step, name), count in Counter((c.step, c.tool) for c in self.calls).items():
            assert count == 1 or name == "look", "guarantee 3"
            assert count <= 3 * (1 + self.resumes[step.partition(".")[0]]), "guarantee 9"
        for call in self.calls:
            if call.tool == "pay" or call.step in self.approved:
                assert self.approved.get(call.step) == call.item, "guarantee 4"
        for session in self.journal.sessions:
            self.check_session(session)

    def check_session(self, session):
        steps = session.steps
        history = self.engine.loop.call(lambda: self.engine.cache.history(session.__ref__.id))
        assert audit(history) == []
        for step in steps:
            assert step.status != "done" or ("step.ended", step.id) in self.stored, "guarantee 1"
        paid = [s.input["item"] for s in steps if (s.name, s.status) == ("pay", "done")]
        assert sorted(session.document(Case).paid) == sorted(paid), "guarantee 5"
        assert ("look", "interrupted") not in {(s.name, s.status) for s in steps}, "guarantee 3"

        sends = [call for call in self.calls if call.tool == "send"]
        for order, call in enumerate(sends):
            if call.step.startswith(session.__ref__.id) and call.step not in self.approved:
                self.check_unasked(session, call, sends[:order])

    def check_unasked(self, session, call, earlier):
        def family(step):
            return self.engine.cache.entry(step.partition(".")[0]).created.family

        seen = {step.id: step for step in session.steps}
        [run] = [r for r in session.runs if seen[call.step] in r.steps]
        for other in earlier:
            assert other.step in seen or family(other.step) != family(call.step), "guarantee 7"
            twin = other.item == call.item and seen.get(other.step) in run.steps
            assert not (twin and seen[other.step].status == "interrupted"), "guarantee 7"


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_ten_guarantees_hold_in_any_order_of_events():
    options = settings(
        max_examples=size(30, 20),
        stateful_step_count=18,
        phases=[Phase.generate],  # with threads, a failure may not come again while it is shrunk
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Machine, settings=options)
