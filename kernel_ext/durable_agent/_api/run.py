"""`Run`: the work that one prompt starts, up to its answer."""

import contextlib
import copy
import threading
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from .._core import state as core
from .._core.data import Json, as_text, encode, shorten
from .._core.errors import InvalidInput, NotFinished, NotFound, RunFailed, WaitTimeout
from .._core.events import Usage
from .._core.exact_values import has_both_forms
from .._features.children import ownership
from .._features.sessions.submissions import SubmitResult
from .._features.workflows import workflow_commands
from .._inputs.tracking import settle
from .._runtime import commands
from .._runtime.agents import AgentSource
from .._runtime.calls import current_attempt
from .._runtime.engine import Engine
from .._runtime.quarantine import why_in_doubt
from .._runtime.run_status import LiveStatus, has_settled, standing
from .._threads import callers_context
from .._tools.typed import ANYTHING
from . import host, streams
from .documents import held_here
from .rollback_report import RollbackReport
from .step import Step

if TYPE_CHECKING:
    from .session import Session

T = TypeVar("T")

SIBLING_GRACE = 0.5
"""Seconds to wait for a run's other calls to finish once one call needs approval.

Quick calls then end before `run()` returns, so the caller sees a stable state.
"""


def as_answer(data: Json, agent: AgentSource | None) -> Any:
    if has_both_forms(data):
        return ANYTHING.load(data)
    if agent and (output_type := agent._definition().output):
        # If the type has changed and the data no longer fits it, return the data as stored.
        with contextlib.suppress(ValueError):
            return output_type.validate_json(encode(data), by_name=True)
    return data


