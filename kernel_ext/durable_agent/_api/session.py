"""`Session`: one named line of history."""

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
    """The default of `fork(output=...)`, since None is a result like any other."""

    UNCHANGED = enum.auto()

    def __repr__(self) -> str:
        return "UNCHANGED"


UNCHANGED = _Unchanged.UNCHANGED


class Session:
    """A handle on a session. It follows the session itself, even if its name moves on."""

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
        """The session that this one was forked from, or the old line of an edit."""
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
        """The conversation as the model sees it, in the shape of Chat Completions."""
        ledger = self._engine.ledger
        context = self._read(lambda state: ledger.transcript(state).context(state.context))
        return [message.as_chat() for message in context]

    @property
    def usage(self) -> Usage:
        """What this session has spent, with its subagents. A fork counts from zero."""
        ledger = self._engine.ledger
        return self._read(
            lambda state: state.usage + ownership.in_progress(ledger, state, state.head)
        )

    def approve(self, step: Step | str, arguments: Mapping[str, Any] | None = None) -> None:
        """Let a call through its gate, with other arguments if given. Returns at once.

        `step` is a `Step`, or the code that its gate shows. Approving twice counts once.
        """
        if arguments is not None and not isinstance(arguments, Mapping):
            raise InvalidInput(f"arguments is a dict of the tool's arguments, not {arguments!r}.")
        edited = as_data(arguments, "Those arguments cannot be approved")
        self._call(lambda state: commands.approve(self._engine, *self._gated(state, step), edited))

    def deny(self, step: Step | str, reason: str = "") -> None:
        """Refuse a call. The model is told, with the reason. Returns at once."""
        text = as_text(to_data(reason or ""))
        self._call(lambda state: commands.deny(self._engine, *self._gated(state, step), text))

    def keep(self, step: Step | str) -> None:
        """At a gate that warns of changed inputs, keep the call's earlier result. Returns at once.

        The call is not made, and the same inputs do not ask again.
        """
        self._call(lambda state: commands.keep(self._engine, *self._gated(state, step)))

    def resolve(self, step: Step | str, *, output: Any = UNCHANGED, rerun: bool = False) -> None:
        """Say what became of an interrupted task: it gave this `output`, or is to be run again.

        `step` is a `Step`, or the code in the run's `reason`. Returns at once.
        """
        if type(rerun) is not bool or rerun == (output is not UNCHANGED):
            raise InvalidInput("Pass either output=, if the task ran, or rerun=True.")
        engine, given = self._engine, [] if rerun else [output]
        self._call(
            lambda state: workflow_commands.resolve(engine, *self._gated(state, step), given)
        )

    def signal(self, name: str, value: Any = None, *, request_id: str | None = None) -> None:
        """Send a workflow what it waits for, or will. A value that does not fit is refused."""
        data = as_data(value, "That signal cannot be sent")
        wish = _wish("signal", encode([checked_name(name, "A signal's name"), data]), request_id)
        self._call(lambda state: workflow_commands.signal(self._engine, state, wish))

    def _gated(self, state: core.SessionState, step: object) -> tuple[core.SessionState, core.Step]:
        return finding.gated(self._engine.ledger, state, step)

    def _find(self, state: core.SessionState, at: object) -> core.Step:
        return finding.find(self._engine.ledger, state, at)

    def approve_all(self) -> list[Step]:
        """Approve every call that waits now, but for those whose gate warns. Returns them."""

        def approve(state: core.SessionState) -> list[Step]:
            approved = bulk_approvals.approve_all(self._engine, state)
            return [Step(self._engine, home.id, step) for home, step in approved]

        return self._call(approve)

    def allow(self, tool: str | Callable[..., Any]) -> None:
        """Always approve this tool here and in subagents, unless a call may repeat an effect.

        No fork inherits this, nor does the new line of an edit.
        """
        name = _name_of(tool)
        self._call(lambda state: bulk_approvals.allow(self._engine, state, name))

    def revoke(self, tool: str | Callable[..., Any]) -> None:
        """Undo `allow`, for every call that has not started."""
        name = _name_of(tool)
        self._call(lambda state: bulk_approvals.revoke(self._engine, state, name))

    @property
    def allowed(self) -> list[str]:
        """The names of the tools that are always allowed."""
        return self._read(self._engine.ledger.allowed)

    def steer(self, text: str, *, request_id: str | None = None) -> Run:
        """Tell the unfinished run something, at its next turn. Returns that run at once.

        If there is none, the text is sent as a prompt to the session's last agent.
        """
        wish = _wish("steer", checked_prompt(text), request_id)
        run = self._call(lambda state: session_commands.steer(self._engine, state, wish).id)
        return Run(self._engine, self._id, run)

    def reset(self, note: str, *, request_id: str | None = None) -> None:
        """Start a fresh context from a note: now, or at the next turn of an unfinished run.

        The steps, the documents and the usage all stay.
        """
        wish = _wish("reset", checked_prompt(note), request_id)
        self._call(lambda state: session_commands.reset(self._engine, state, wish))

    def compact(self, *, request_id: str | None = None) -> Step | None:
        """Summarise the context now, and wait for that. None if there is nothing to summarise.

        Raises `RunFailed` if the model gives no summary. The context is then as it was.
        """
        engine, wish = self._engine, _wish("compact", "", request_id)
        number = self._call(lambda state: session_commands.compact(engine, state, wish))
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
        """The prompts, steering messages and resets that wait their turn."""
        waiting = self._read(session_commands.queued)
        return [Queued(kind, text, key, self._engine, self._id) for key, kind, text in waiting]

    def search(self, text: str) -> list[Step]:
        """The steps that hold the text, in any case, even before a summary or a reset."""
        found = search.matching(search.steps_of(self._engine, self._id), search.checked_text(text))
        return [Step(self._engine, self._id, step) for step in found]

    def events(self, after: int = 0, follow: bool = False) -> streams.Events:
        """Committed events in order, with those it inherits: `for` or `async for`.

        Args:
            after: The `seq` of the last event that has been seen.
            follow: Do not end with the last one, but wait for more.
        """
        return streams.Events(self._engine, self._id, after, follow)

    def resume(self) -> Run:
        """Go on with the session's unfinished runs. Blocks and returns as `run()` does."""
        run = self._go_on()
        host.current().show(run, None)
        return self._in_the_way(run._settle())._settle()

    def _in_the_way(self, run: Run) -> Run:
        """The run itself, or if it is still queued, the one before it that needs a person."""
        head = self._read(lambda state: state.head.id if state.head else run._id)
        return Run(self._engine, self._id, head) if run.status == "queued" else run

    def _go_on(self) -> Run:
        context = callers_context()

        def go_on(state: core.SessionState) -> Run:
            runs = list(state.unfinished.values()) or list(state.runs.values())[-1:]
            if not runs:
                raise NotFound("The session has no run to resume. Send it a prompt.")
            for run in runs:
                commands.resume(self._engine, state, run, context)
            return Run(self._engine, state.id, runs[-1].id)

        return self._call(go_on)

    def fork(
        self,
        at: Step | int,
        *,
        name: str | None = None,
        output: Any = UNCHANGED,
        agent: "Launcher | None" = None,
        request_id: str | None = None,
    ) -> "Session":
        """A new session that sees this one up to the end of step `at`. Its run starts paused.

        Args:
            at: A step, or its number.
            name: The fork's name. One is made up by default.
            output: Replaces that step's result: a prompt's text, a tool's return value, or a
                model's reply (a string, a `ToolCall`, a list of those, or an edited `output`).
            agent: Goes on with the run in place of its own agent, or workflow.
            request_id: Names this fork, so that asking twice gives the same one.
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
        """A copy of a document: as it is now, or as it was when step `at` ended."""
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
        """Write the session and its children to a file, and return its path.

        A name that ends in .html gives a page of the timeline. Any other gives JSON Lines, which
        `journal.load` reads.
        """
        from .._transfer import files

        return files.export(self._engine, self._id, path)

    def archive(self) -> None:
        """Hide the session and free its name, which is the way to start over."""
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
        counted = f"{runs} run{'s' * (runs != 1)}, {steps} step{'s' * (steps != 1)}"
        return f"<Session {self.name!r}: {self._status()}, {counted}>"

    def _ipython_display_(self) -> None:
        host.current().display(self)


def _name_of(tool: object) -> str:
    name = tool.spec.name if isinstance(tool, FunctionTool) else getattr(tool, "__name__", tool)
    return checked_name(name, "A tool's name")


def _wish(
    kind: Literal["steer", "reset", "compact", "signal"], text: str, request_id: str | None
) -> session_commands.SessionCommand:
    named = None if request_id is None else checked_name(request_id, "request_id")
    return session_commands.SessionCommand(kind, text, host.current().requester(), named)
