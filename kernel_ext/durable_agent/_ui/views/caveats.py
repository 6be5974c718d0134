"""The notices that a timeline shows about the limits of runs made by a harness."""

from collections.abc import Sequence

from ..._client import Notice, snapshot_of
from ..._core.catalog import SessionEntry
from ..._core.state import Run, SessionState


def about(entry: SessionEntry, state: SessionState, runs: Sequence[Run]) -> list[Notice]:
    agents = (run.configured.agent for run in runs if run.configured)
    harnesses = {a.model.name: a.limits for a in agents if a.has_harness}
    notices = [
        Notice(f"{name}: {' '.join(limits)}") for name, limits in harnesses.items() if limits
    ]
    if harnesses and entry.created.parent and snapshot_of(state) is None:
        text = "Files in the working folder are not rewound: they are as the last call left them."
        notices.append(Notice(text, "warning"))
    return notices
