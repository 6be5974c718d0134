"""Moves sessions to another journal in three commits, so that a kill may come between any two.

1. The source seals them. From then on they go on nowhere.
2. The target gets them, unless it knows of this move already. From then on they go on there.
3. The source notes that, and never sends them again.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from .._core import events as e
from .._core.errors import DurableAgentError, InvalidInput, NotFound
from .._runtime.engine import Engine
from .._storage.sharing import Conflict
from . import move_source
from .incoming import between_commits
from .move_source import Cargo, InFlight
from .move_target import MoveOptions, MoveTarget

T = TypeVar("T")

IDLE_TIMEOUT = 3.0
LARGE = 1000
"""After so many rows, the server's planner needs new statistics."""


@dataclass
class Moved:
    sessions: list[str] = field(default_factory=list)
    """By the names that they had."""
    unasked: list[str] = field(default_factory=list)
    """Those of them that came as relatives."""
    earlier: int = 0
    """How many of those that were asked for had gone there before."""
    landing: MoveTarget | None = None


def move(source: Engine, target: Engine, names: Sequence[str], wishes: MoveOptions) -> Moved:
    """With no names, all that are not archived."""
    going = _Move(source, target, wishes)
    try:
        return going.run(names)
    except DurableAgentError as error:
        state = "Nothing was moved."
        if going.has_begun:
            state = (
                "The move is not finished. No session can go on in both journals, and the same "
                "command finishes it."
            )
        said = str(error).replace(" Nothing was written.", "")
        raise type(error)(f"{said} {state}") from None


class _Move:
    def __init__(self, source: Engine, target: Engine, wishes: MoveOptions) -> None:
        self._source, self._target, self._wishes = source, target, wishes
        self.has_begun = False

    def run(self, names: Sequence[str]) -> Moved:
        source, target = self._source, self._target
        chosen = source.loop.call(lambda: self._choose(names), reads=True)
        target.loop.call(lambda: None, create=bool(chosen), reads=True)
        self._require_two_journals()
        earlier = source.loop.call(lambda: self._gone_before(chosen, bool(names)), reads=True)
        cargo = self._load(chosen)
        if not cargo.entries:
            return Moved(earlier=earlier)
        # Until a session is sealed, it may gain events, forks and children.
        while cargo.unsealed:
            self._seal(cargo)
            cargo = self._load([*cargo.entries])
        self.has_begun = True
        landing = _patiently(lambda: self._land(cargo))
        ended = e.MoveEnded(sessions=cargo.counts)
        _patiently(lambda: source.loop.call(lambda: source.ledger.write(e.JOURNAL_STREAM, ended)))
        if target.ledger.server and len(landing.rows) >= LARGE:
            from .._storage.postgres.maintenance import analyze

            analyze(target.ledger.server.address)
        live = [entry for entry in cargo.entries.values() if not entry.archived]
        unasked = [entry.name for entry in live if entry.id not in chosen]
        return Moved([entry.name for entry in live], unasked, earlier, landing)

    def _choose(self, names: Sequence[str]) -> set[str]:
        ledger, home = self._source.ledger, self._wishes.homes.leaving
        if not ledger.log.attached:
            raise NotFound(f"There is no journal in {ledger.path}.")
        known = ledger.catalog.names
        own = (f"{home}/{name}" if f"{home}/{name}" in known else name for name in names)
        return {entry.id for entry in (map(ledger.named, own) if names else known.values())}

    def _require_two_journals(self) -> None:
        ledgers = self._source.ledger, self._target.ledger
        if ledgers[0].log.journal_id == ledgers[1].log.journal_id:
            raise InvalidInput("These are the same journal, or one began as a copy of the other.")
        for server in filter(None, (ledger.server for ledger in ledgers)):
            if server.attached and not server.may_write:
                raise InvalidInput(
                    f"The role {server.role!r} may only look at the journal {server.address}, and "
                    "a move writes to both sides. Connect as an operator (docs/postgres.md)."
                )

    def _gone_before(self, chosen: set[str], by_name: bool) -> int:
        """Also leaves out those that went to a third journal."""
        catalog, there = self._source.ledger.catalog, 0
        for session in chosen & catalog.moves.gone.keys():
            if catalog.moves.gone[session].journal == self._target.ledger.log.journal_id:
                there += session not in catalog.moves.under_way
            elif by_name:
                catalog.require_here(session)
            elif session not in catalog.moves.under_way:
                chosen.discard(session)
        return there

    def _load(self, chosen: Sequence[str] | set[str]) -> Cargo:
        ledger, journal = self._source.ledger, self._target.ledger.log.journal_id

        def load() -> Cargo:
            cargo = move_source.load(ledger, chosen)
            for session in cargo.entries.keys() - cargo.unsealed:
                # Only the journal that it was sealed for knows whether it has arrived.
                if (begun := ledger.catalog.moves.gone[session]).journal != journal:
                    raise InvalidInput(
                        f"The move of {cargo.entries[session].name!r} to the journal that was then "
                        f"at {begun.to} was cut short. Finish that one first. If that journal is "
                        "lost, export the session, load the file elsewhere, and archive it here."
                    )
            return cargo

        return self._source.loop.call(load, reads=True)

    def _seal(self, cargo: Cargo) -> None:
        source, target = self._source, self._target
        # What the target would refuse is refused while the sessions can still go on here.
        target.loop.call(lambda: MoveTarget(target.ledger, cargo, self._wishes), reads=True)
        to, journal = str(target.path), target.ledger.log.journal_id

        def seal() -> None:
            move_source.seal(source, cargo.counts, to, journal)
            self.has_begun = True

        _patiently(lambda: source.loop.call(seal))

    def _land(self, cargo: Cargo) -> MoveTarget:
        ledger, made = self._target.ledger, list[MoveTarget]()

        def land() -> None:
            if ledger.server:
                ledger.server.unlock()  # workers need not wait while the rows are made
            made.append(MoveTarget(ledger, cargo, self._wishes))
            made[0].write()

        between_commits(self._target, land)
        return made[0]


def _patiently(attempt: Callable[[], T]) -> T:
    deadline, tries = time.monotonic() + IDLE_TIMEOUT, 0
    while True:
        try:
            return attempt()
        except (Conflict, InFlight):
            if (tries := tries + 1) > 5 and time.monotonic() >= deadline:
                raise
            time.sleep(0.1)
