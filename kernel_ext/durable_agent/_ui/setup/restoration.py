"""Decides which statements of a dead kernel must run again, and which values are restored.

The search starts at the agents of the unfinished runs, and follows names backwards through the
kernel's record. It stops at each value that has a snapshot.
"""

import ast
import builtins
import copy
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from ..._core.data import digest
from ..._records.executions import KernelRecord, RanStatement
from .choice import ALWAYS_USED, CodeCell, imports_of, touches
from .names import ANY_NAME, Names, follow_calls, names_of
from .plain import Judge
from .syntax import statements

Snapshot = Callable[[str], Collection[str] | None]
"""Returns the names that a variable's snapshot needs, or None if the variable has no snapshot."""

_ALWAYS_BIND = (
    *(ast.Assign, ast.AnnAssign, ast.Import, ast.ImportFrom),
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef),
)


@dataclass(frozen=True)
class Step:
    """One step of a restoration: run a statement, run a whole cell, or restore a value."""

    cell: CodeCell | None = None
    statement: ast.stmt | None = None
    variable: str | None = None
    not_plain: tuple[ast.stmt, ...] = ()
    """The step's statements that do more than set-up."""
    is_new: bool = False
    """The statement has been edited since the dead kernel ran it."""


@dataclass(frozen=True)
class _Statement:
    cell: CodeCell
    node: ast.stmt
    names: Names
    agents: Sequence[str] = ()
    is_new: bool = False


@dataclass
class _Choice:
    statements: set[int] = field(default_factory=set)
    values: dict[str, int] = field(default_factory=dict)
    """The variables to restore, each with the position of the first statement that needs it."""
    asked: set[tuple[str, int]] = field(default_factory=set)


def digest_of(statement: ast.stmt) -> str:
    return digest(ast.dump(statement))[:16]


def restoration(
    cells: Sequence[CodeCell],
    record: KernelRecord,
    snapshot: Snapshot,
    agents: Collection[str],
    wanted: Collection[str],
    *,
    other_agents: bool = True,
) -> list[Step] | None:
    """Return the steps that restore `agents`.

    The result is None if the notebook no longer has a statement that built one of them. `wanted`
    names the variables that the runs are known to need. Environment variables start with `$`.
    """
    search = _Search(cells, record, snapshot)
    builders = search.builders()
    needed = [place for place in builders if {*search.trace[place].agents} & {*agents}]
    if not needed:
        return None
    search.begin(needed, wanted)
    if other_agents:
        for place in builders:
            search.add_if_plain(place)
    return search.steps()


