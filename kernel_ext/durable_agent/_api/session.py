"""`Session`: one named history of runs and steps, such as a conversation."""

import enum
import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from .._core import state as core
from .._core.data import as_text, encode
from .._core.errors import InvalidInput, NotFound, RunFailed
from .._core.events import Usage
from .._features.children import ownership
from .._features.sessions import bulk_approvals, forks, session_commands
from .._features.sessions.branches import checked_name, checked_prompt
from .._features.workflows import workflow_commands
from .._runtime import commands
from .._runtime.engine import Engine
from .._runtime.run_status import standing
from .._threads import callers_context
from .._tools.document import Document, require_document
from .._tools.function import FunctionTool
from .._tools.values import to_data
from . import documents, finding, host, search, streams
from .queued import Queued
from .replacements import as_data, as_result, kind_of_result
from .run import Run
from .step import Step

if TYPE_CHECKING:
    from .launcher import Launcher

T = TypeVar("T")
D = TypeVar("D", bound=Document)


class _Unchanged(enum.Enum):
    """The default of `output=`. None cannot be the default, because it is a valid result."""

    UNCHANGED = enum.auto()

    def __repr__(self) -> str:
        return "UNCHANGED"


UNCHANGED = _Unchanged.UNCHANGED


class Session:
    """One named history of runs and steps, such as a conversation.

    This object keeps referring to the same session, even if an edit renames the session and gives
    its name to a new branch.
    """

    def __init__(self, engine: Engine, session: str) -> None:
        self._engine, self._id = engine, session

    def _read(self, question: Callable[[core.SessionState], T]) -> T:
        return self._engine.loop.read(lambda: question(self._engine.ledger.state_of(self._id)))

    def _call(self, action: Callable[[core.SessionState], T]) -> T:
        return self._engine.loop.call(lambda: action(self._engine.ledger.state_of(self._id)))

    @property
    def name(self) -> str:
        return self._engine.loop.read(lambda: self._engine.ledger.entry(self._id).name)

    @property
    def parent(self) -> "Session | None":
        """The session that this one branched from, by a fork or an edit. Otherwise None."""
        parent = self._engine.loop.read(lambda: self._engine.ledger.entry(self._id).created.parent)
        return Session(self._engine, parent) if parent else None

    @property
    def steps(self) -> list[Step]:
        return self._read(lambda state: [Step(self._engine, state.id, s) for s in state.steps])

    @property
    def runs(self) -> list[Run]:
        return self._read(lambda state: [Run(self._engine, state.id, run) for run in state.runs])

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The conversation as the model sees it, as Chat Completions messages."""
        ledger = self._engine.ledger
        context = self._read(lambda state: ledger.transcript(state).context(state.context))
        return [message.as_chat() for message in context]

    @property
    def usage(self) -> Usage:
        """The tokens and cost of this session and its subagents. A fork starts from zero."""
        ledger = self._engine.ledger
        return self._read(
            lambda state: state.usage + ownership.in_progress(ledger, state, state.head)
        )

    def approve(self, step: Step | str, arguments: Mapping[str, Any] | None = None) -> None:
        """Approve a call that waits at its gate. Returns immediately.

        Approving a call twice has the same effect as approving it once.

        Args:
            step: A `Step`, or the code that its gate shows.
            arguments: If given, the call is made with these arguments instead.
        """
        if arguments is not None and not isinstance(arguments, Mapping):
            raise InvalidInput(f"arguments is a dict of the tool's arguments, not {arguments!r}.")
        edited = as_data(arguments, "Those arguments cannot be approved")
        self._call(lambda state: commands.approve(self._engine, *self._gated(state, step), edited))

    def deny(self, step: Step | str, reason: str = "") -> None:
        """Refuse a call that waits at its gate. The model gets the reason. Returns immediately."""
        text = as_text(to_data(reason or ""))
        self._call(lambda state: commands.deny(self._engine, *self._gated(state, step), text))

    def keep(self, step: Step | str) -> None:
        """At a gate that warns of changed inputs, keep the call's earlier result.

        The call is not made, and the same inputs will not ask for approval again. Returns
        immediately.
        """
        self._call(lambda state: commands.keep(self._engine, *self._gated(state, step)))

    def resolve(self, step: Step | str, *, output: Any = UNCHANGED, rerun: bool = False) -> None:
        """Decide the outcome of an interrupted task. Returns immediately.

        Args:
            step: A `Step`, or the code in the run's `reason`.
            output: The task's result, if the task did run.
            rerun: Pass True instead of `output` to run the task again.
        """
        if type(rerun) is not bool or rerun == (output is not UNCHANGED):
            raise InvalidInput("Pass either output=, if the task ran, or rerun=True.")
        engine = self._engine
        given = [] if rerun else [output]
        self._call(
            lambda state: workflow_commands.resolve(engine, *self._gated(state, step), given)
        )

    def signal(self, name: str, value: Any = None, *, request_id: str | None = None) -> None:
        """Send a value to a workflow that waits, or will wait, in `wait_for(name)`.

        A value that does not match the expected type is refused.
        """
        data = as_data(value, "That signal cannot be sent")
        command = _session_command(
            "signal", encode([checked_name(name, "A signal's name"), data]), request_id
        )
        self._call(lambda state: workflow_commands.signal(self._engine, state, command))

    def _gated(self, state: core.SessionState, step: object) -> tuple[core.SessionState, core.Step]:
        return finding.gated(self._engine.ledger, state, step)

    def _find(self, state: core.SessionState, at: object) -> core.Step:
        return finding.find(self._engine.ledger, state, at)

    def approve_all(self) -> list[Step]:
        """Approve all waiting calls, except those whose gate warns. Returns the approved steps."""

        def approve(state: core.SessionState) -> list[Step]:
            approved = bulk_approvals.approve_all(self._engine, state)
            return [Step(self._engine, home.id, step) for home, step in approved]

        return self._call(approve)

    def allow(self, tool: str | Callable[..., Any]) -> None:
        """Approve this tool's calls automatically, in this session and in its subagents.

        A call that may repeat an effect still waits for approval. Forks, and new branches made by
        edits, do not inherit the permission.
        """
        name = _name_of(tool)
        self._call(lambda state: bulk_approvals.allow(self._engine, state, name))

    def revoke(self, tool: str | Callable[..., Any]) -> None:
        """Withdraw the permission that `allow` gave, for every call that has not started."""
        name = _name_of(tool)
        self._call(lambda state: bulk_approvals.revoke(self._engine, state, name))

    @property
    def allowed(self) -> list[str]:
        """The names of the tools that `allow` approves automatically."""
        return self._read(self._engine.ledger.allowed)

    def steer(self, text: str, *, request_id: str | None = None) -> Run:
        """Send a message that the unfinished run reads at its next turn. Returns that run.

        This does not block. If no run is unfinished, the text is sent as a new prompt to the
        session's last agent.
        """
        command = _session_command("steer", checked_prompt(text), request_id)
        run = self._call(lambda state: session_commands.steer(self._engine, state, command).id)
        return Run(self._engine, self._id, run)

    def reset(self, note: str, *, request_id: str | None = None) -> None:
        """Replace the model's context with a note: now, or at an unfinished run's next turn.

        The session keeps its steps, documents and usage.
        """
        command = _session_command("reset", checked_prompt(note), request_id)
        self._call(lambda state: session_commands.reset(self._engine, state, command))

    def compact(self, *, request_id: str | None = None) -> Step | None:
        """Summarise the model's context now, and block until the summary is ready.

        Returns the summary's step, or None if there is nothing to summarise. Raises `RunFailed` if
        the model gives no summary, and the context is then unchanged.
        """
        engine = self._engine
        command = _session_command("compact", "", request_id)
        number = self._call(lambda state: session_commands.compact(engine, state, command))
        if number is None:
            return None
        step = self._read(lambda state: Step(engine, state.id, state.step(number)))
        engine.wait_for(
            self._id, lambda: bool(engine.ledger.state_of(self._id).step(number).outcome)
        )
        if step.status == "failed":
            raise RunFailed(f"The summary failed, so the context is as it was. {step.error}")
        return step

    @property
    def queued(self) -> list[Queued]:
        """The prompts, steering messages and resets that are waiting in the session's queue."""
        waiting = self._read(session_commands.queued)
        return [Queued(kind, text, key, self._engine, self._id) for key, kind, text in waiting]

    def search(self, text: str) -> list[Step]:
        """Return the steps that contain the text, ignoring case.

        Steps from before a summary or a reset are searched too.
        """
        found = search.matching(search.steps_of(self._engine, self._id), search.checked_text(text))
        return [Step(self._engine, self._id, step) for step in found]

    def events(self, after: int = 0, follow: bool = False) -> streams.Events:
        """Iterate over the session's committed events in order, with `for` or `async for`.

        A fork's events include those that it inherits from its parent.

        Args:
            after: Start after the event with this `seq`.
            follow: After the last event, wait for new events instead of stopping.
        """
        return streams.Events(self._engine, self._id, after, follow)

    def resume(self) -> Run:
        """Continue the session's unfinished runs. Blocks and returns like `Agent.run()`."""
        run = self._resume_unfinished()
        host.current().show(run, None)
        return self._in_the_way(run._settle())._settle()

    def _in_the_way(self, run: Run) -> Run:
        """Return `run`, or if it is still queued, the earlier run that blocks it."""
        head = self._read(lambda state: state.head.id if state.head else run._id)
        return Run(self._engine, self._id, head) if run.status == "queued" else run

    def _resume_unfinished(self) -> Run:
        """Resume the unfinished runs, or else the last run, without blocking. Return the last."""
        context = callers_context()

        def resume_runs(state: core.SessionState) -> Run:
            runs = list(state.unfinished.values()) or list(state.runs.values())[-1:]
            if not runs:
                raise NotFound("The session has no run to resume. Send it a prompt.")
            for run in runs:
                commands.resume(self._engine, state, run, context)
            return Run(self._engine, state.id, runs[-1].id)

        return self._call(resume_runs)

    def fork(
        self,
        at: Step | int,
        *,
        name: str | None = None,
        output: Any = UNCHANGED,
        agent: "Launcher | None" = None,
        request_id: str | None = None,
    ) -> "Session":
        """Create a session that shares this session's history up to the end of step `at`.

        The fork's unfinished run starts paused. Call `resume()` on the fork to continue it.

        Args:
            at: A step, or its number.
            name: The fork's name. By default, a name is generated.
            output: Replaces that step's result: a prompt's text, a tool's return value, or a
                model's reply (a string, a `ToolCall`, a list of those, or an edited `output`).
            agent: The agent or workflow that continues the run, instead of the original one.
            request_id: Identifies the fork. The same id always returns the same fork.
        """
        if agent is not None and not hasattr(agent, "_definition"):
            raise InvalidInput(f"agent= takes an Agent, not {agent!r}.")
        kind = self._read(lambda state: kind_of_result(state, self._find(state, at)))
        here = host.current()
        wanted = forks.Fork(
            here.requester(),
            here.execution,
            name=None if name is None else checked_name(name, "A fork's name"),
            replace=output is not UNCHANGED,
            output=None if output is UNCHANGED else as_result(kind, output),
            agent=agent,
            request_id=None if request_id is None else checked_name(request_id, "request_id"),
        )
        made = self._call(
            lambda state: forks.fork(self._engine, state, self._find(state, at), wanted)
        )
        return Session(self._engine, made)

    def document(self, document: type[D], at: Step | int | None = None) -> D:
        """Return a copy of a document as it is now, or as it was when step `at` ended."""
        require_document(document)
        if at is not None and document.__document_scope__ == "journal":
            raise InvalidInput(
                f"{document.__document_name__} belongs to the whole journal, and nothing rewinds "
                "it. Leave out at=."
            )
        upto = None if at is None else self._read(lambda state: self._find(state, at).ended_seq)
        return documents.read(self._engine, document, self._id, upto)

    def edit(self, document: type[D]) -> AbstractContextManager[D]:
        """Change a document in a `with` block. If the block raises, nothing is stored."""
        return documents.edit(self._engine, document, self._id)

    def export(self, path: str | os.PathLike[str]) -> Path:
        """Write the session and its child sessions to a file, and return the file's path.

        If the name ends in .html, the file is a web page that shows the timeline. Otherwise it is
        JSON Lines, which `Journal.load` can import.
        """
        from .._transfer import files

        return files.export(self._engine, self._id, path)

    def archive(self) -> None:
        """Hide the session and free its name, so that a new session can start under that name."""
        self._call(lambda state: commands.archive(self._engine, state))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Session) and other._id == self._id

    def __hash__(self) -> int:
        return hash(self._id)

    def _status(self) -> str:
        def status(state: core.SessionState) -> str:
            run = state.latest
            return standing(self._engine, state, run).status if run else "empty"

        return self._read(status)

    def __repr__(self) -> str:
        try:
            steps, runs = self._read(lambda state: (len(state.steps), len(state.runs)))
        except NotFound:
            return "<Session that is no longer in the journal>"
        run_noun = "run" if runs == 1 else "runs"
        step_noun = "step" if steps == 1 else "steps"
        counted = f"{runs} {run_noun}, {steps} {step_noun}"
        return f"<Session {self.name!r}: {self._status()}, {counted}>"

    def _ipython_display_(self) -> None:
        host.current().display(self)


def _name_of(tool: object) -> str:
    name = tool.spec.name if isinstance(tool, FunctionTool) else getattr(tool, "__name__", tool)
    return checked_name(name, "A tool's name")


def _session_command(
    kind: Literal["steer", "reset", "compact", "signal"], text: str, request_id: str | None
) -> session_commands.SessionCommand:
    named = None if request_id is None else checked_name(request_id, "request_id")
    return session_commands.SessionCommand(kind, text, host.current().requester(), named)
