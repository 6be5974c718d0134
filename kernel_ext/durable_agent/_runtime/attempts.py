"""Intent, act, outcome: the one way in which any call is made."""

import functools
import random
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .._core import compaction, failover, hooks
from .._core import events as e
from .._core.actions import Verdict
from .._core.data import as_text, digest
from .._core.errors import NotFound
from .._core.exact_values import readable
from .._core.plan import dropped
from .._core.repeats import idempotency_key
from .._core.retries import LONGEST_DELAY, Failure, after_model_failure, after_tool_failure
from .._core.settings import Replay
from .._core.state import Line, Run, Step
from .._core.step_kinds import CODE_KINDS
from .._features.children import ownership
from .._features.documents import documents
from .._features.harnesses.runs import HarnessModel
from .._features.inputs.input_records import CallRecord
from .._integrations.models.interface import Request
from .._tools.context import ObservedContext
from .._tools.document import Document, load, load_runs_code, snapshot
from .._tools.interface import Tool
from . import endings, model_requests
from .agents import Definition
from .calls import Flight, Success

if TYPE_CHECKING:
    from .engine import Engine

BATCH = 0.1
"""Printed output and partial replies are stored at most this long after they came."""


def intent_of(
    step: Step,
    replay: Replay,
    arguments: str,
    child: tuple[str, str] | None = None,
    *,
    undo: bool = False,
) -> e.StepStarted:
    """`arguments` is their digest."""
    return e.StepStarted(
        step=step.number,
        attempt=len(step.attempts) + 1,
        name=step.name,
        replay=replay,
        digest=arguments,
        child=child[0] if child else None,
        child_run=child[1] if child else None,
        undo=undo,
    )


