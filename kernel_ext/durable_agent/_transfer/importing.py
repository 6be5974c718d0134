"""Writes a bundle into a journal, in such a way that nothing in it continues automatically."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

from .._core import events as e
from .._core.closing import may_have_run
from .._core.documents import document_stream
from .._core.errors import InvalidInput
from .._core.fold import fold
from .._core.state import SessionState, Step
from .._core.step_kinds import CODE_KINDS
from .._features.built_in import PROJECTIONS
from .._features.compensation.rules import is_of_a_child
from .._features.sandboxes.upkeep import receive
from .._runtime.agents import registry
from .._runtime.engine import Engine
from .._runtime.event_cache import EventCache
from .._storage.address import Address
from . import copies
from .bundle import Bundle
from .incoming import Arrival, between_commits, free_name

PAUSE = "It was imported. Look at the run; resume() goes on from here."
ASK = "It was imported, so it may have been made where it came from."


def adopt(engine: Engine, bundle: Bundle, name: str | None = None) -> str:
    """Import a bundle and return its session's id. A session that is already stored is reused."""
    cache, found = engine.cache, list[str]()

    def write() -> None:
        copy, existing = _without_conflicts(cache, bundle, name)
        if copy.sessions[0] not in existing:
            _Import(cache, copy, existing, name).write()
        found.append(copy.sessions[0])

    receive(engine, bundle.chunks.items())
    between_commits(engine, write)
    return found[0]


def _without_conflicts(
    cache: EventCache, bundle: Bundle, name: str | None
) -> tuple[Bundle, set[str]]:
    """Return the bundle with conflict-free ids, and its sessions that are already stored."""
    entries, copy, generations = cache.catalog.sessions, bundle, itertools.count(1)
    while True:
        root, existing = copy.sessions[0], copy.streams.keys() & entries.keys()
        if root in existing:
            fits = not entries[root].archived and name in (None, entries[root].name)
        else:  # a stored child that is unfinished already has another owner
            fits = not any(entries[child].unfinished for child in existing & {*copy.sessions})
        if fits and all(
            copies.begins_with(cache.log.streams([s]), copy.streams[s]) for s in existing
        ):
            return copy, existing
        copy = copies.copy_of(bundle, next(generations))


class _Import:
    def __init__(
        self, cache: EventCache, bundle: Bundle, existing: set[str], name: str | None
    ) -> None:
        self._cache, self._bundle, self._arrival = cache, bundle, Arrival(cache)
        # An import never overwrites a document with journal scope, which describes this journal's
        # environment.
        self._streams = {
            stream: records
            for stream, records in bundle.streams.items()
            if stream != e.JOURNAL_STREAM and stream not in existing
            if bundle.created(stream) or not cache.log.last_seq(stream)
        }
        self._names = self._free_names(name)

    def _free_names(self, name: str | None) -> dict[str, str]:
        bundle, taken = self._bundle, {*self._cache.catalog.names}
        if name in taken:
            raise InvalidInput(
                f"There is already a session named {name!r}. Nothing was imported. "
                "Choose another name, or archive that session."
            )
        names: dict[str, str] = {}
        for session in dict.fromkeys([*bundle.sessions, *self._streams]):
            if session in self._streams and bundle.created(session):
                wanted = bundle.name(session) if names else name or bundle.name(session)
                names[session] = free_name(wanted, "import", taken)
                taken.add(names[session])
        return names

    def write(self) -> None:
        cache, arrival = self._cache, self._arrival
        arrival.note_effects(self._bundle.streams.get(e.JOURNAL_STREAM, []))
        for stream, stored in self._streams.items():
            arrival.records += [
                r._replace(epoch=arrival.epoch, event=self._fitted(stream, r.event)) for r in stored
            ]
            if stream in self._bundle.sessions:
                closing = [
                    *_quarantine(fold(self._bundle.history(stream), PROJECTIONS), cache.path)
                ]
            else:
                closing = [e.SessionArchived()] if stream in self._names else []
            arrival.follow(stored[-1], closing)
        cache.log.append(arrival.close())

    def _fitted(self, stream: str, event: e.Event) -> e.Event:
        """Adapt an event, so that it takes no name, cell or request from an existing session."""
        changes: dict[str, Any] = {}
        match event:
            case e.SessionRenamed() | e.SessionArchived():
                return e.SessionRenamed(name=self._names[stream])
            case e.SessionCreated():
                changes = {"name": self._names[stream], "key": None, "request_id": None}
            case e.RunRequested():
                taken = (f"agent:{event.agent}", event.request_id) in self._cache.catalog.named
                changes = {"alone": False, "request_id": None if taken else event.request_id}
            case e.StepNoted():
                changes = {"epochs": [self._arrival.epoch]}
            case e.StepEnded() if event.shared:
                kept = (name for name in event.shared if document_stream(name) in self._streams)
                changes = {"shared": {name: event.shared[name] for name in kept}}
        if getattr(event, "origin", None):
            changes["origin"] = e.Origin(outside=True)
        owner = getattr(event, "owner", None)
        if owner and (owner if isinstance(owner, str) else owner[0]) not in self._bundle.streams:
            changes["owner"] = None
        return dataclasses.replace(event, **changes) if changes else event


def _quarantine(state: SessionState, journal: Address) -> Iterator[e.Event]:
    """Yield the events that pause an imported session's runs and revoke its approvals."""
    for tool in state.allowed:
        yield e.ToolAllowed(tool=tool, allowed=False)
    for run in state.unfinished.values():
        # As in a fork, only the run's own `resume()` lifts this pause, and a new prompt cancels it.
        failure = f" It had failed: {run.ended.reason}" if run.ended else ""
        yield e.RunPaused(run=run.id, cause="fork", reason=PAUSE + failure)
    for step in state.steps:
        if step.kind not in CODE_KINDS or step.outcome or step.child:
            continue
        if step.attempts:
            if step.gate:  # otherwise a safe call would be repeated under the old approval
                yield may_have_run(step, "It was under way when it was exported.")
        elif step.gate:
            broken = step.gate.broken or step.approved
            yield dataclasses.replace(step.gate, reason=ASK, broken=broken, preview=None)
        elif _may_be_unsafe(state, step, journal):
            yield e.GateOpened(step=step.number, reason=ASK, broken=True)


def _may_be_unsafe(state: SessionState, step: Step, journal: Address) -> bool:
    if step.kind != "tool":
        return not is_of_a_child(step)  # a task's policy is stored only with its intent
    run = state.run_of(step)
    tool = run.configured.agent.tools.get(step.name) if run and run.configured else None
    # An imported list of messages does not describe its tools, so use the agent defined here.
    if tool is None and run and (defined := registry.find(run.kind, run.agent, journal)):
        with contextlib.suppress(InvalidInput):
            tool = defined.agent.__definition__().spec.tools.get(step.name)
    return not step.problem and (tool is None or tool.replay != "safe")
