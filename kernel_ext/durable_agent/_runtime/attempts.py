"""Runs each attempt of a model call or tool call, in three phases.

First the intent (`StepStarted`) is committed. Then the call is made, off the commit loop. Then its
outcome is committed.
"""

import functools
import random
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .._core import compaction, failover, hooks
from .._core import events as e
from .._core.actions import CallCheck
from .._core.data import as_text, digest
from .._core.errors import NotFound
from .._core.exact_values import readable
from .._core.plan import dropped
from .._core.repeats import idempotency_key
from .._core.retries import LONGEST_DELAY, Failure, after_model_failure, after_tool_failure
from .._core.settings import ReplayPolicy
from .._core.state import Run, SessionState, Step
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
from .calls import RunningAttempt, Success

if TYPE_CHECKING:
    from .engine import Engine

BATCH = 0.1
"""The longest delay, in seconds, before printed output and partial replies are stored."""


def intent_of(
    step: Step,
    replay: ReplayPolicy,
    arguments: str,
    child: tuple[str, str] | None = None,
    *,
    undo: bool = False,
) -> e.StepStarted:
    """The event that starts the step's next attempt. `arguments` is the digest of the arguments."""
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
    """Whether what tools print is also written to the real stdout or stderr."""

    def __init__(
        self,
        engine: "Engine",
        wake: Callable[[str], None],
        on_activity: Callable[[str], None],
    ) -> None:
        self.running: dict[str, RunningAttempt] = {}
        """The running attempts, by step id."""
        self.locks = documents.DocumentLocks()
        self._engine, self._ledger, self._loop = engine, engine.ledger, engine.loop
        self._wake, self._on_activity = wake, on_activity
        self.blocked: dict[str, set[documents.Key]] = {}
        """By session, the documents that its calls wait for."""

    # Intent.

    def start_model(self, state: SessionState, run: Run, step: Step, agent: Definition) -> None:
        if state.only and run.configured:  # repeat the original request, with today's models
            then, now = run.configured.agent, agent.spec
            agent = replace(agent, spec=then.changed(model=now.model, fallbacks=now.fallbacks))
        index = failover.choose(state, step, agent.spec, time.time())
        model, spec = [agent.model, *agent.fallbacks][index], agent.spec.served_by(index)
        assert model is not None, "a workflow has no model steps"
        transcript = self._ledger.transcript(state)
        self.configure(state, run, agent)
        if step.kind == "summary":
            request = model_requests.for_summary(state, transcript, step, spec)
        else:
            previous = model_requests.last_count(state, spec, transcript)
            request = Request(spec, transcript.context(state.context), previous=previous)
            decision = step.decided("before_model")
            if decision and decision.about == hooks.request_mark(state, len(transcript.messages)):
                request = model_requests.as_decided(request, decision)
        intent = e.StepStarted(
            step=step.number,
            attempt=len(step.attempts) + 1,
            name=spec.model.name,
            fallback=index,
            replay="safe",
            digest=digest([request.agent.fingerprint, transcript.digest]),
            messages=len(transcript.messages),
            context=state.context_number,
            size=request.agent.size + request.messages.size,
        )
        if isinstance(model, HarnessModel) and step.kind == "model":
            model = self._engine.scheduler.harnesses.turn(state, run, step, model, request)
        attempt = self._begin(state, run, step, intent)
        attempt.address = spec.model.address
        self._ledger.after_commit(lambda: attempt.call_model(model, request, agent.read_specs))

    def start_tool(
        self,
        state: SessionState,
        run: Run,
        step: Step,
        agent: Definition,
        tool: Tool,
        call_check: CallCheck,
    ) -> bool:
        """Start a tool call.

        Returns False, and writes no intent, if it must wait for a document.
        """
        keys = {documents.key_of(kind, state.id) for kind in tool.documents}
        if not self.locks.are_free(keys):
            self.blocked.setdefault(state.id, set()).update(keys)
            return False
        if keys and not self._engine.coordinator.may_change(state.id, keys):
            return False
        if (copies := self._copies(state, run, step, tool)) is None:
            return False
        self.configure(state, run, agent)
        intent = intent_of(step, tool.spec.replay, call_check.digest, undo=tool.undo is not None)
        attempt = self._begin(state, run, step, intent)
        attempt.is_task = step.kind == "task"
        attempt.retries, attempt.key = tool.spec.retries, idempotency_key(state, step)
        self.locks.join(attempt, keys)
        if tool.spec.replay != "safe":
            ownership.note_effect(self._ledger, state, run, step)
        reader = functools.partial(self._read_document, state.id)
        context = ObservedContext(attempt.key, attempt.attempt, attempt.given_up, reader)
        attempt.record = CallRecord(self._engine, state.id, run.id, step.number)
        attempt.has_effect = bool(tool.needs_approval or tool.undo)
        arguments = step.input

        def launch() -> None:
            attempt.call_tool(tool, arguments, context, copies)
            if limit := tool.spec.timeout:
                failure = Failure(f"The call timed out after {limit:g} s.", timed_out=True)
                self._loop.later(limit, lambda: self._time_out(attempt, failure))

        self._ledger.after_commit(launch)
        return True

    def _copies(
        self, state: SessionState, run: Run, step: Step, tool: Tool
    ) -> dict[str, Document] | None:
        """The call's own copies of its documents, or None while the user's code is loading them."""
        stored = [
            (k, snapshot(documents.log_of(self._ledger, k, state.id))) for k in tool.documents
        ]

        def load_all() -> dict[str, Document]:
            return {kind.__document_name__: load(kind, data) for kind, data in stored}

        if not any(load_runs_code(*each) for each in stored):
            return load_all()
        basis = (stored, len(step.attempts), run.failed_seq)
        loaded = self._engine.scheduler.jobs.outcome(
            state, run, f"documents/{step.id}", basis, load_all
        )
        return loaded.result() if loaded else None

    def _begin(
        self, state: SessionState, run: Run, step: Step, intent: e.StepStarted
    ) -> RunningAttempt:
        self._ledger.write(state.id, intent)
        attempt = RunningAttempt(
            state.id, step.id, step.number, intent.attempt, self._ended, self._active
        )
        attempt.engine, attempt.echo = self._engine, self.echo
        attempt.context = self._engine.scheduler.bindings.context_of(state, run)
        self.running[step.id] = attempt
        self._ledger.on_rollback(lambda: self._drop(attempt))
        return attempt

    def configure(self, state: SessionState, run: Run, agent: Definition) -> None:
        """Record the agent settings that the run uses, if they have changed."""
        known = run.configured
        if not (known and (known.agent is agent.spec or known.agent == agent.spec)):
            self._ledger.write(state.id, e.RunConfigured(run=run.id, agent=agent.spec))

    # The call. These methods run on the threads that make the calls.

    def _read_document(self, session: str, kind: type[Document]) -> Any:
        stored = self._loop.read(lambda: snapshot(documents.log_of(self._ledger, kind, session)))
        return load(kind, stored)

    def _active(self, attempt: RunningAttempt, to_store: bool) -> None:
        def store() -> None:
            if self.running.get(attempt.step_id) is attempt:  # most attempts have ended by now
                self._loop.post(lambda: self._store_text(attempt))

        if to_store:
            self._loop.later(BATCH, store)
        self._on_activity(attempt.session)

    def _ended(self, attempt: RunningAttempt, result: Success | Failure) -> None:
        self._loop.post(lambda: self._settle(attempt, result))

    def _time_out(self, attempt: RunningAttempt, failure: Failure) -> None:
        if self.running.get(attempt.step_id) is attempt:
            self._ended(attempt, failure)
            attempt.abandon()

    # Outcome.

    def _store_text(
        self, attempt: RunningAttempt, *, last: bool = False, reply: bool = True
    ) -> None:
        if self.running.get(attempt.step_id) is not attempt:
            return
        if printed := attempt.take_printed(last=last):
            self._ledger.on_rollback(lambda: attempt.put_back(printed))
            self._ledger.state_of(attempt.session)
            self._ledger.write(attempt.session, e.StepPrinted(step=attempt.step, text=printed))
        if reply and (streamed := attempt.take_streamed()):
            self._ledger.on_rollback(lambda: attempt.put_back_streamed(streamed))
            self._ledger.state_of(attempt.session)
            self._ledger.write(attempt.session, e.ReplyStreamed(step=attempt.step, text=streamed))

    def _settle(self, attempt: RunningAttempt, result: Success | Failure) -> None:
        """Write the outcome of an attempt that has ended, if its step still waits for it."""
        awaited = self.running.get(attempt.step_id) is attempt
        try:
            state = self._ledger.state_of(attempt.session)
        except NotFound:
            self._drop(attempt)
            raise
        self.complete(attempt, whole=isinstance(result, Success))
        self._wake(state.id)
        step = state.step(attempt.step)
        run = state.run_of(step)
        if not awaited and step.status == "interrupted":
            text = as_text(readable(result.output)) if isinstance(result, Success) else result.error
            self._ledger.write(state.id, e.StepOutlived(step=step.number, result=text))
        # After a commit that raised, the outcome may already be stored.
        if not (awaited and step.status == "running" and len(step.attempts) == attempt.attempt):
            if attempt.record and not awaited:
                attempt.record.write_changes()
            return
        # An unsafe call was already recorded as an effect, together with its intent.
        is_safe = step.kind in ("tool", "task") and step.attempts[-1].intent.replay == "safe"
        if attempt.record and run:
            attempt.record.write_inputs(state, run, step, effect=is_safe and attempt.has_effect)
            attempt.record.write_changes()
        events = self._outcome(attempt, state, run, step, result)
        is_shared = any(isinstance(each, e.StepEnded) and each.shared for each in events)
        if run and is_safe and (attempt.has_effect or is_shared):
            ownership.note_effect(self._ledger, state, run, step)
        for event in events:
            endings.write(self._engine, state, event)

    def _outcome(
        self,
        attempt: RunningAttempt,
        state: SessionState,
        run: Run | None,
        step: Step,
        result: Success | Failure,
    ) -> list[e.Event]:
        answered = attempt.address in self._ledger.catalog.answered
        if step.kind == "summary" and isinstance(result, Success):
            if compaction.is_stale(state, step):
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
            if self._ledger.log.is_scratch:
                now -= LONGEST_DELAY  # a throwaway journal skips the back-off
            return after_tool_failure(step, result, retries=attempt.retries, now=now, jitter=jitter)
        if attempt.address and not answered:
            self._ledger.write(e.JOURNAL_STREAM, e.AddressAnswered(address=attempt.address))
        if shown := result.shown:
            self._ledger.write(
                state.id, e.StepShown(step=step.number, items=shown.items, text=shown.text)
            )
        shared = {
            kind.__document_name__: seq
            for kind, value in result.documents.items()
            if (seq := documents.store(self._ledger, kind, value, state.id, step.number))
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

    def complete(self, attempt: RunningAttempt, *, whole: bool = False) -> None:
        """Remove an attempt from the running ones, because this commit records how it ended.

        `whole` means that the outcome contains the whole reply, so the streamed text is not stored.
        """
        if self.running.get(attempt.step_id) is not attempt:
            return
        self._store_text(attempt, last=True, reply=not whole)
        keys = self._drop(attempt)

        def restore() -> None:
            self.running[attempt.step_id] = attempt
            self.locks.join(attempt, keys)

        self._ledger.on_rollback(restore)

    def abandon(self, step: Step) -> None:
        if attempt := self.running.get(step.id):
            self.complete(attempt)
            self._ledger.after_commit(attempt.abandon)

    def abandon_all(self) -> None:
        """Drop all attempts. Their intents stay open for the next process that resumes the runs."""
        for attempt in list(self.running.values()):
            self.drop(attempt)

    def drop(self, attempt: RunningAttempt) -> None:
        """Abandon the attempt without writing any event."""
        self._drop(attempt)
        attempt.abandon()

    def _drop(self, attempt: RunningAttempt) -> list[documents.Key]:
        self.running.pop(attempt.step_id, None)
        return self.unlock(attempt)

    def unlock(self, holder: object) -> list[documents.Key]:
        keys = self.locks.leave(holder)
        if keys:
            blocked, self.blocked = self.blocked, {}
            for session in blocked:
                self._wake(session)
        return keys