class Attempts:
    echo = True
    """Whether what tools print also goes where it would have gone."""

    def __init__(
        self,
        engine: "Engine",
        wake: Callable[[str], None],
        on_activity: Callable[[str], None],
    ) -> None:
        self.flights: dict[str, Flight] = {}
        """By the id of the step."""
        self.locks = documents.DocumentLocks()
        self._engine, self._ledger, self._loop = engine, engine.ledger, engine.loop
        self._wake, self._on_activity = wake, on_activity
        self.blocked: dict[str, set[documents.Key]] = {}
        """By session, the documents that its calls wait for."""

    # Intent.

    def start_model(self, line: Line, run: Run, step: Step, agent: Definition) -> None:
        if line.only and run.configured:  # what it was asked then, of the models that it has now
            then, now = run.configured.agent, agent.spec
            agent = replace(agent, spec=then.changed(model=now.model, fallbacks=now.fallbacks))
        index = failover.choose(line, step, agent.spec, time.time())
        model, spec = [agent.model, *agent.fallbacks][index], agent.spec.served_by(index)
        assert model is not None, "a workflow has no model steps"
        transcript = self._ledger.transcript(line)
        self.configure(line, run, agent)
        if step.kind == "summary":
            request = model_requests.for_summary(line, transcript, step, spec)
        else:
            previous = model_requests.last_count(line, spec, transcript)
            request = Request(spec, transcript.context(line.context), previous=previous)
            decision = step.decided("before_model")
            if decision and decision.about == hooks.request_mark(line, len(transcript.messages)):
                request = model_requests.as_decided(request, decision)
        intent = e.StepStarted(
            step=step.number,
            attempt=len(step.attempts) + 1,
            name=spec.model.name,
            fallback=index,
            replay="safe",
            digest=digest([request.agent.fingerprint, transcript.digest]),
            messages=len(transcript.messages),
            context=line.context_number,
            size=request.agent.size + request.messages.size,
        )
        if isinstance(model, HarnessModel) and step.kind == "model":
            model = self._engine.scheduler.harnesses.turn(line, run, step, model, request)
        flight = self._begin(line, run, step, intent)
        flight.address = spec.model.address
        self._ledger.after_commit(lambda: flight.call_model(model, request, agent.read_specs))

    def start_tool(
        self, line: Line, run: Run, step: Step, agent: Definition, tool: Tool, verdict: Verdict
    ) -> bool:
        """Returns False, with no intent written, if it must wait for a document."""
        keys = {documents.key_of(kind, line.id) for kind in tool.documents}
        if not self.locks.are_free(keys):
            self.blocked.setdefault(line.id, set()).update(keys)
            return False
        if keys and not self._engine.custody.may_change(line.id, keys):
            return False
        if (copies := self._copies(line, run, step, tool)) is None:
            return False
        self.configure(line, run, agent)
        intent = intent_of(step, tool.spec.replay, verdict.digest, undo=tool.undo is not None)
        flight = self._begin(line, run, step, intent)
        flight.is_task = step.kind == "task"
        flight.retries, flight.key = tool.spec.retries, idempotency_key(line, step)
        self.locks.join(flight, keys)
        if tool.spec.replay != "safe":
            ownership.note_effect(self._ledger, line, run, step)
        reader = functools.partial(self._read_document, line.id)
        context = ObservedContext(flight.key, flight.attempt, flight.given_up, reader)
        flight.record = CallRecord(self._engine, line.id, run.id, step.number)
        flight.has_effect = bool(tool.needs_approval or tool.undo)
        arguments = step.input

        def launch() -> None:
            flight.call_tool(tool, arguments, context, copies)
            if limit := tool.spec.timeout:
                failure = Failure(f"The call timed out after {limit:g} s.", timed_out=True)
                self._loop.later(limit, lambda: self._time_out(flight, failure))

        self._ledger.after_commit(launch)
        return True

    def _copies(self, line: Line, run: Run, step: Step, tool: Tool) -> dict[str, Document] | None:
        """The call's own copies of its documents. None while the user's code loads them."""
        stored = [(k, snapshot(documents.log_of(self._ledger, k, line.id))) for k in tool.documents]

        def load_all() -> dict[str, Document]:
            return {kind.__document_name__: load(kind, data) for kind, data in stored}

        if not any(load_runs_code(*each) for each in stored):
            return load_all()
        state = (stored, len(step.attempts), run.failed_seq)
        loaded = self._engine.scheduler.jobs.outcome(
            line, run, f"documents/{step.id}", state, load_all
        )
        return loaded.result() if loaded else None

    def _begin(self, line: Line, run: Run, step: Step, intent: e.StepStarted) -> Flight:
        self._ledger.write(line.id, intent)
        flight = Flight(line.id, step.id, step.number, intent.attempt, self._ended, self._active)
        flight.engine, flight.echo = self._engine, self.echo
        flight.context = self._engine.scheduler.bindings.context_of(line, run)
        self.flights[step.id] = flight
        self._ledger.on_rollback(lambda: self._drop(flight))
        return flight

    def configure(self, line: Line, run: Run, agent: Definition) -> None:
        """Record what the run goes on with, if that has changed."""
        known = run.configured
        if not (known and (known.agent is agent.spec or known.agent == agent.spec)):
            self._ledger.write(line.id, e.RunConfigured(run=run.id, agent=agent.spec))

    # Act. These are called from the threads that make the calls.

    def _read_document(self, session: str, kind: type[Document]) -> Any:
        stored = self._loop.read(lambda: snapshot(documents.log_of(self._ledger, kind, session)))
        return load(kind, stored)

    def _active(self, flight: Flight, to_store: bool) -> None:
        def store() -> None:
            if self.flights.get(flight.step_id) is flight:  # most have ended by now
                self._loop.post(lambda: self._store_text(flight))

        if to_store:
            self._loop.later(BATCH, store)
        self._on_activity(flight.session)

    def _ended(self, flight: Flight, result: Success | Failure) -> None:
        self._loop.post(lambda: self._settle(flight, result))

    def _time_out(self, flight: Flight, failure: Failure) -> None:
        if self.flights.get(flight.step_id) is flight:
            self._ended(flight, failure)
            flight.give_up()

    # Outcome.

    def _store_text(self, flight: Flight, *, last: bool = False, reply: bool = True) -> None:
        if self.flights.get(flight.step_id) is not flight:
            return
        if printed := flight.take_printed(last=last):
            self._ledger.on_rollback(lambda: flight.put_back(printed))
            self._ledger.line(flight.session)
            self._ledger.write(flight.session, e.StepPrinted(step=flight.step, text=printed))
        if reply and (streamed := flight.take_streamed()):
            self._ledger.on_rollback(lambda: flight.put_back_streamed(streamed))
            self._ledger.line(flight.session)
            self._ledger.write(flight.session, e.ReplyStreamed(step=flight.step, text=streamed))

    def _settle(self, flight: Flight, result: Success | Failure) -> None:
        awaited = self.flights.get(flight.step_id) is flight
        try:
            line = self._ledger.line(flight.session)
        except NotFound:
            self._drop(flight)
            raise
        self.land(flight, whole=isinstance(result, Success))
        self._wake(line.id)
        step = line.step(flight.step)
        run = line.run_of(step)
        if not awaited and step.status == "interrupted":
            text = as_text(readable(result.output)) if isinstance(result, Success) else result.error
            self._ledger.write(line.id, e.StepOutlived(step=step.number, result=text))
        # After a commit that raised, the outcome may be there already.
        if not (awaited and step.status == "running" and len(step.attempts) == flight.attempt):
            if flight.record and not awaited:
                flight.record.write_changes()
            return
        # An unsafe call has been noted as an effect with its intent.
        is_safe = step.kind in ("tool", "task") and step.attempts[-1].intent.replay == "safe"
        if flight.record and run:
            flight.record.write_inputs(line, run, step, effect=is_safe and flight.has_effect)
            flight.record.write_changes()
        events = self._outcome(flight, line, run, step, result)
        is_shared = any(isinstance(each, e.StepEnded) and each.shared for each in events)
        if run and is_safe and (flight.has_effect or is_shared):
            ownership.note_effect(self._ledger, line, run, step)
        for event in events:
            endings.write(self._engine, line, event)

    def _outcome(
        self, flight: Flight, line: Line, run: Run | None, step: Step, result: Success | Failure
    ) -> list[e.Event]:
        answered = flight.address in self._ledger.catalog.answered
        if step.kind == "summary" and isinstance(result, Success):
            if compaction.is_stale(line, step):
                return [dropped(step, result.usage)]
            text, usage = result.output["text"].strip(), result.usage
            empty = Failure("The model's summary was empty.", trouble="fatal", usage=usage)
            result = Success(text, usage) if text else empty
        if isinstance(result, Failure):
            now, jitter = time.time(), random.random()
            if step.kind not in CODE_KINDS:
                known = self._ledger.catalog.answered.__contains__
                moved = failover.after_failure(step, result, answered=known, now=now, jitter=jitter)
                if not isinstance(moved, Failure):
                    return moved
                return after_model_failure(
                    run, step, moved, answered=answered, now=now, jitter=jitter
                )
            now -= LONGEST_DELAY * self._ledger.log.is_scratch  # trials skip the back-off
            return after_tool_failure(step, result, retries=flight.retries, now=now, jitter=jitter)
        if flight.address and not answered:
            self._ledger.write(e.JOURNAL_STREAM, e.AddressAnswered(address=flight.address))
        if shown := result.shown:
            self._ledger.write(
                line.id, e.StepShown(step=step.number, items=shown.items, text=shown.text)
            )
        shared = {
            kind.__document_name__: seq
            for kind, value in result.documents.items()
            if (seq := documents.store(self._ledger, kind, value, line.id, step.number))
        }
        return [
            e.StepEnded(
                step=step.number,
                status="done",
                output=result.output,
                usage=result.usage,
                shared=shared,
            )
        ]

    def land(self, flight: Flight, *, whole: bool = False) -> None:
        """Stop counting a call as in flight, because this commit says what became of it.

        With `whole`, its outcome holds the whole reply.
        """
        if self.flights.get(flight.step_id) is not flight:
            return
        self._store_text(flight, last=True, reply=not whole)
        keys = self._drop(flight)

        def restore() -> None:
            self.flights[flight.step_id] = flight
            self.locks.join(flight, keys)

        self._ledger.on_rollback(restore)

    def give_up(self, step: Step) -> None:
        if flight := self.flights.get(step.id):
            self.land(flight)
            self._ledger.after_commit(flight.give_up)

    def give_up_all(self) -> None:
        """Their intents stay open, for whoever next takes the runs."""
        for flight in list(self.flights.values()):
            self.drop(flight)

    def drop(self, flight: Flight) -> None:
        """Give it up, and write nothing."""
        self._drop(flight)
        flight.give_up()

    def _drop(self, flight: Flight) -> list[documents.Key]:
        self.flights.pop(flight.step_id, None)
        return self.unlock(flight)

    def unlock(self, holder: object) -> list[documents.Key]:
        keys = self.locks.leave(holder)
        if keys:
            blocked, self.blocked = self.blocked, {}
            for session in blocked:
                self._wake(session)
        return keys
