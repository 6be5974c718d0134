"""The notices that a timeline shows about the limits of runs made by a harness."""

from collections.abc import Sequence

from ..._client import Notice
from ..._core.catalog import SessionEntry
from ..._core.state import Run


def about(entry: SessionEntry, runs: Sequence[Run]) -> list[Notice]:
    agents = (run.configured.agent for run in runs if run.configured)
    harnesses = {a.model.name: a.limits for a in agents if a.has_harness}
    notices = [
        Notice(f"{name}: {' '.join(limits)}") for name, limits in harnesses.items() if limits
    ]
    if harnesses and entry.created.parent:
        text = "Files in the working folder are not rewound: they are as the last call left them."
        notices.append(Notice(text, "warning"))
    return notices