class _Search:
    def __init__(self, cells: Sequence[CodeCell], record: KernelRecord, snapshot: Snapshot) -> None:
        self._cells, self._imports, self._snapshot = cells, imports_of(cells), snapshot
        self.trace = [*self._trace(record.statements)]
        self._functions = follow_calls([each.names for each in self.trace])
        self._unsafe = {*record.unsafe}
        self._choice = _Choice()

    def _trace(self, ran: Sequence[RanStatement]) -> Iterator[_Statement]:
        """Find the recorded statements in the cells. An edited definition replaces the old one."""
        on_page: list[tuple[str, CodeCell, ast.stmt, bool]] = []
        for cell in self._cells:
            body = statements(cell.source) or ()
            on_page += [(digest_of(node), cell, node, node is body[-1]) for node in body]
        by_digest = {entry[0]: entry for entry in reversed(on_page)}
        known = {each.digest for each in ran}
        binders = {
            name: entry
            for entry in sorted(on_page, key=lambda entry: entry[0] in known)
            for name in names_of(entry[2], self._imports, displayed=entry[3]).binds
        }
        for each in ran:
            found = by_digest.get(each.digest) or next(map(binders.get, each.binds), None)
            if found is None:
                continue
            mark, cell, node, is_last = found
            if mark == each.digest or Judge(self._imports).statement(node) or each.agents:
                names = names_of(node, self._imports, displayed=is_last)
                names.changes |= {f"${variable}" for variable in each.variables}
                yield _Statement(cell, node, names, each.agents, mark not in known)

    def builders(self) -> list[int]:
        """The position in the trace of the last execution of each statement that built an agent."""
        places = {id(each.node): place for place, each in enumerate(self.trace) if each.agents}
        return sorted(places.values())

    def begin(self, builders: Sequence[int], wanted: Collection[str]) -> None:
        end, always = len(self.trace), {"$OPENAI_API_KEY", *wanted}
        first = {id(each.node): place for place, each in reversed([*enumerate(self.trace)])}
        for place, each in enumerate(self.trace):
            names = each.names
            always.update(filter(ALWAYS_USED.fullmatch, names.changes))
            if names.is_service:
                always |= names.binds
            is_future = any(m.startswith("__future__.") for m in names.imports.values())
            if names.loads_us or (
                (is_future or each.cell.chosen) and first[id(each.node)] == place
            ):
                self._choose(place)
        for place in builders:
            self._choose(place)
        for name in sorted(always):
            self._provide(name, end)

    def add_if_plain(self, place: int) -> None:
        """Also restore an agent with no unfinished run, unless the user would have to be asked."""
        before = copy.deepcopy(self._choice)
        questions = self._count_questions()
        self._choose(place)
        if self._count_questions() > questions:
            self._choice = before

    def _count_questions(self) -> int:
        return sum(bool(step.not_plain or step.is_new) for step in self.steps())

    def _called(self, names: Names) -> set[str]:
        seen, waiting = set[str](), set(names.calls)
        while waiting := waiting - seen:
            seen |= waiting
            waiting = {
                n for name in waiting & self._functions.keys() for n in self._functions[name].calls
            }
        return seen

    def _choose(self, place: int) -> None:
        each, end = self.trace[place], len(self.trace)
        called = self._called(each.names)
        is_barred = each.cell.chosen is False or (called & self._unsafe and not each.cell.chosen)
        if place in self._choice.statements or is_barred:
            return
        self._choice.statements.add(place)
        for name in sorted(each.names.reads):
            self._provide(name, place)
        for function in sorted(called & self._functions.keys()):
            for name in sorted(self._functions[function].reads):
                self._provide(name, place, may_be_later=True)
        later = each.names.when_called.reads if each.names.when_called else ()
        for name in sorted({*later, *(each.names.binds if each.agents else ())}):
            self._provide(name, end)

    def _provide(self, name: str, place: int, *, may_be_later: bool = False) -> None:
        """Choose the snapshot or statements that give `name` the value that it had at `place`.

        With `may_be_later`, the name's last value is good enough, because a function may only be
        passing it to a tool.
        """
        choice, trace = self._choice, self.trace
        if (name, place) in choice.asked:
            return
        choice.asked.add((name, place))
        is_last = may_be_later or not any(name in each.names.binds for each in trace[place:])
        if is_last and name.isidentifier() and (needs := self._snapshot(name)) is not None:
            choice.values[name] = min(place, choice.values.get(name, place))
            for needed in needs:
                self._provide(needed, place)
            return
        for earlier in reversed(range(place)):
            names = trace[earlier].names
            if name in names.binds or touches(names.changes, name):
                self._choose(earlier)
            if name in names.binds and isinstance(trace[earlier].node, _ALWAYS_BIND):
                return
        is_unbound = name.isidentifier() and not any(name in each.names.binds for each in trace)
        if is_unbound and not hasattr(builtins, name):
            for earlier in range(place):
                if ANY_NAME in trace[earlier].names.binds:
                    self._choose(earlier)

    def steps(self) -> list[Step]:
        judge, steps = Judge(self._imports), list[Step]()
        order = {cell.id: place for place, cell in enumerate(self._cells)}
        whole = [cell for cell in self._cells if cell.chosen]
        ran = {each.cell.id for each in self.trace}

        def add_whole(cell: CodeCell) -> None:
            whole.remove(cell)
            not_plain = [
                node for node in statements(cell.source) or () if not judge.statement(node)
            ]
            steps.append(Step(cell, not_plain=tuple(not_plain)))

        for place in [*sorted(self._choice.statements), len(self.trace)]:
            is_end = place == len(self.trace)
            for cell in [cell for cell in whole if cell.id not in ran]:
                if is_end or order[cell.id] < order[self.trace[place].cell.id]:
                    add_whole(cell)
            values = sorted(name for name, first in self._choice.values.items() if first == place)
            steps += [Step(variable=name) for name in values]
            if is_end:
                break
            each = self.trace[place]
            if each.cell in whole:
                add_whole(each.cell)
            elif not each.cell.chosen:
                not_plain = () if judge.statement(each.node) else (each.node,)
                if not (each.is_new and not_plain):
                    steps.append(Step(each.cell, each.node, None, not_plain, each.is_new))
        return steps
