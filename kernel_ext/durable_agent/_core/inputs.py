"""The names of inputs, and the rule that a call's own changes make nothing out of date."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from enum import StrEnum

from .data import shorten
from .input_events import Change

ABSENT = "absent"
"""In place of a hash, for a variable or a file that does not exist."""
DEFINITION = ""
"""In place of a tool's name, for the inputs of hooks, validators and a workflow's own code."""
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
"""An unfinished run and an approval are bound to these. They continue with new code."""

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
    """The notebook's variable, if the input is one. Others have a dot or an `@scope`."""
    kind, _, rest = name.partition(":")
    return rest if kind in (Kind.VALUE, Kind.CODE, Kind.TYPE) and rest.isidentifier() else None


def label_of(name: str) -> str:
    kind, _, rest = name.partition(":")
    if kind in (Kind.VALUE, Kind.CODE):
        rest = rest.partition("@")[0]
    return next((text for each, text in _LABELS.items() if each == kind), "`{}`").format(
        shorten(rest, 120)
    )


def labels_of(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(label_of, names)))


def in_words(labels: Sequence[str]) -> str:
    """Such as "`a`, `b` and `c`"."""
    if len(labels) > MOST_NAMED:
        labels = [*labels[: MOST_NAMED - 1], f"{len(labels) - MOST_NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(labels[:-1]), *labels[-1:]]))


class ChangeGraph:
    """For each input, which of its hashes calls have turned into which."""

    def __init__(self) -> None:
        self._before: dict[tuple[str, str], set[str]] = defaultdict(set)
        self.rebound: set[str] = set()
        """The names that some change has given another object."""

    def add(self, changes: Iterable[Change]) -> None:
        for change in changes:
            self._before[change.name, change.after].add(change.before)
            if change.rebound:
                self.rebound.add(change.name)

    def leading_to(self, name: str, present: str) -> set[str]:
        """The hashes from which recorded changes lead to this one."""
        found, waiting = {present}, [present]
        while waiting:
            new = self._before.get((name, waiting.pop()), set()) - found
            found |= new
            waiting += new
        return found


def follow(present: str, changes: Iterable[Change]) -> list[Change]:
    """The changes of one input that lead on from a hash, in order. Each is used once."""
    unused: dict[str, deque[Change]] = defaultdict(deque)
    for change in changes:
        unused[change.before].append(change)
    chain = []
    while unused[present]:
        chain.append(change := unused[present].popleft())
        present = change.after
    return chain
