"""The data types for a submitted prompt and for the result that its sender receives."""

from collections.abc import Sequence
from contextvars import Context
from dataclasses import dataclass, field
from typing import Literal

from ..._core.data import Json
from ..._core.matching import Cell, RequestSource
from ..._runtime.agents import AgentSource
from ..._threads import callers_context


@dataclass(frozen=True)
class Prompt:
    agent: AgentSource
    text: str
    requester: RequestSource
    execution: int
    session_name: str | None = None
    session_id: str | None = None
    request_id: str | None = None
    fresh: bool = False
    rewinds: bool = False
    """Whether an edited prompt replaces the old one, as in `%%agent`."""
    items: Sequence[dict[str, Json]] = ()
    """The attached images and tables."""
    owner: tuple[str, int] | None = None
    """The session and the step whose code sends the prompt."""
    keeps: bool = False
    """Whether an answer that is out of date is returned instead of being redone."""
    cell: Cell | None = None
    """For Run again, the cell that the button belongs to."""
    context: Context = field(default_factory=callers_context)

    @property
    def alone(self) -> bool:
        """Whether the prompt names no session, so that its run gets a session of its own."""
        return self.session_name is None and self.session_id is None


@dataclass(frozen=True)
class Notice:
    text: str
    level: Literal["info", "warning"] = "info"


@dataclass
class SubmitResult:
    """The run that a prompt got, and the notices to show with its output."""

    prompt: Prompt
    session: str = ""
    run: str = ""
    from_journal: bool = False
    stale: bool = False
    notices: list[Notice] = field(default_factory=list)
