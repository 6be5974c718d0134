"""All of a journal's sessions at a glance, and all of its gates. Each runs under the read lock."""

from dataclasses import asdict

from ..._core.catalog import Catalog, SessionEntry
from ..._core.state import Line, Run
from ..._core.usage import Usage
from ..._features.children import ownership
from ..._runtime.engine import Engine
from ..._runtime.run_status import standing
from .picture import origin_of
from .rows import Drawn, draw_row


def status_of(engine: Engine, line: Line) -> str:
    return standing(engine, line, line.latest).status if line.latest else "empty"


def usage_of(engine: Engine, line: Line) -> Usage:
    return line.usage + ownership.in_progress(engine.ledger, line, line.head)


def sessions(engine: Engine) -> list[Drawn]:
    catalog, rows = engine.ledger.catalog, []
    for order, entry in enumerate(catalog.sessions.values()):
        if entry.archived:
            continue
        seen = engine.ledger.glance(entry)
        if isinstance(seen, Line):
            status, steps, usage = status_of(engine, seen), len(seen.steps), usage_of(engine, seen)
        else:
            status, steps = seen.status, max(seen.steps, entry.created.at_step or 0)
            usage = Usage(
                input_tokens=seen.input_tokens, output_tokens=seen.output_tokens, cost=seen.cost
            )
        parent = catalog.sessions.get(entry.created.parent or "")
        rows.append(
            {
                "key": entry.id,
                "name": entry.name,
                "parent": parent.name if parent else None,
                "under": _listed_under(catalog, entry),
                "origin": origin_of(engine, entry),
                "status": status,
                "steps": steps,
                "usage": asdict(usage),
                "subagent": entry.created.owner is not None,
                "own": not isinstance(seen, Line) or _is_own(engine, seen),
                "order": order,
            }
        )
    return rows


def _is_own(engine: Engine, line: Line) -> bool:
    """Whether it has no unfinished run that another notebook or script sent."""
    return line.head is None or engine.custody.is_own(line, line.head)


def _listed_under(catalog: Catalog, entry: SessionEntry) -> str | None:
    """An edit's new line descends from its old one, but is listed in its place, above it."""

    def current(line: SessionEntry) -> SessionEntry:
        heir = catalog.names.get(line.old_line_of or "")
        return heir if heir and heir.created.family == line.created.family else line

    if owner := catalog.sessions.get(entry.created.owner or ""):
        return owner.id
    if current(entry) is not entry:
        return current(entry).id
    created = entry.created
    while created.parent:
        parent = catalog.sessions[created.parent]
        if created.cause == "fork" and not parent.archived and current(parent) is not entry:
            return parent.id
        created = parent.created
    return None


def unfinished(engine: Engine) -> list[tuple[Line, Run]]:
    """Each session's first such run. Old lines, and forks never resumed, wait for nothing."""
    found, entries = [], engine.ledger.catalog.sessions.values()
    sessions = [entry.id for entry in entries if entry.unfinished and not entry.archived]
    engine.ledger.load(sessions)
    for line in map(engine.ledger.line, sessions):
        if line.head:
            owners = [(owner.line, owner.run) for owner in ownership.owners(engine.ledger, line)]
            if not any(_is_left(engine, *each) for each in [(line, line.head), *owners]):
                found.append((line, line.head))
    return found


def own(engine: Engine) -> list[tuple[Line, Run]]:
    """Those, less what other notebooks and scripts have in a shared journal."""
    return [found for found in unfinished(engine) if engine.custody.is_own(*found)]


def awaiting_set_up(engine: Engine) -> list[tuple[Line, Run]]:
    """Those that would go on in this process."""
    return [found for found in unfinished(engine) if engine.custody.may_take_up(*found)]


def _is_left(engine: Engine, line: Line, run: Run) -> bool:
    if line.id in engine.ledger.catalog.moves.gone:
        return True
    if run.paused and run.paused.rule.is_side_branch:
        return True
    if run.ended and run.owner and not any(ownership.owners(engine.ledger, line, run)):
        return True  # its owner has heard that it failed
    return bool(engine.ledger.entry(line.id).old_line_of and (run.paused or run.ended))


def gates(engine: Engine, most: int) -> tuple[list[Drawn], int]:
    """The first few, ours first, and how many more. A subagent's is under its own session alone."""
    waiting = [(line, step) for line, run in unfinished(engine) for step in run.pending]
    waiting.sort(key=lambda found: not _is_own(engine, found[0]))
    rows = [
        draw_row(engine, line, step, line.id)
        | {"session": engine.ledger.entry(line.id).name, "own": _is_own(engine, line)}
        for line, step in waiting[:most]
    ]
    return rows, len(waiting) - len(rows)
