"""The request for a run, and the events that store it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from . import events as e
from .data import Json, digest


def request_digest(kind: str, text: str, items: Json = None) -> str:
    if kind == "workflow":
        return digest([kind, text])
    return digest([text, items] if items else text)


@dataclass(frozen=True)
class RunRequest:
    kind: str
    """`agent` or `workflow`."""
    agent: str
    text: str
    items: Sequence[dict[str, Json]] = ()
    """The attached images and tables."""
    origin: e.Origin = field(default_factory=lambda: e.Origin(outside=True))
    repeats: str | None = None
    """The id of the stored request that is carried out again. By default, the request is new."""
    request_id: str | None = None
    alone: bool = False
    """Whether the run has a session of its own."""
    owner: tuple[str, int] | None = None
    """For a child run, the session and the step that start it."""

    def events(self, run: str) -> list[e.Event]:
        requested = e.RunRequested(
            run=run,
            request=self.repeats or run,
            agent=self.agent,
            prompt=self.text,
            digest=request_digest(self.kind, self.text, self.items),
            alone=self.alone,
            request_id=self.request_id,
            origin=self.origin,
            workflow=self.kind == "workflow",
            owner=self.owner,
        )
        return (
            [requested, e.RunAttached(run=run, items=[*self.items])] if self.items else [requested]
        )
