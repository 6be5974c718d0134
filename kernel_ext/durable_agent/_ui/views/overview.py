"""Lists a journal's sessions, unfinished runs and gates. Call these through `Client.read`."""

from typing import cast

from ..._client import Client
from ..._core.catalog import Catalog, SessionEntry
from ..._core.state import Run, SessionState
from ..._core.usage import Usage
from ..._display import models
from .picture import origin_of
from .rows import draw_row, draw_usage


def status_of(client: Client, state: SessionState) -> models.SessionStatus:
    return client.status_of(state, state.latest).status if state.latest else "empty"


def usage_of(client: Client, state: SessionState) -> Usage:
    return state.usage + client.in_progress(state, state.head)


def sessions(client: Client) -> list[models.SessionRow]:
    catalog = client.catalog
    rows: list[models.SessionRow] = []
    for order, entry in enumerate(catalog.sessions.values()):
        if entry.archived:
            continue
        seen = client.state_or_totals(entry)
        if isinstance(seen, SessionState):
            status, steps, usage = status_of(client, seen), len(seen.steps), usage_of(client, seen)
        else:
            status = cast(models.SessionStatus, seen.status)
            steps = max(seen.steps, entry.created.at_step or 0)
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
                "origin": origin_of(client, entry),
                "status": status,
                "steps": steps,
                "usage": draw_usage(usage),
                "subagent": entry.created.owner is not None,
                "own": not isinstance(seen, SessionState) or _is_own(client, seen),
                "order": order,
            }
        )
    return rows


def _is_own(client: Client, state: SessionState) -> bool:
    """Whether the session is idle, or its current run was sent by this notebook or script."""
    return state.head is None or client.is_own(state, state.head)


def _listed_under(catalog: Catalog, entry: SessionEntry) -> str | None:
    """The id of the session under which this session is listed, if any.

    An edit creates a new branch as a child of the old one. The list reverses that: the new branch
    takes the old one's place, and the old one is listed under it.
    """

    def current(session: SessionEntry) -> SessionEntry:
        successor = catalog.names.get(session.old_line_of or "")
        return (
            successor
            if successor and successor.created.family == session.created.family
            else session
        )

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


def unfinished(client: Client) -> list[tuple[SessionState, Run]]:
    """The first unfinished run of each session, except in old branches and forks never resumed."""
    found = []
    entries = client.catalog.sessions.values()
    sessions = [entry.id for entry in entries if entry.unfinished and not entry.archived]
    client.load(sessions)
    for state in map(client.state_of, sessions):
        if state.head:
            owners = [(owner.state, owner.run) for owner in client.owners(state)]
            if not any(_is_inactive(client, *each) for each in [(state, state.head), *owners]):
                found.append((state, state.head))
    return found


def own(client: Client) -> list[tuple[SessionState, Run]]:
    """The unfinished runs, except those of other notebooks and scripts in a shared journal."""
    return [found for found in unfinished(client) if client.is_own(*found)]


def awaiting_set_up(client: Client) -> list[tuple[SessionState, Run]]:
    """The unfinished runs that this process may continue."""
    return [found for found in unfinished(client) if client.may_take_up(*found)]


def _is_inactive(client: Client, state: SessionState, run: Run) -> bool:
    if state.id in client.catalog.moves.gone:
        return True
    if run.paused and run.paused.rule.is_side_branch:
        return True
    if run.ended and run.owner and not any(client.owners(state, run)):
        return True  # the parent run has already received the failure
    return bool(client.entry(state.id).old_line_of and (run.paused or run.ended))


def gates(client: Client, most: int) -> tuple[list[models.InboxGate], int]:
    """Rows for the first `most` gates, with ours first, and the number of further gates.

    A subagent's gate is listed only under the subagent's own session.
    """
    waiting = [(state, step) for state, run in unfinished(client) for step in run.pending]
    waiting.sort(key=lambda found: not _is_own(client, found[0]))
    rows: list[models.InboxGate] = [
        {
            **draw_row(client, state, step, state.id),
            "session": client.entry(state.id).name,
            "own": _is_own(client, state),
        }
        for state, step in waiting[:most]
    ]
    return rows, len(waiting) - len(rows)
