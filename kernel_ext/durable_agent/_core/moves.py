"""The fold of which sessions have left a journal, and for where."""

from dataclasses import dataclass, field

from . import events as e


@dataclass(slots=True)
class Moves:
    counts: dict[str, int] = field(default_factory=dict)
    """By session, the number of the last move that this journal had a part in."""
    gone: dict[str, e.MoveBegun] = field(default_factory=dict)
    under_way: set[str] = field(default_factory=set)
    """Those of them that are not known to have arrived."""

    def apply(self, event: e.MoveBegun | e.MoveArrived | e.MoveEnded) -> None:
        match event:
            case e.MoveBegun():
                self.counts |= event.sessions
                self.gone |= dict.fromkeys(event.sessions, event)
                self.under_way.update(event.sessions)
            case e.MoveArrived():
                self.counts |= event.sessions
                self.under_way.difference_update(event.sessions)
                for session in event.sessions:
                    self.gone.pop(session, None)
            case e.MoveEnded():
                self.under_way -= {s for s, n in event.sessions.items() if n == self.counts.get(s)}

    def whereabouts(self, session: str, name: str) -> str | None:
        """None if it is here."""
        if (move := self.gone.get(session)) is None:
            return None
        if session in self.under_way:
            return (
                f"The session {name!r} is being moved to {move.to}, so nothing more happens in it "
                "here. If `durable-agent copy` was cut short, run it again."
            )
        return (
            f"The session {name!r} has moved to {move.to}, so nothing more happens in it here. "
            "Use that journal, or bring the session back with `durable-agent copy`."
        )
