"""The state that all sessions of one replay share: the recording, counters, notes and engines."""

from dataclasses import dataclass, field
from pathlib import Path

from ..._core.documents import DocumentLog, document_stream
from ..._core.errors import JournalError
from ..._core.events import DocumentChanged
from ..._runtime.agents import AgentSource
from ..._runtime.engine import TEARDOWN, Engine
from ..._transfer.bundle import Bundle
from ..._transfer.importing import adopt

NO_RUNS = "A replay starts no run, and this call started none when it was recorded."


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
    _engines: list[Engine] = field(default_factory=list)
    _copy: Engine | None = None

    def note(self, text: str) -> None:
        self.notes[text] = None

    def idle_engine(self) -> Engine:
        """An engine that only answers questions about a session, with no file and no runs."""
        self._engines.append(engine := Engine(self.folder / "none.duckdb"))
        engine.loop.shut(JournalError(NO_RUNS))
        return engine

    def copy(self) -> Engine:
        """An engine on a scratch copy of the recording, where a workflow can read its children."""
        if self._copy is None:
            self._copy = Engine(self.folder / "replay.duckdb")
            self._copy.ledger.log.is_scratch = True
            self._copy.scheduler.draining = True  # so that no action on a child starts a call
            adopt(self._copy, self.bundle)
        return self._copy

    def shared(self, name: str, *, at: float = 0, upto: int | None = None) -> DocumentLog:
        """A journal-scoped document, as of the time `at` or up to the change with `seq` `upto`."""
        log = DocumentLog()
        for record in self.bundle.streams.get(document_stream(name), ()):
            is_past = record.at <= at if upto is None else record.seq <= upto
            if is_past and isinstance(record.event, DocumentChanged):
                log.apply(record.seq, record.event)
        return log

    def close(self) -> None:
        for engine in self._engines:
            engine.scheduler.services.close(TEARDOWN)
        if self._copy:
            self._copy.abandon()
