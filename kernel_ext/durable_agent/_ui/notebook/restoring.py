"""The steps that bring a notebook's runs back, as code for a front end to send to the kernel."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from ..._core.errors import DurableAgentError
from ..._inputs.namespace import namespace
from ..._inputs.reading import Slot
from ..._inputs.snapshots import Snapshots, folder_of
from ..._records.executions import KernelRecords
from ..._runtime.engine import Engine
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
    """For a whole cell, its source."""
    is_whole: bool = False
    variable: str | None = None
    """The value that it restores."""
    doubt: str | None = None
    """Its first line that does more than set up."""
    is_new: bool = False


def from_the_page(setup: Sequence[CodeCell]) -> list[SetUpStep]:
    """With no record of the kernel, its set-up cells are run whole."""
    unresolved_tasks = more_than_set_up(setup)
    return [SetUpStep(c, c.source.strip(), True, doubt=unresolved_tasks.get(c.id)) for c in setup]


def from_the_record(engines: Sequence[Engine], cells: Sequence[CodeCell]) -> list[SetUpStep] | None:
    """None if there is no record of the kernel that the unfinished runs last had."""
    found: list[list[SetUpStep]] = []
    for engine in engines:
        if (needs := needs_of(engine)).agents:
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
                doubt = describe(step.unresolved_tasks[0]) if step.unresolved_tasks else None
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
