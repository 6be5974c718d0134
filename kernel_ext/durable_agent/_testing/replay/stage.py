"""What the sessions of one replay share."""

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
    """Of hooks, which can end a run before it has a step."""
    notes: dict[str, None] = field(default_factory=dict)
    children: dict[tuple[str, str], AgentSource] = field(default_factory=dict)
    """By session and run, today's code for each child that has been met."""
    _engines: list[Engine] = field(default_factory=list)
    _copy: Engine | None = None

    def note(self, text: str) -> None:
        self.notes[text] = None

    def idle_engine(self) -> Engine:
        """It answers the runtime's questions about a line. It has no file, and refuses all work."""
        self._engines.append(engine := Engine(self.folder / "none.duckdb"))
        engine.loop.shut(JournalError(NO_RUNS))
        return engine

    def copy(self) -> Engine:
        """A scratch journal of the recording, in which a workflow can look at its children."""
        if self._copy is None:
            self._copy = Engine(self.folder / "replay.duckdb")
            self._copy.ledger.log.is_scratch = True
            self._copy.scheduler.draining = True  # no call starts, whatever is done to a child
            adopt(self._copy, self.bundle)
        return self._copy

    def shared(self, name: str, *, at: float = 0, upto: int | None = None) -> DocumentLog:
        """A document of the whole journal, at a time or up to one of its changes."""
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
