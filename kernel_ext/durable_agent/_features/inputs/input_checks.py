"""Answers `plan`'s questions about inputs, with jobs that run outside the commit loop."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ..._core.actions import Comparison, InputChecks, Verification
from ..._core.errors import DurableAgentError
from ..._core.harness_steps import PROVIDER as HARNESS
from ..._core.inputs import STATE, Kind, kind_of, labels_of
from ..._core.precedents import Precedent, Precedents, changed_documents
from ..._core.state import Run, SessionState, Step
from ..._inputs.large import large_values
from ..._inputs.reading import Reading
from ..._inputs.values import are_identical
from ..._runtime.agents import AgentSource, Definition, registry
from ..._runtime.jobs import Jobs
from ..._tools.interface import Tool
from ..children import ownership
from .comparing import Comparer, restorable_of
from .input_records import as_record, keyed_hashes, read_values
from .traces import CallTrace, Trace, call_trace, trace_of

if TYPE_CHECKING:
    from ..._runtime.engine import Engine


class InputJobs:
    def __init__(self, engine: "Engine", jobs: Jobs) -> None:
        self._engine, self._ledger = engine, engine.ledger
        self._jobs = jobs
        self._histories: dict[str, Precedents] = {}
        self._at_gates: dict[str, dict[str, Reading]] = {}
        """By session and step, the live objects and credentials that a call had at its gate.

        They are kept here because no hash covers them.
        """
        self._accepted: set[tuple[str, str]] = set()

    def forget(self, session: str) -> None:
        self._histories.pop(session, None)
        self._at_gates.pop(session, None)

    def forget_steps(self, session: str, run: Run) -> None:
        self._jobs.forget(session, but=run.id)
        if not run.open:
            self._at_gates.pop(session, None)

    def _start(
        self,
        state: SessionState,
        run: Run,
        key: str,
        basis: object,
        work: Callable[[], Callable[[], object]],
        fallback: object,
    ) -> None:
        def guarded() -> Callable[[], object]:
            try:
                return work()
            except BaseException:
                logging.getLogger("durable_agent").exception("Inputs could not be compared")
                return lambda: fallback

        self._jobs.start(state, run, key, basis, guarded)

    # Redone runs.

    def history(self, state: SessionState, run: Run) -> Precedents | None:
        """Return the earlier steps that a redone run may reuse, or None if it cannot reuse any."""
        if run.redone is None or (
            run.configured and run.configured.agent.model.provider == HARNESS
        ):
            return None
        known = self._histories.get(state.id)
        if known is None or known.run is not run:
            known = self._histories[state.id] = Precedents(run)
            sources = (ownership.find(self._ledger, *place) for place in run.redone.sources)
            for source in filter(None, sources):
                source_config = source[1].configured
                # A harness keeps its own history, so its steps cannot be reused.
                if not (source_config and source_config.agent.model.provider == HARNESS):
                    known.add(*source)
        return known

    # Calls.

    @staticmethod
    def _state_of(step: Step) -> tuple[object, ...]:
        return step.gate, step.approved_at, step.input

    def comparison(self, state: SessionState, step: Step) -> Comparison | None:
        found: Comparison | None = self._jobs.answer(state.id, step.id, self._state_of(step))
        return found

    def compare(
        self, state: SessionState, run: Run, step: Step, tool: Tool | None, agent: Definition
    ) -> None:
        """Start a job that compares a call's inputs with those at its gate or of earlier calls."""
        history = None if step.gate else self.history(state, run)
        earlier = [
            (each, call_trace(self._ledger, each.step), self._documents(state, each, tool))
            for each in (history.of(step) if history else ())
        ]
        gate, arguments, is_approved = step.gate, step.input, step.approved
        before = self._at_gates.get(state.id, {}).get(step.id)
        if is_approved and not step.allowed:
            large_values.forget()

        def work() -> Callable[[], Comparison]:
            comparer = Comparer(self._engine)
            reading = comparer.reading(tool, arguments) if tool else Reading()
            found = Comparison(keyed_hashes(self._ledger, reading.hashes))
            if gate and is_approved:
                found = self._since_gate(comparer, gate.inputs, before, reading, found)
            elif earlier:
                found = _compare_with_precedents(
                    comparer, earlier, tool, agent, found, (state.id, run.id)
                )

            def take() -> Comparison:
                self._at_gates.setdefault(state.id, {})[step.id] = reading
                return found

            return take

        self._start(state, run, step.id, self._state_of(step), work, Comparison())

    def _since_gate(
        self,
        comparer: Comparer,
        recorded: dict[str, str],
        before: Reading | None,
        reading: Reading,
        found: Comparison,
    ) -> Comparison:
        """Find the inputs that have changed since the call's gate opened."""
        kinds = (Kind.DECLARED,) if self._ledger.is_worker else STATE
        bound = {name: each for name, each in recorded.items() if kind_of(name) in kinds}
        names = [
            name
            for name in comparer.differing(bound, reading)
            if not (name in bound and comparer.is_changed_by_calls(name, bound[name], reading))
        ]
        values_at_gate = before.values if before else {}
        for name, was in values_at_gate.items():
            now = reading.values.get(name)
            is_alike = now and now.hashed.digest == was.hashed.digest and name in reading.untracked
            if now and is_alike and not are_identical(was.hashed.opaque, now.hashed.opaque):
                names.append(name)
        # An input that the new code does not read is no longer compared.
        hashes = {name: comparer.present(name, reading) or each for name, each in recorded.items()}
        return Comparison(hashes | found.hashes, labels_of(names))

    @staticmethod
    def _documents(state: SessionState, precedent: Precedent, tool: Tool | None) -> list[str]:
        names = {kind.__document_name__ for kind in tool.documents} if tool else set()
        if getattr(tool, "takes_context", False):  # the tool can read any document
            names = {*state.documents, *precedent.state.documents}
        return [f"the document `{name}`" for name in changed_documents(state, precedent, names)]

    # Runs after a restart.

    def is_unverified(self, run: Run) -> bool:
        """Whether the run's values were recorded by another process, and so must be checked."""
        if not run.values or run.owner or run.rollback or self._ledger.is_worker:
            return False
        return not self._ledger.is_here(run.values_epoch)

    def _moment(self, state: SessionState, run: Run) -> tuple[object, ...]:
        return large_values.generation, registry.clock, (state.id, run.id) in self._accepted

    def verification(self, state: SessionState, run: Run) -> Verification | None:
        found: Verification | None = self._jobs.answer(state.id, run.id, self._moment(state, run))
        return found

    def accept(self, state: SessionState, run: Run) -> None:
        """Note that a person resumes the run, and so accepts any changed values they were shown."""
        found = self._jobs.latest(state.id, run.id)
        if (run.paused and run.paused.changed) or (
            isinstance(found, Verification) and found.missing
        ):
            self._accepted.add((state.id, run.id))

    def verify(self, state: SessionState, run: Run) -> None:
        """Start a job that restores the run's values where possible, and reports differences."""
        bindings, basis = self._engine.scheduler.bindings, self._moment(state, run)
        agents, trace = bindings.candidates(state, run), trace_of(self._ledger, state, run)
        is_accepted = (state.id, run.id) in self._accepted

        def work() -> Callable[[], Verification]:
            agent = self._closest(agents, trace) if len(agents) > 1 else agents[0]
            comparer = Comparer(self._engine)
            definition, values = agent._definition(), trace.values
            comparer.catch_up(values or {}, read_values(definition))
            comparer.restore(comparer.finding(trace, definition).restorable)
            readings = read_values(definition)
            differences = Comparer(self._engine).state_differences(values or {}, readings)

            def take() -> Verification:
                if agent is not agents[0]:
                    bindings.bind(state.id, run.id, agent, 0, pinned=True)
                record = as_record(self._ledger, readings, run)
                return Verification(record) if is_accepted else Verification(record, *differences)

            return take

        unknown = Verification({}, [] if is_accepted else ["values that could not be compared"])
        self._start(state, run, run.id, basis, work, unknown)

    def _closest(self, agents: Sequence[AgentSource], trace: Trace) -> AgentSource:
        """Choose among agents with the run's name: the first whose values match the run's."""
        for agent in agents:
            with contextlib.suppress(DurableAgentError):
                readings = read_values(agent._definition())
                comparer = Comparer(self._engine, is_batch=True)
                if not any(comparer.state_differences(trace.values or {}, readings)):
                    return agent
        return agents[0]


