"""The state that all sessions of one replay share: the recording, counters, notes and engines."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..._client.engines import DEFAULTS
from ..._core.documents import DocumentLog, document_stream
from ..._core.errors import JournalError
from ..._core.events import DocumentChanged
from ..._core.state import Run, SessionState
from ..._features.agent.features import AgentLoop
from ..._features.budgets.interceptor import Budgets
from ..._features.calls.effect import ToolCalls
from ..._features.compensation.features import UndoCalls
from ..._features.services.interceptor import Services
from ..._features.workflows.effects import ChildRuns, TaskCalls
from ..._features.workflows.runner import WorkflowRunner
from ..._runtime.agents import AgentSource
from ..._runtime.engine import TEARDOWN, Engine
from ..._transfer.bundle import Bundle
from ..._transfer.importing import adopt
from ..scratch import ScratchProcess
from .workflow_passes import WorkflowPass

NO_RUNS = "A replay starts no run, and this call started none when it was recorded."


class RecordedWorkflows(WorkflowRunner):
    """Finds a step's task or agent in a pass of the function over the recording."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self.passes: dict[str, WorkflowPass] = {}
        """By run."""

    def bound(self, state: SessionState, run: Run, key: str) -> Any:
        return self.passes[run.id].bound.get(key) if run.id in self.passes else None


_FEATURES = (
    RecordedWorkflows,
    AgentLoop,
    ToolCalls,
    TaskCalls,
    UndoCalls,
    ChildRuns,
    Budgets,
    Services,
)
"""The features whose facts come from the agent's code, and not from a journal."""


@dataclass
class Stage:
    bundle: Bundle
    folder: Path
    live_tools: bool
    live_hooks: bool
    steps: int = 0
    decisions: int = 0
    """The number of hook decisions. They count because a hook can end a run before its first step.
    """
    notes: dict[str, None] = field(default_factory=dict)
    children: dict[tuple[str, str], AgentSource] = field(default_factory=dict)
    """The current code for each child run that has been found, by session and run."""
    _idle: list[Engine] = field(default_factory=list)
    _copy: ScratchProcess | None = None

    def note(self, text: str) -> None:
        self.notes[text] = None

    def idle_engine(self) -> Engine:
        """An engine that only answers questions about a session, with no file and no runs."""
        settings = replace(DEFAULTS, features=_FEATURES)
        engine = ScratchProcess(self.folder / "none.duckdb", settings, is_throwaway=False).engine
        self._idle.append(engine)
        engine.loop.shut(JournalError(NO_RUNS))
        return engine

    def copy(self) -> Engine:
        """An engine on a scratch copy of the recording, where a workflow can read its children."""
        if self._copy is None:
            self._copy = ScratchProcess(self.folder / "replay.duckdb")
            self._copy.engine.begin_closing()  # so that no action on a child starts a call
            adopt(self._copy.engine, self.bundle)
        return self._copy.engine

    def shared(self, name: str, *, at: float = 0, upto: int | None = None) -> DocumentLog:
        """A journal-scoped document, as of the time `at` or up to the change with `seq` `upto`."""
        log = DocumentLog()
        for record in self.bundle.streams.get(document_stream(name), ()):
            is_past = record.at <= at if upto is None else record.seq <= upto
            if is_past and isinstance(record.event, DocumentChanged):
                log.apply(record.seq, record.event)
        return log

    def close(self) -> None:
        for engine in self._idle:
            engine.close_features(TEARDOWN)
        if self._copy:
            self._copy.die()
