"""All that differs between a script and a kernel."""

import contextlib
import functools
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from .._core.errors import InvalidInput
from .._records import journal_places
from .._storage.address import Address, Elsewhere, address_of, is_url, parse_url
from .._storage.custom.interface import Store

if TYPE_CHECKING:
    from .._core.matching import Cell, RequestSource
    from .._features.sessions.submissions import SubmitResult
    from .batch import Batch
    from .run import Run

JOURNAL_VARIABLE = "DURABLE_AGENT_JOURNAL"
DEFAULT_JOURNAL = "durable_agent.duckdb"


class Host(Protocol):
    @property
    def interactive(self) -> bool:
        """Code is redefined as it goes."""

    @property
    def waits_alone(self) -> bool:
        """While this thread blocks, no click can arrive."""

    @property
    def hears_clicks_in_await(self) -> bool: ...

    @property
    def execution(self) -> int:
        """Counts the cells that have been run."""

    def defining(self, agent: str) -> str | None:
        """Called when an agent is built or changed. Returns the id of the running cell."""

    def prompt_in(self, cell: str | None) -> "tuple[Cell, object] | None":
        """A cell of the page, with its `%%agent` prompt if the screen is known to show one."""

    def journal(self) -> Address:
        """Where an agent that names no journal writes."""

    def requester(self, *, magic: bool = False) -> "RequestSource": ...

    def before_prompt(self, journal: Address, text: str) -> None:
        """The last chance to refuse, with nothing spent."""

    def show(self, run: "Run", submitted: "SubmitResult | None") -> None:
        """Called when a run is started or resumed, before anything waits for it."""

    def waiting_for(self, run: "Run") -> None: ...

    def waiting_for_batch(self, batch: "Batch", *, over: bool) -> None:
        """Called now and then while something waits, and when that is over."""

    def display(self, handle: object) -> None:
        """Show a run, a session or a batch that is the value of a cell."""

    def show_batch(self, batch: "Batch") -> None: ...


def resolve(path: object, folder: Path | None = None) -> Address:
    """A relative path starts from `folder`, or else from the working folder."""
    if isinstance(path, Elsewhere):
        return path
    if isinstance(path, Store) and not isinstance(path, type):
        return address_of(path)
    if isinstance(path, str | os.PathLike) and is_url(str(path)):
        return parse_url(str(path))
    if not isinstance(path, str | os.PathLike) or not str(path).strip() or "\0" in str(path):
        raise InvalidInput(
            f"A journal is a Journal or the path of a file, not {path!r}. It may also be a URL, "
            "or a Store: an object with name, acquire(), release(), read() and append()."
        )
    if str(path) == ":memory:":
        raise InvalidInput("A journal is a file on this machine. Give its path.")
    return journal_places.follow(((folder or Path()) / Path(path).expanduser()).resolve())


def journal_from_environment(folder: Path | None = None) -> Address | None:
    named = os.environ.get(JOURNAL_VARIABLE)
    return resolve(named, folder) if named else None


class ScriptHost:
    interactive = False
    waits_alone = False
    hears_clicks_in_await = False
    execution = 0

    def __init__(self) -> None:
        self._told = False
        self.folder: Path | None = None
        """The working folder at the first use of a journal. `os.chdir` does not move it."""

    def defining(self, agent: str) -> None:
        return None

    def prompt_in(self, cell: str | None) -> None:
        return None

    def journal(self) -> Address:
        self.folder = folder = self.folder or Path.cwd()
        return journal_from_environment(folder) or resolve(DEFAULT_JOURNAL, folder)

    def requester(self, *, magic: bool = False) -> "RequestSource":
        from .._core.matching import Script

        return Script()

    def before_prompt(self, journal: Address, text: str) -> None:
        self.folder = self.folder or Path.cwd()

    def show(self, run: "Run", submitted: "SubmitResult | None") -> None:
        if submitted is None:
            return
        log = logging.getLogger("durable_agent")
        if submitted.from_journal and submitted.prompt.request_id is None and not self._told:
            self._told = True
            log.warning(
                "The last attempt of this script did not end well, so its answers come from %s. "
                "For new ones, pass fresh=True.",
                run._engine.path.name,
            )
        for notice in submitted.notices:
            log.log(logging.WARNING if notice.level == "warning" else logging.INFO, notice.text)

    def waiting_for(self, run: "Run") -> None:
        pass

    def show_batch(self, batch: "Batch") -> None:
        pass

    def waiting_for_batch(self, batch: "Batch", *, over: bool) -> None:
        if sys.stderr and sys.stderr.isatty():
            print(f"\r{batch._progress().text}\x1b[K", end="\n" * over, file=sys.stderr, flush=True)

    def display(self, handle: object) -> None:
        print(repr(handle))


_make: Callable[[], Host] = ScriptHost
_borrowed: ContextVar[Host | None] = ContextVar("durable_agent_host", default=None)


@functools.cache
def _installed() -> Host:
    return _make()


def current() -> Host:
    return _borrowed.get() or _installed()


@contextlib.contextmanager
def borrowed(other: Host) -> Iterator[None]:
    """For this thread, during the block."""
    token = _borrowed.set(other)
    try:
        yield
    finally:
        _borrowed.reset(token)


def choose_again() -> None:
    """Each test of a suite is a script of its own, often in a folder of its own."""
    if isinstance(here := _installed(), ScriptHost):
        here.folder = None


def install(make: Callable[[], Host]) -> None:
    """The host is made on first use, so that loading the extension imports little."""
    global _make
    _make = make
    _installed.cache_clear()
