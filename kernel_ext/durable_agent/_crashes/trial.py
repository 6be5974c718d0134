"""One run in a scratch journal, which dies at one chosen point and is recovered."""

import contextlib
import dataclasses
import functools
import inspect
import json
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._api.run import Run
from .._core.data import Json, digest
from .._core.errors import JournalError
from .._core.events import Usage
from .._core.matching import Click
from .._core.messages import Reply
from .._models.interface import Model, ModelError, Request, complete
from .._runtime import prompts
from .._runtime.agents import AgentSource, Definition
from .._runtime.calls import current_flight, scratch_journal
from .._runtime.engine import Engine, engine_for
from .._runtime.standing import has_settled
from .._store.rows import Row
from .._tools.context import Context
from .._tools.document import Document
from .._tools.interface import Tool

PATIENCE = 10.0
MODEL_TRIES = 4
DENIAL = "It may have run already, so it is not made again."

Replies = dict[str, tuple[Reply, Usage | None]]

_MEANINGS = {
    "run.requested": "the prompt",
    "step.ended": "the outcome of step {}",
    "attempt.failed": "a failure of step {}",
    "gate.opened": "the gate of step {}",
    "gate.approved": "the approval of step {}",
    "step.started": "the intent of step {}",
    "run.ended": "the end of the run",
    "run.paused": "a pause",
}


@dataclass(frozen=True)
class Moment:
    """A commit or a call. It is known by what it does, since parallel calls end in any order."""

    kind: str
    key: tuple[object, ...]
    what: str = dataclasses.field(compare=False)


class _Dead(Exception):
    pass


class Trial:
    """With no `fatal` point, nothing dies, and `moments` lists those that could."""

    def __init__(
        self,
        agent: Definition,
        path: Path,
        replies: Replies,
        fatal: tuple[str, Moment] | None = None,
    ) -> None:
        self.name = agent.spec.name
        self.moments: list[Moment] = []
        self.calls = Counter[str]()
        """How often each step's tool was really called, by the step's id."""
        self.died = self.left_running = False
        self.model_errors: list[ModelError] = []
        self.inner_journal = path.with_name("inner.duckdb")
        self._path, self._fatal = path, fatal
        self._counts = Counter[object]()
        self._dead = False
        self._busy = 0
        self._changed = threading.Condition()
        self._replies = replies
        self._agent = self.watched(agent)

    def watched(self, agent: Definition) -> Definition:
        tools: dict[str, Tool] = {n: _Watched(tool, self) for n, tool in agent.tools.items()}
        model = _Remembering(agent.model, self._replies, self)
        return dataclasses.replace(agent, model=model, tools=tools)

    def _definition(self) -> Definition:
        return self._agent

    # Dying.

    def _pass(self, side: str, moments: Sequence[Moment]) -> None:
        with self._changed:
            if self._fatal and self._fatal[0] == side and self._fatal[1] in moments:
                self._fatal, self._dead, self.died = None, True, True
            if self._dead:
                self._changed.notify_all()
                raise _Dead

    @contextlib.contextmanager
    def calling(self, name: str, is_tool: bool) -> Iterator[None]:
        flight = current_flight.get() if is_tool else None
        if flight and flight.given_up.is_set():
            raise _Dead  # its thread had not got this far when the process died
        with self._changed:
            self._counts[name] += not flight
            key = (flight.step, flight.attempt, name) if flight else (name, self._counts[name])
            what = f"{name} (step {flight.step})" if flight else f"model call {key[1]}"
            moment = Moment("call", key, what)
            self._pass("before", [moment])
            self.moments.append(moment)
            self.calls.update([flight.step_id] if flight else [])
            self._busy += 1
        try:
            yield
        finally:
            with self._changed:
                self._busy -= 1
                self._changed.notify_all()
                self._pass("after", [moment])

    def _guard(self, append: Callable[[Sequence[Row]], None]) -> Callable[[Sequence[Row]], None]:
        def guarded(rows: Sequence[Row]) -> None:
            events = [(r.type, json.loads(r.data).get("step")) for r in rows if r.type in _MEANINGS]
            # A prompt's own step is the first, and adds nothing to "the prompt".
            events = [event for event in events if event[1] != 1]
            what = " and ".join(_MEANINGS[kind].format(step) for kind, step in events)
            self._counts.update(events)
            moments = [Moment("commit", (*event, self._counts[event]), what) for event in events]
            try:
                self._pass("before", moments)
                append(rows)
                self.moments += moments[:1]
                self._pass("after", moments)
            except _Dead:
                raise JournalError("The process is dead.") from None

        return guarded

    # Running.

    @contextlib.contextmanager
    def run(self, prompt: str, auto_approve: bool) -> Iterator[Run]:
        """Gives the run once it has ended or needs a person."""
        while True:
            engine = Engine(self._path)
            log = engine.ledger.log
            log.append = self._guard(log.append)  # type: ignore[method-assign, assignment]
            log.database.is_scratch = True
            engine.scheduler.attempts.echo = False
            try:
                if run := self._drive(engine, prompt, auto_approve):
                    self._let_calls_end()  # one that timed out would reach into the next trial
                if run and not self._dead:
                    yield run
                    return
            finally:
                engine.abandon()
                if not self._dead:
                    engine_for(self.inner_journal).abandon()
            # A thread cannot be killed. Had the kill come a moment later, it would have ended.
            self._let_calls_end()
            self._dead = False

    def _let_calls_end(self) -> None:
        with self._changed:
            self.left_running |= not self._changed.wait_for(lambda: not self._busy, PATIENCE)

    def _drive(self, engine: Engine, text: str, auto_approve: bool) -> Run | None:
        prompt = prompts.Prompt(self, text, Click(), 0, session_name=self.name, request_id="trial")
        try:
            ticket = engine.loop.call(lambda: prompts.submit(engine, prompt), create=True)
            run = Run(engine, ticket.session, ticket.run, self)
            while self._comes_to_rest(run):
                if not (auto_approve and run.status == "waiting" and run.pending):
                    return run
                step = run.pending[0]
                if step._read(lambda stored: stored.gate and stored.gate.warning):
                    run.session.deny(step, DENIAL)
                else:
                    run.session.approve(step)
        except JournalError:
            if not self._dead:
                raise
        return None

    def _comes_to_rest(self, run: Run) -> bool:
        engine = run._engine

        def at_rest() -> bool:
            return not engine.scheduler.attempts.flights and has_settled(engine, *run._locate())

        engine.wait_for(run._session, lambda: self._dead or at_rest())
        if outage := not self._dead and engine.loop.outage:
            raise outage
        return not self._dead