def _compare_with_precedents(
    comparer: Comparer,
    earlier: Sequence[tuple[Precedent, CallTrace, list[str]]],
    tool: Tool | None,
    agent: Definition,
    now: Comparison,
    place: tuple[str, str],
) -> Comparison:
    """Compare a call with its earlier versions, and choose one of them.

    The first one that is up to date is chosen, and its changes are restored. If all are out of
    date, the first one that was attempted is preferred.
    """
    outdated = []
    for precedent, call, documents in earlier:
        changed, readings = comparer.compare_call(call, tool, agent)
        if not (changed or documents):
            comparer.restore(restorable_of(call.changes, readings, call.ended_seq, place))
            return Comparison(now.hashes, [], precedent)
        found = {name: comparer.present(name, readings[0]) for name in call.hashes}
        hashes = {name: digest for name, digest in found.items() if digest} | now.hashes
        outdated.append(Comparison(hashes, changed + documents, precedent))
    return next(
        (each for each in outdated if each.precedent and each.precedent.step.attempts), outdated[0]
    )


class RunChecks(InputChecks):
    """The view of `InputJobs` for one run, which `plan` uses."""

    __slots__ = ("_jobs", "_run", "_state", "history")

    def __init__(self, jobs: InputJobs, state: SessionState, run: Run) -> None:
        self._jobs, self._state, self._run = jobs, state, run
        self.history = jobs.history(state, run)

    def comparison(self, step: Step) -> Comparison | None:
        return self._jobs.comparison(self._state, step)

    def is_unverified(self) -> bool:
        return self._jobs.is_unverified(self._run)

    def verification(self) -> Verification | None:
        return self._jobs.verification(self._state, self._run)

    def is_redone(self) -> bool:
        above = (
            ownership.owners(self._jobs._ledger, self._state, self._run) if self._run.owner else ()
        )
        return bool(self._run.redone) or any(owner.run.redone for owner in above)
