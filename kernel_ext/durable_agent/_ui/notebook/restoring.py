"""Builds the set-up steps that restore a notebook's runs, as code that a front end executes."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from ..._client import Client
from ..._core.errors import DurableAgentError
from ..._inputs.namespace import namespace
from ..._inputs.reading import Slot
from ..._inputs.snapshots import Snapshots, folder_of
from ..._records.executions import KernelRecords
from ..setup.choice import CodeCell
from ..setup.plain import more_than_set_up
from ..setup.restoration import restoration
from ..setup.syntax import describe
from .restart_records import needs_of

_COLLECTIONS = ("values", "changes")


@dataclass(frozen=True)
class SetUpStep:
    cell: CodeCell | None
    code: str
    """The code to execute. For a whole cell, this is the cell's source."""
    is_whole: bool = False
    variable: str | None = None
    """The variable that the step restores from a snapshot."""
    doubt: str | None = None
    """The step's first line that does more than set-up."""
    is_new: bool = False


def from_the_page(setup: Sequence[CodeCell]) -> list[SetUpStep]:
    """The steps when there is no record of the earlier kernel: each set-up cell runs whole."""
    not_plain = more_than_set_up(setup)
    return [SetUpStep(c, c.source.strip(), True, doubt=not_plain.get(c.id)) for c in setup]


def from_the_record(
    journals: Sequence[Client], cells: Sequence[CodeCell]
) -> list[SetUpStep] | None:
    """The steps from the record of the unfinished runs' last kernel. None if none is usable."""
    found: list[list[SetUpStep]] = []
    for client in journals:
        if (needs := needs_of(client)).agents:
            records = KernelRecords(folder_of(needs.journal))
            record = next(filter(None, map(records.load, needs.kernels)), None)
            if record is None:
                return None
            collections = [Snapshots(needs.journal, name) for name in _COLLECTIONS]
            values = record.values.items()
            saved = {name: v for name, v in values if any(c.has(v.digest) for c in collections)}
            needed = {name: value.needs for name, value in saved.items()}
            steps = restoration(cells, record, needed.get, needs.agents, needs.variables)
            if steps is None:
                return None
            found.append([])
            for step in steps:
                if name := step.variable:
                    call = f"restore({needs.journal!r}, {name!r}, {saved[name].digest!r})"
                    code = f"__import__({__name__!r}, fromlist=['restore']).{call}"
                elif step.statement:
                    code = ast.unparse(step.statement)
                else:
                    code = step.cell.source.strip() if step.cell else ""
                doubt = describe(step.not_plain[0]) if step.not_plain else None
                is_whole = not (name or step.statement)
                found[-1].append(SetUpStep(step.cell, code, is_whole, name, doubt, step.is_new))
    if not found:
        return None
    return found[0] + [step for steps in found[1:] for step in steps if step not in found[0]]


def restore(journal: str, name: str, digest: str) -> None:
    collections = [Snapshots(journal, each) for each in _COLLECTIONS]
    if not any(
        each.restore(digest, Slot(namespace(), name), name, in_place=False) for each in collections
    ):
        for each in collections:
            each.discard(digest)
        raise DurableAgentError(
            f"The snapshot of `{name}` cannot be read, and has been deleted. "
            "Resume again to run the statements that made it."
        )
