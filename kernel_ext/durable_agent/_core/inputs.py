"""The names and labels of inputs, and the changes that calls make to their own inputs.

Those changes are tracked so that they do not make a result out of date.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from enum import StrEnum

from .data import shorten
from .input_events import Change

ABSENT = "absent"
"""Used instead of a hash for a variable or a file that does not exist."""
DEFINITION = ""
"""Used instead of a tool's name for the inputs of hooks, validators and a workflow's own code."""
MOST_NAMED = 4


class Kind(StrEnum):
    """The part of an input's name before the colon. The values are stored."""

    CODE = "code"
    VALUE = "value"
    TYPE = "type"
    ENVIRONMENT = "env"
    FILE = "file"
    FOLDER = "folder"
    DECLARED = "depends_on"


STATE = (Kind.VALUE, Kind.ENVIRONMENT, Kind.DECLARED)
"""The kinds of input that an unfinished run or an approval depends on. Code is not among them."""

_LABELS = {
    Kind.CODE: "the code of `{}`",
    Kind.TYPE: "the type of `{}`",
    Kind.ENVIRONMENT: "`${}`",
    Kind.FILE: "the file `{}`",
    Kind.FOLDER: "the folder `{}`",
    Kind.DECLARED: "what `{}` depends on",
}


def kind_of(name: str) -> str:
    return name.partition(":")[0]


def variable_of(name: str) -> str | None:
    """The name of the notebook variable, if the input is one. Other names have `.` or `@scope`."""
    kind, _, rest = name.partition(":")
    return rest if kind in (Kind.VALUE, Kind.CODE, Kind.TYPE) and rest.isidentifier() else None


def label_of(name: str) -> str:
    kind, _, rest = name.partition(":")
    if kind in (Kind.VALUE, Kind.CODE):
        rest = rest.partition("@")[0]
    template = next((text for each, text in _LABELS.items() if each == kind), "`{}`")
    return template.format(shorten(rest, 120))


def labels_of(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(label_of, names)))


def in_words(labels: Sequence[str]) -> str:
    """Join labels into a phrase, such as "`a`, `b` and `c`"."""
    if len(labels) > MOST_NAMED:
        labels = [*labels[: MOST_NAMED - 1], f"{len(labels) - MOST_NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(labels[:-1]), *labels[-1:]]))


class ChangeGraph:
    """The changes that calls made to each input, as edges from one hash to another."""

    def __init__(self) -> None:
        self._before: dict[tuple[str, str], set[str]] = defaultdict(set)
        self.rebound: set[str] = set()
        """The names that a change has bound to another object."""

    def add(self, changes: Iterable[Change]) -> None:
        for change in changes:
            self._before[change.name, change.after].add(change.before)
            if change.rebound:
                self.rebound.add(change.name)

    def leading_to(self, name: str, present: str) -> set[str]:
        """`present`, and every hash from which the recorded changes lead to it."""
        found, waiting = {present}, [present]
        while waiting:
            new = self._before.get((name, waiting.pop()), set()) - found
            found |= new
            waiting += new
        return found


def follow(present: str, changes: Iterable[Change]) -> list[Change]:
    """The chain of one input's changes that starts at `present`. Each change is used only once."""
    unused: dict[str, deque[Change]] = defaultdict(deque)
    for change in changes:
        unused[change.before].append(change)
    chain = []
    while unused[present]:
        chain.append(change := unused[present].popleft())
        present = change.after
    return chain
