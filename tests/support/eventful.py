"""Sessions in which much has happened, for exports and replays."""

from datetime import timedelta

from pydantic import BaseModel

from durable_agent import Agent, Block, Document, hook, sleep, task, tool, wait_for, workflow
from durable_agent import workflows as flows
from durable_agent._core.settings import ModelSpec
from durable_agent._integrations.models.interface import ModelError
from durable_agent._tools.interface import Interrupted
from durable_agent.testing import ScriptedModel, ToolCall
from support.obedient import obedient


class Case(Document):
    paid: list[str] = []


class Stock(Document, scope="journal"):
    left: int = 10


class Review(BaseModel):
    text: str


class Named(ScriptedModel):
    """As a provider's model would be recorded. It counts its calls, and may be down."""

    def __init__(self, name, calls, down=False, **options):
        super().__init__(obedient)
        self.spec = ModelSpec(provider="test", name=name, options=options)
        self._calls, self._down = calls, down

    def complete(self, request, on_text):
        self._calls.append(f"ask {self.spec.name}")
        if self._down:
            raise ModelError("No quota.", "gone")
        return super().complete(request, on_text)


class Shop:
    """`calls` has every call of a model, a tool, a task or a hook."""

    def __init__(self, journal):
        self.journal, self.calls = journal, []
        act = self.act

        @tool(replay="safe")
        def look(item: str) -> str:
            """Look an item up."""
            return act(f"look {item}")

        @tool
        def pay(item: str, case: Case, stock: Stock) -> str:
            case.paid.append(item)
            stock.left -= 1
            return act(f"pay {item}")

        @tool(needs_approval=False)
        def hang(item: str) -> str:
            print("halfway")
            raise Interrupted(act(f"hang {item}"))

        @hook("before_tool")
        def cap(event):
            act("hook")
            if event.arguments.get("item") == "gold":
                raise Block("Too dear.")
            return {"item": "tin"} if event.arguments.get("item") == "silver" else None

        self.look, self.pay, self.hang, self.cap = look, pay, hang, cap
        self.helper = self.agent("helper", tools=[look, pay], instructions="Help.")

        @task(replay="safe")
        def reserve(order: str) -> str:
            return act(f"reserve {order}")

        @task(undo=lambda result, order: act(f"refund {order}"))
        def charge(order: str) -> int:
            return len(act(f"charge {order}"))

        self.reserve, self.charge, helper = reserve, charge, self.helper

        @workflow(journal=journal)
        def fulfil(order: str) -> str:
            both = [reserve.start(order), charge.start(order)]
            cents = [started.result() for started in both][1]
            sleep(0.01)
            review = wait_for("review", Review, timeout=timedelta(days=7))
            child = helper.run(f"use look {review.text}")
            return f"{cents} {child.output} in {len(child.steps)} steps {flows.uuid()}"

        self.fulfil = fulfil

    def act(self, what):
        self.calls.append(what)
        return f"did {what}"

    def agent(self, name="support", **options):
        tools = [self.look, self.pay, self.hang]
        usual = {"model": Named("first", self.calls), "tools": tools, "instructions": "Be brief."}
        return Agent(name, journal=self.journal, **usual | options)

    def talk(self, agent=None):
        """Several runs, with each thing that a person can do to one."""
        agent = agent or self.agent()
        run = agent.run("use look a\nuse pay b use pay c use pay d", session="talk")
        session, (first, second, third) = run.session, run.pending
        session.approve(first)
        session.approve(second, {"item": "édité"})
        session.deny(third, "too dear")
        run.wait()
        agent.run("use hang e use nothing f", session=session)
        run = agent.run("use pay g", session=session)
        session.steer("use look h")
        session.approve(run.pending[0])
        run.wait()
        session.compact()
        agent.run("use pay i", session=session).cancel()
        session.reset("Afresh.")
        agent.run("use look j", session=session)
        return session

    def boss(self, **options):
        def delegate(messages):
            last = messages[-1]
            is_new = last["role"] == "user"
            return ToolCall("helper", {"prompt": last["content"]}) if is_new else last["content"]

        tools = [self.helper.as_tool(description="Hand it over.")]
        return self.agent("boss", model=ScriptedModel(delegate), tools=tools, **options)

    def delegated(self):
        run = self.boss().run("use pay k", session="delegated")
        run.session.approve(run.pending[0])
        return run.wait().session

    def fulfilled(self):
        run = self.fulfil.run("7", session="order")
        run.session.signal("review", {"text": "late"})
        return run.wait().session

    def guarded(self, **options):
        models = [Named("first", self.calls, down=True), Named("second", self.calls)]
        return self.agent("guarded", **{"model": models, "hooks": [self.cap]} | options)

    def hooked(self):
        return self.guarded().run("use look gold use look silver", session="hooked").session

    def forked(self):
        fork = self.talk().fork(3, output="something else")
        run = fork.resume()
        for step in run.pending:
            fork.approve(step)
        run.wait()
        return fork.fork(len(fork.steps), name="twice")


def seen(session, requests=True):
    """All that an export must keep, with the session's children."""
    steps = [
        [
            s.kind,
            s.name,
            s.status,
            s.input,
            s.output,
            s.error,
            s.attempts,
            str(s.ended_at),
            requests and s.request,
            s.child and seen(s.child, requests),
        ]
        for s in session.steps
    ]
    runs = [[run.status, run.usage.tokens] for run in session.runs]
    case = session.document(Case).model_dump()
    return {"steps": steps, "messages": session.messages, "runs": runs, "case": case}
