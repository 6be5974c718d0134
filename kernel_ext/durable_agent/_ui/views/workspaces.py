"""What the inspector shows of sandboxes, and its Apply button. Never call it in `Client.read`."""

import base64
import functools

from ..._client import Client, SessionRef, SessionSnapshots, find_step
from ..._core.errors import NotFound
from ..._core.state import SessionState
from ..._display import models
from ..._sandbox import differences
from ..._sandbox.entries import Entry
from ..._sandbox.snapshot import Snapshot
from ..._sandbox.tree import Tree
from ..._sandbox.workspace import Workspace
from ..._secrets.masking import mask
from ..._tools import images
from .rows import clipped, draw_differences

MOST_LISTED = 200
MOST_COMPARED = 50
TEXT = 50_000


def _snapshots(session: SessionRef, number: int) -> tuple[Snapshot, Snapshot] | None:
    """The sandbox before and after a step."""

    def find(state: SessionState) -> tuple[str | None, ...]:
        taken, step = SessionSnapshots.of(state), find_step(session.client, state, number)
        is_its_own = step.number in taken.by_step and step.attempts
        before = taken.as_of(step.attempts[-1].seq if is_its_own else step.ended_seq)
        return taken.first, before, taken.as_of(step.ended_seq)

    first, before, after = session.read(find)
    if first is None:
        return None
    load = session.client.workspaces.load
    old, new = (load(each) if each else load(first).as_given() for each in (before, after))
    return old, new


def workspace(session: SessionRef, step: int, text: str) -> models.Workspace:
    if (found := _snapshots(session, step)) is None:
        return {"exists": False, "folder": "", "variables": [], "rows": [], "more": 0}
    before, now = found

    def listed(old: Tree, new: Tree, wanted: str) -> list[tuple[bool, str, Entry]]:
        changed = {name for name, _, _ in differences.worth_listing(old.differences(new))}
        return sorted(
            (name not in changed, name, entry)
            for name, entry in new.entries().items()
            if entry.kind != "folder" and entry.note != "module" and wanted in name.casefold()
        )

    def drawn(entries: list[tuple[bool, str, Entry]]) -> list[models.WorkspaceEntry]:
        return [
            {
                "key": name.encode("unicode_escape").decode(),
                "name": differences.shown_name(name),
                "about": differences.about(entry),
                "changed": not is_same,
            }
            for is_same, name, entry in entries[:MOST_LISTED]
        ]

    files = listed(before.files, now.files, text.casefold())
    return {
        "exists": True,
        "folder": now.folder,
        "variables": drawn(listed(before.variables, now.variables, "")),
        "rows": drawn(files),
        "more": max(len(files) - MOST_LISTED, 0),
    }


def file_content(session: SessionRef, step: int, key: str) -> models.FileContent:
    found = _snapshots(session, step)
    entry = found and found[1].files.get(key.encode().decode("unicode_escape"))
    if not (found and entry and entry.is_file and entry.size <= images.BYTES):
        return {"text": None, "image": None}
    data = differences.reader(found[1].files.get_chunk)(entry)
    if kind := images.media_type(data):
        encoded = base64.b64encode(data).decode()
        return {"text": None, "image": {"type": "image", "media_type": kind, "data": encoded}}
    text = differences.text_of(data)
    return {"text": None if text is None else clipped(mask(text), TEXT), "image": None}


@functools.lru_cache(maxsize=4)
def compare(
    left: tuple[Client, str | None], right: tuple[Client, str | None]
) -> models.Differences:
    """Each side is a journal and the id of a snapshot in it."""
    old, new = (client.workspaces.load(snapshot) for client, snapshot in (left, right))
    old, new = (old if left[1] else new.as_given()), (new if right[1] else old.as_given())
    found = differences.worth_listing(old.files.differences(new.files))
    found += differences.worth_listing(old.variables.differences(new.variables))
    readers = [differences.reader(each.files.get_chunk) for each in (old, new)]
    listed = [
        differences.described(x, readers[0], readers[1], 20_000) for x in found[:MOST_COMPARED]
    ]
    return draw_differences(listed, len(found) - len(listed))


def _to_apply(session: SessionRef) -> tuple[Workspace, Snapshot]:
    """The session's snapshot, and the sandbox that its agent has in this process.

    The folder is never taken from the journal, which may have come from somebody else.
    """
    client = session.client

    def find(state: SessionState) -> tuple[Workspace | None, str | None]:
        agents = (client.agent_of(state, run) for run in reversed(state.runs.values()))
        tools = (
            tool for agent in agents if agent for tool in agent.__definition__().tools.values()
        )
        found = next(filter(None, (getattr(tool, "workspace", None) for tool in tools)), None)
        return found, SessionSnapshots.of(state).as_of()

    found, snapshot = session.read(find)
    if found is None:
        raise NotFound("Run the cells that define this session's agent and its Sandbox first.")
    return found, client.workspaces.load(snapshot)


def apply_plan(session: SessionRef) -> models.ApplyPlan:
    workspaces = session.client.workspaces
    plan = workspaces.plan(*_to_apply(session))
    return {
        "differences": draw_differences(*workspaces.described(plan, MOST_COMPARED)),
        "conflicts": [*map(differences.shown_name, plan.conflicts[:MOST_COMPARED])],
        "skipped": [*map(differences.shown_name, plan.skipped[:MOST_COMPARED])],
        "mark": plan.mark,
    }


def apply(session: SessionRef, mark: str) -> None:
    found, snapshot = _to_apply(session)
    session.client.workspaces.apply(found, session.id, snapshot, mark)
