"""A session, or part of one, as the view draws it."""

import secrets
from dataclasses import asdict, dataclass, field

from .._api.run import Run as RunHandle
from .._api.session import Session
from .._core.catalog import SessionEntry
from .._core.data import as_text, shorten, well_formed
from .._core.state import Line, Run, Step
from .._runtime.agents import AgentSource
from .._runtime.engine import Engine
from .._runtime.prompts import Notice, Ticket
from .._runtime.standing import standing
from .rows import Drawn, draw_row

ROWS = 100
RUSH = 50
"""If a running run has made this many steps since the last picture, only a few are drawn."""
ROWS_IN_A_RUSH = 8


@dataclass(frozen=True)
class Asked:
    """How a cell asked for the run that its output shows. Run again asks in the same way."""

    from_journal: bool
    rewinds: bool
    alone: bool
    agent: AgentSource | None = None


@dataclass(eq=False)
class Panel:
    """What one part of an output shows: a run, or with none, a whole session."""

    engine: Engine
    session: str
    run: str | None = None
    notices: list[Notice] = field(default_factory=list)
    asked: Asked | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    first: int | None = None
    """The step to begin at. With none, the last steps are shown."""
    only: bool = False
    most_rows: int = ROWS
    expanded: set[str] = field(default_factory=set)
    _seen: int | None = None
    _ended_rows: dict[tuple[object, ...], Drawn] = field(default_factory=dict)

    @classmethod
    def of(cls, handle: RunHandle | Session) -> "Panel":
        if isinstance(handle, Session):
            return cls(handle._engine, handle._id)
        return cls(handle._engine, handle._session, handle._id)

    @classmethod
    def for_ticket(cls, engine: Engine, ticket: Ticket) -> "Panel":
        prompt = ticket.prompt
        asked = Asked(ticket.from_journal, prompt.rewinds, prompt.alone, prompt.agent)
        return cls(engine, ticket.session, ticket.run, [*ticket.notices], asked)

    @property
    def spec(self) -> Drawn:
        """What a later kernel needs to draw this panel again."""
        asked = self.asked and [self.asked.from_journal, self.asked.rewinds, self.asked.alone]
        notices = [[shorten(well_formed(n.text), 1000), n.level] for n in self.notices]
        fields = {"run": self.run, "asked": asked, "notices": notices, "first": self.first}
        given = {name: value for name, value in (fields | {"only": self.only}).items() if value}
        return {"id": self.id, "session": self.session, **given}

    @classmethod
    def from_spec(cls, engine: Engine, spec: Drawn) -> "Panel":
        return cls(
            engine,
            spec["session"],
            spec.get("run"),
            [Notice(text, level) for text, level in spec.get("notices", ())],
            Asked(*spec["asked"][:3]) if "asked" in spec else None,
            str(spec["id"]),
            spec.get("first"),
            bool(spec.get("only")),
        )

    def draw(self) -> tuple[Drawn, list[Drawn]]:
        return self.engine.loop.read(self._draw)

    def _draw(self) -> tuple[Drawn, list[Drawn]]:
        self._follow_conversation()
        entry, line = self.engine.ledger.entry(self.session), self.engine.ledger.line(self.session)
        steps = line.runs[self.run].steps if self.run else line.steps
        start, end = self._window(line, steps)
        shown = steps[start:end]
        runs = [self.run] if self.run else [step.run for step in shown if step.run]
        runs += line.unfinished if end == len(steps) and not (self.run or self.only) else []

        known, self._ended_rows = self._ended_rows, {}
        rows = []
        for step in shown:
            whole = step.id in self.expanded
            key = (line.id, step.id, whole, len(step.breaks), step.late_result)
            row = known.get(key) or draw_row(self.engine, line, step, self.id, whole=whole)
            rows.append(row)
            if step.outcome:
                self._ended_rows[key] = row

        last = shown[-1].number if shown else 0
        panel = {
            "id": self.id,
            "session": entry.name,
            "origin": origin_of(self.engine, entry),
            "notices": [{"level": n.level, "text": well_formed(n.text)} for n in self.notices],
            "earlier": start if self.first is None else 0,
            "later": 0 if self.only else len(steps) - end,
            "runs": [self._run(line, line.runs[run], last) for run in dict.fromkeys(runs)],
        }
        return panel, rows

    def _window(self, line: Line, steps: list[Step]) -> tuple[int, int]:
        if self.first is not None:
            start = max(self.first - 1, 0)
            return start, min(start + (1 if self.only else self.most_rows), len(steps))
        # No gate is left out, however many calls one reply made.
        gates = [step.number for step in (line.head.pending if line.head else ())]
        seen, self._seen = self._seen, len(steps)
        running = line.head is not None and line.head.status == "running"
        rush = running and seen is not None and len(steps) - seen > RUSH
        most = ROWS_IN_A_RUSH if rush else self.most_rows
        count = max(most, steps[-1].number - gates[0] + 1 if steps and gates else 0)
        return max(len(steps) - count, 0), len(steps)

    def _follow_conversation(self) -> None:
        """When a later cell is edited, this cell's run is still part of the conversation."""
        ledger = self.engine.ledger
        entry = ledger.entry(self.session)
        current = ledger.catalog.names.get(entry.old_line_of or "")
        if self.asked and current and current.created.family == entry.created.family:
            run = ledger.line(current.id).runs.get(self.run or "")
            if run and run.over and ledger.line(entry.id).runs[run.id].over:
                self.session = current.id

    def _run(self, line: Line, run: Run, last_shown: int) -> Drawn:
        now, agent = standing(self.engine, line, run), run.configured and run.configured.agent
        answer = None
        if run.ended and now.status == "done" and run.steps[-1].number <= last_shown:
            output = run.ended.output
            kind = "markdown" if isinstance(output, str) else "json"
            answer = {"format": kind, "text": as_text(output, indent=2)}
        actions = ["cancel"] if not run.over else []
        if now.status in ("running", "queued"):
            actions.insert(0, "pause")
        elif now.status in ("paused", "failed") or (now.status == "waiting" and not run.pending):
            actions.insert(0, "resume")
        if run.over:
            again = self.asked and (self.asked.from_journal or now.status != "done")
            actions = ["again"] if again else []
        return {
            "id": run.id,
            "agent": run.agent,
            "model": agent.model.name if agent else "",
            "scripted": bool(agent and agent.model.provider == "scripted"),
            "prompt": shorten(run.prompt, 120),
            "status": now.status,
            # A gate speaks for itself.
            "reason": now.obstacle if now.status == "waiting" else now.reason,
            "answer": answer,
            "from_journal": bool(self.asked and self.asked.from_journal),
            "usage": asdict(run.usage),
            "actions": [] if self.engine.ledger.entry(line.id).archived else actions,
        }


def origin_of(engine: Engine, entry: SessionEntry) -> str | None:
    if entry.archived or entry.old_line_of:
        return "archived" if entry.archived else f"old line of {entry.old_line_of}"
    if entry.created.cause == "fork" and entry.created.parent:
        parent = engine.ledger.entry(entry.created.parent).name
        return f"fork of {parent} at step {entry.created.at_step}"
    return None