class _WatchedAgent:
    """A subagent. It is looked at only when it is called, since it may be its own tool."""

    def __init__(self, agent: AgentSource, trial: Trial) -> None:
        self.name = agent.name
        self._watch = functools.cache(lambda: trial.watched(agent._definition()))

    def _definition(self) -> Definition:
        return self._watch()


class _Watched:
    def __init__(self, tool: Tool, trial: Trial) -> None:
        self._tool, self._trial = tool, trial
        self.spec, self.documents, self.is_async = tool.spec, tool.documents, tool.is_async
        self.needs_approval, self.preview = tool.needs_approval, tool.preview
        self.delegate = tool.delegate and _WatchedAgent(tool.delegate, trial)
        self.check, self.globals_used = tool.check, tool.globals_used

    def latest(self) -> "_Watched":
        return self

    def call(
        self, arguments: Mapping[str, Json], context: Context, documents: Mapping[str, Document]
    ) -> Any:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._trial.calling(self.spec.name, is_tool=True))
            scratch_journal.set(self._trial.inner_journal)
            result = self._tool.call(arguments, context, documents)
            return _within(stack.pop_all(), result) if inspect.isawaitable(result) else result


async def _within(stack: contextlib.ExitStack, result: Awaitable[object]) -> object:
    with stack:
        return await result


class _Remembering:
    """A request that has been answered, in this trial or another, is not paid for again."""

    def __init__(self, model: Model, replies: Replies, trial: Trial) -> None:
        self.spec, self._model, self._replies, self._trial = model.spec, model, replies, trial

    async def complete(
        self, request: Request, on_text: Callable[[str], None]
    ) -> tuple[Reply, Usage | None]:
        key = digest([request.agent.fingerprint, *(m.as_chat() for m in request.messages)])
        with self._trial.calling("model", is_tool=False):
            if key not in self._replies:
                try:
                    self._replies[key] = await complete(self._model, request, on_text)
                except ModelError as error:
                    # A run would sit out a day's outage. A test must not.
                    self._trial.model_errors.append(error)
                    if len(self._trial.model_errors) < MODEL_TRIES:
                        raise
                    raise ModelError(str(error), "fatal") from None
            return self._replies[key]