class Run:
    """The work that one prompt starts, up to its answer.

    Its properties always show the latest committed state, not a snapshot.
    """

    _reused = _stale = False

    def __init__(
        self,
        engine: Engine,
        session: str,
        run: str,
        agent: AgentSource | None = None,
        *,
        reused: bool = False,
        stale: bool = False,
    ) -> None:
        self._engine, self._session, self._id, self._agent = engine, session, run, agent
        self._reused, self._stale = reused, stale

    @classmethod
    def _of_submission(cls, engine: Engine, submitted: SubmitResult) -> "Run":
        flags = {"reused": submitted.from_journal, "stale": submitted.stale}
        return cls(engine, submitted.session, submitted.run, submitted.prompt.agent, **flags)

    def _read(self, question: Callable[[core.SessionState, core.Run], T]) -> T:
        return self._engine.loop.read(lambda: question(*self._locate()))

    def _locate(self) -> tuple[core.SessionState, core.Run]:
        return self._engine.locate(self._session, self._id)

    def _command(self, command: Callable[[Engine, core.SessionState, core.Run], None]) -> None:
        self._engine.loop.call(lambda: command(self._engine, *self._locate()))

    def _standing(self) -> LiveStatus:
        return self._read(lambda state, run: standing(self._engine, state, run))

    @property
    def status(self) -> core.RunStatus:
        """`queued`, `running`, `waiting`, `paused`, `done`, `failed` or `cancelled`."""
        return self._standing().status

    @property
    def reason(self) -> str | None:
        """Why the run is waiting, is paused or has failed, or a note that its answer is cut off."""
        return self._standing().reason

    @property
    def output(self) -> Any:
        """The answer: text, an instance of `output_type`, or a workflow's return value.

        Raises `NotFinished` until the run is done.
        """

        def answer(state: core.SessionState, run: core.Run) -> tuple[Any, bool, AgentSource | None]:
            if run.ended is None or run.ended.status != "done":
                now = standing(self._engine, state, run)
                raise NotFinished(f"The run has no answer: it is {now.status}. {now.reason or ''}")
            known = run.configured and run.configured.agent
            typed = bool(run.flow or (known and known.output_schema is not None))
            agent = self._agent or self._engine.scheduler.agent_of(state, run)
            return (
                copy.deepcopy(run.ended.output),
                typed or not isinstance(run.ended.output, str),
                agent,
            )

        data, typed, agent = self._read(answer)
        return as_answer(data, agent if typed else None)

    @property
    def reused(self) -> bool:
        """Whether every result came from the journal, so that the request made no new call."""
        return self._reused or self._read(lambda _, run: run.is_all_reused)

    @property
    def stale(self) -> bool:
        """Whether the run was out of date when it was requested.

        It is also True if the changes that the run's calls made to variables could not be restored.
        """
        return self._stale

    @property
    def steps(self) -> list[Step]:
        return self._read(lambda state, run: [Step(self._engine, state.id, s) for s in run.steps])

    @property
    def pending(self) -> list[Step]:
        """The steps that wait for approval or for `resolve()`, including those of child runs."""

        def gates(state: core.SessionState, run: core.Run) -> list[Step]:
            found = ownership.asking(self._engine.ledger, state, run)
            return [Step(self._engine, home.id, s) for home, s in found if s.kind != "signal"]

        return self._read(gates)

    @property
    def usage(self) -> Usage:
        """The tokens and cost of the run, including all attempts, summaries and subagents."""
        return self._read(lambda state, run: ownership.usage_of(self._engine.ledger, state, run))

    def stream(self) -> streams.Text:
        """Iterate over the text of the model's replies, with `for` or `async for`.

        The stream gives the text so far, and then new text as it arrives. It ends when `run()`
        would return, and raises `RunFailed` if the run fails.
        """
        host.current().waiting_for(self)
        return streams.Text(self._engine, self._session, self._id)

    @property
    def session(self) -> "Session":
        from .session import Session

        return Session(self._engine, self._session)

    def pause(self) -> None:
        """Start no new calls until `resume()`. Running calls finish and are recorded."""
        self._command(commands.pause)

    def resume(self) -> "Run":
        """Continue a paused, failed or interrupted run. Blocks and returns like `Agent.run()`."""
        context = callers_context()

        def resume(engine: Engine, state: core.SessionState, run: core.Run) -> None:
            commands.resume(engine, state, run, context)

        self._command(resume)
        host.current().show(self, None)
        return self._settle()

    def cancel(self) -> None:
        """End the run now, even if a call hangs. A running unsafe call becomes `interrupted`."""
        self._command(commands.cancel)

    def rollback(self) -> RollbackReport:
        """End the run, and undo its effects in reverse order. Blocks like `Agent.run()`.

        Calling it again retries only the undos that failed.
        """
        self._command(workflow_commands.roll_back)
        host.current().show(self, None)
        with contextlib.suppress(RunFailed):
            self._settle()
        return self._read(lambda state, run: RollbackReport(self._engine, state, run))

    def wait(self, timeout: float | None = None) -> "Run":
        """Block until the run has ended, even while it is paused or waits for approval.

        Returns the run. Raises `RunFailed` if it fails, and `TimeoutError` after `timeout` seconds.

        A notebook cannot handle clicks while a cell blocks. So in a cell, with no `timeout`, this
        raises `NotFinished` if the run needs a person, instead of waiting forever.
        """
        here = host.current()
        here.waiting_for(self)
        if timeout is None and current_attempt.get():
            return self._settle()
        impatient = timeout is None and here.waits_alone
        with self._stoppable():
            if not self._engine.wait_for(self._session, self._until(impatient), timeout):
                now = self._standing()
                raise WaitTimeout(
                    f"The run is still {now.status} after {timeout:g} s. {now.reason or ''}"
                )
        return self._at_end()

    def __await__(self) -> Generator[Any, None, "Run"]:
        return self._wait_async().__await__()

    async def _wait_async(self) -> "Run":
        here = host.current()
        here.waiting_for(self)
        impatient = here.waits_alone and not here.hears_clicks_in_await
        await streams.wait_for(self._engine, self._session, self._until(impatient))
        return self._at_end()

    def _until(self, needs_a_person: bool, *, asleep: bool = False) -> Callable[[], bool]:
        """Return the condition that ends a wait.

        The condition is true once the run has ended or, with `needs_a_person`, needs a person. With
        `asleep` as well, a long sleep also ends the wait.
        """
        held = held_here(self._engine)

        def ready() -> bool:
            state, run = self._locate()
            below = ownership.descendants(self._engine.ledger, run) if held else ()
            blocked = self._engine.scheduler.attempts.blocked
            states = [state, *(child.state for child in below)]
            for _, name in held & {key for each in states for key in blocked.get(each.id, ())}:
                raise InvalidInput(
                    f"The run needs {name}, which the code that waits for it is changing. "
                    "It goes on once that ends. Wait for it outside the tool or the edit() block."
                )
            if self._engine.scheduler.hook_runner.outstanding(state.id) and not run.paused:
                return False
            if needs_a_person:
                return has_settled(self._engine, state, run, asleep=asleep)
            return bool(run.ended or why_in_doubt(state.head or run))

        return ready

    def _at_end(self) -> "Run":
        settle()
        now = self._standing()
        self._raise_if_failed(now)
        self._raise_if_in_doubt()
        if now.status not in ("done", "cancelled"):
            raise NotFinished(
                f"The run is {now.status}, and no click can reach a cell that is waiting. "
                f"{now.reason} Decide first, then wait."
            )
        return self

    def _settle(self) -> "Run":
        """Block until the run has ended or needs a person."""
        if attempt := current_attempt.get():
            return self._outlast(attempt.given_up)
        engine = self._engine
        settled = self._until(needs_a_person=True, asleep=True)

        def at_rest() -> bool:
            running = engine.scheduler.attempts.running
            return not any(step.id in running for step in self._locate()[1].open.values())

        with self._stoppable():
            while True:
                engine.wait_for(self._session, settled)
                engine.wait_for(self._session, at_rest, SIBLING_GRACE)
                if engine.loop.read(settled):
                    break
        settle()
        self._raise_if_failed(self._standing())
        if not host.current().interactive:  # in a notebook, the timeline shows the reason
            self._raise_if_in_doubt()
        return self

    def _outlast(self, given_up: threading.Event) -> "Run":
        """Block inside a tool until the run has ended, or the tool's call is abandoned.

        A tool cannot pass a waiting run on to a person, so it waits through gates and pauses.
        """
        while not self._engine.wait_for(self._session, self._until(needs_a_person=False), 0.25):
            if given_up.is_set():
                raise NotFinished("The call that was waiting for this run has been given up.")
        self._raise_if_failed(self._standing())
        self._raise_if_in_doubt()
        return self

    def _stop(self) -> None:
        self._command(commands.stop)

    def _raise_if_in_doubt(self) -> None:
        if why := self._read(
            lambda state, run: run.ended is None and why_in_doubt(state.head or run)
        ):
            raise NotFinished(why)

    @staticmethod
    def _raise_if_failed(now: LiveStatus) -> None:
        if now.status == "failed":
            raise RunFailed(now.reason)

    @contextlib.contextmanager
    def _stoppable(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self._stop()
            raise

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and (other._session, other._id) == (self._session, self._id)

    def __hash__(self) -> int:
        return hash((self._session, self._id))

    def __repr__(self) -> str:
        def describe(state: core.SessionState, run: core.Run) -> str:
            now = standing(self._engine, state, run)
            name = self._engine.ledger.entry(state.id).name
            answer = as_text(run.output) if now.status == "done" else None
            detail = repr(shorten(answer)) if answer is not None else now.reason
            head = f"Run of {run.agent!r} in {name!r}: {now.status}, {len(run.steps)} steps"
            return f"<{head}. {detail}>" if detail else f"<{head}>"

        try:
            return self._read(describe)
        except NotFound:
            return "<Run that is no longer in the journal>"

    def _ipython_display_(self) -> None:
        host.current().display(self)
