"""`Session`: one named line of history."""

import enum
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeVar

from .._core import limits, state
from .._core.data import Json, as_text, decode, encode
from .._core.errors import InvalidInput, NotFound
from .._core.events import Usage
from .._core.messages import Reply
from .._models.scripted import ToolCall, to_reply
from .._runtime import commands, forks
from .._runtime.engine import Engine
from .._runtime.lines import checked_name
from .._runtime.standing import standing
from .._tools.document import Document, require_document
from .._tools.values import explain, to_data
from . import documents, host
from .run import Run
from .step import Step

if TYPE_CHECKING:
    from .agent import Agent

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

    def _read(self, question: Callable[[state.Line], T]) -> T:
        return self._engine.loop.read(lambda: question(self._engine.ledger.line(self._id)))

    def _call(self, action: Callable[[state.Line], T]) -> T:
        return self._engine.loop.call(lambda: action(self._engine.ledger.line(self._id)))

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
        return self._read(lambda line: [Step(self._engine, line.id, s) for s in line.steps])

    @property
    def runs(self) -> list[Run]:
        return self._read(lambda line: [Run(self._engine, line.id, run) for run in line.runs])

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The conversation as the model sees it, in the shape of Chat Completions."""
        ledger = self._engine.ledger
        return self._read(lambda line: [m.as_chat() for m in ledger.transcript(line).messages])

    @property
    def usage(self) -> Usage:
        """What this session has spent itself. A fork counts from zero."""
        return self._read(lambda line: line.usage)

    def approve(self, step: Step | str, arguments: Mapping[str, Any] | None = None) -> None:
        """Let a call through its gate, with other arguments if given. Returns at once.

        `step` is a `Step`, or the code that its gate shows. Approving twice counts once.
        """
        if arguments is not None and not isinstance(arguments, Mapping):
            raise InvalidInput(f"arguments is a dict of the tool's arguments, not {arguments!r}.")
        try:
            edited = None if arguments is None else decode(encode([to_data(arguments)]))[0]
            if isinstance(edited, str):
                raise ValueError("they are too large")
        except ValueError as error:
            raise InvalidInput(f"Those arguments cannot be approved: {error}.") from None
        self._call(
            lambda line: commands.approve(self._engine, line, self._gated(line, step), edited)
        )

    def deny(self, step: Step | str, reason: str = "") -> None:
        """Refuse a call. The model is told, with the reason. Returns at once."""
        text = as_text(to_data(reason or ""))
        self._call(lambda line: commands.deny(self._engine, line, self._gated(line, step), text))

    def _gated(self, line: state.Line, step: object) -> state.Step:
        if isinstance(step, Step):
            return self._find(line, step)
        code = re.fullmatch(r"(\d{1,9})-[0-9a-f]+", step.strip()) if isinstance(step, str) else None
        if code is None:
            raise InvalidInput(
                f'Pass a Step, or the code that its gate shows, such as "5-a3f9c2", not {step!r}. '
                "A number alone could decide a call that nobody has seen. Nothing was changed."
            )
        number = int(code[1])
        if not 1 <= number <= len(line.steps) or line.step(number).code != code[0]:
            raise InvalidInput(
                f"No call in {self._engine.ledger.entry(line.id).name!r} has the code {code[0]!r}. "
                "Nothing was changed. If the prompt was edited, look at the new gate and use its "
                "code."
            )
        return line.step(number)

    def _find(self, line: state.Line, at: object) -> state.Step:
        name = self._engine.ledger.entry(line.id).name
        number = at.number if isinstance(at, Step) else at
        if isinstance(number, bool) or not hasattr(number, "__index__"):
            raise InvalidInput(f"Pass a Step or its number, not {at!r}.")
        number = number.__index__()
        step = line.step(number) if 1 <= number <= len(line.steps) else None
        if isinstance(at, Step) and (step is None or step.id != at.id):
            raise NotFound(
                f"That step {number} belongs to another session, not to {name!r}. "
                "Nothing was changed. Use `step.session`, or a step of this session."
            )
        if step is None:
            raise NotFound(f"{name!r} has no step {number}. Its steps are 1 to {len(line.steps)}.")
        return step

    def resume(self) -> Run:
        """Go on with the session's unfinished runs. Blocks and returns as `run()` does."""
        run = self._go_on()
        host.current().show(run, None)
        return self._in_the_way(run._settle())._settle()

    def _in_the_way(self, run: Run) -> Run:
        """The run itself, or if it is still queued, the one before it that needs a person."""
        head = self._read(lambda line: line.head.id if line.head else run._id)
        return Run(self._engine, self._id, head) if run.status == "queued" else run

    def _go_on(self) -> Run:
        def go_on(line: state.Line) -> Run:
            runs = list(line.unfinished.values()) or list(line.runs.values())[-1:]
            if not runs:
                raise NotFound("The session has no run to resume. Send it a prompt.")
            for run in runs:
                commands.resume(self._engine, line, run)
            return Run(self._engine, line.id, runs[-1].id)

        return self._call(go_on)

    def fork(
        self,
        at: Step | int,
        *,
        name: str | None = None,
        output: Any = UNCHANGED,
        agent: "Agent | None" = None,
        request_id: str | None = None,
    ) -> "Session":
        """A new session that sees this one up to the end of step `at`. Its run starts paused.

        Args:
            at: A step, or its number.
            name: The fork's name. One is made up by default.
            output: Replaces that step's result: a prompt's text, a tool's return value, or a
                model's reply (a string, a `ToolCall`, a list of those, or an edited `output`).
            agent: Goes on with the run in place of its own agent.
            request_id: Names this fork, so that asking twice gives the same one.
        """
        if agent is not None and not hasattr(agent, "_definition"):
            raise InvalidInput(f"agent= takes an Agent, not {agent!r}.")
        kind = self._read(lambda line: self._find(line, at).kind)
        here = host.current()
        wanted = forks.Fork(
            here.asker(),
            here.execution,
            name=None if name is None else checked_name(name, "A fork's name"),
            replace=output is not UNCHANGED,
            output=None if output is UNCHANGED else as_result(kind, output),
            agent=agent,
            request_id=None if request_id is None else checked_name(request_id, "request_id"),
        )
        made = self._call(lambda line: forks.fork(self._engine, line, self._find(line, at), wanted))
        return Session(self._engine, made)

    def document(self, document: type[D], at: Step | int | None = None) -> D:
        """A copy of a document: as it is now, or as it was when step `at` ended."""
        require_document(document)
        if at is not None and document.__document_scope__ == "journal":
            raise InvalidInput(
                f"{document.__document_name__} belongs to the whole journal, and nothing rewinds "
                "it. Leave out at=."
            )
        upto = None if at is None else self._read(lambda line: self._find(line, at).ended_seq)
        return documents.read(self._engine, document, self._id, upto)

    def edit(self, document: type[D]) -> AbstractContextManager[D]:
        """Change a document in a `with` block. If the block raises, nothing is stored."""
        return documents.edit(self._engine, document, self._id)

    def archive(self) -> None:
        """Hide the session and free its name, which is the way to start over."""
        self._call(lambda line: commands.archive(self._engine, line))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Session) and other._id == self._id

    def __hash__(self) -> int:
        return hash(self._id)

    def _status(self) -> str:
        def status(line: state.Line) -> str:
            run = line.head or next(reversed(line.runs.values()), None)
            return standing(self._engine, line, run).status if run else "empty"

        return self._read(status)

    def __repr__(self) -> str:
        try:
            steps, runs = self._read(lambda line: (len(line.steps), len(line.runs)))
        except NotFound:
            return "<Session that is no longer in the journal>"
        counted = f"{runs} run{'s' * (runs != 1)}, {steps} step{'s' * (steps != 1)}"
        return f"<Session {self.name!r}: {self._status()}, {counted}>"

    def _ipython_display_(self) -> None:
        host.current().display(self)


def as_result(kind: str, output: object) -> Json:
    if kind == "prompt":
        return checked_name(output, "A prompt", limits.PROMPT)
    if kind != "model":
        return to_data(output)
    parts = output if isinstance(output, list | tuple) else [output]
    if all(isinstance(part, str | ToolCall) for part in parts):
        return to_reply(output).to_json()
    data = to_data(output)
    if not (isinstance(data, dict) and data.keys() <= Reply.model_fields.keys() and data):
        return Reply(text=encode(data)).to_json()  # a typed answer
    try:
        return Reply.model_validate(decode(encode(data))).to_json()
    except ValueError as error:
        raise InvalidInput(f"That is not a model's reply: {explain(error)}.") from None
