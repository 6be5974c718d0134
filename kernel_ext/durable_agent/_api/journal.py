"""`Journal`: the sessions of one DuckDB file, one PostgreSQL database, or one `Store`."""

import contextlib
import logging
import os
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Self, TypeVar
from weakref import WeakSet

from .._core.catalog import SessionEntry
from .._core.errors import InvalidInput, RunFailed
from .._features.children import ownership
from .._features.sessions.branches import checked_name, own_name
from .._features.sessions.purge import purge
from .._runtime import script
from .._runtime.engine import Engine, engine_for
from .._storage.address import Address, Url
from .._storage.custom.interface import Store
from .._storage.log import Query
from .._tools.document import Document
from . import documents, host, search
from .run import Run
from .session import Session
from .step import Step
from .table import Table

if TYPE_CHECKING:
    from .agent import Agent

D = TypeVar("D", bound=Document)

_open: dict[Engine, "WeakSet[Journal]"] = {}
_implicit: dict[Engine, "Journal"] = {}


class Journal:
    """The stored history of sessions. Constructing it opens the journal, or creates it.

    Args:
        path: A file's path, a URL such as `postgresql://user@host/database`, or a `Store`. By
            default, the journal that an agent with no `journal=` writes to.
        accept: Open a journal even if its latest events are missing, as after it was restored from
            a backup. Its unfinished runs are paused. If the journal has disappeared, create a new
            one.
        execute: PostgreSQL only. If False, prompts that are sent through this object are only
            stored, and workers run them.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | Store | Address | None = None,
        *,
        accept: bool = False,
        execute: bool = True,
    ) -> None:
        here = host.current()
        address = here.journal() if path is None else host.resolve(path)
        if type(execute) is not bool:
            raise InvalidInput(f"execute is True or False, not {execute!r}.")
        if not (execute or isinstance(address, Url)):
            raise InvalidInput(
                f"Only a journal on PostgreSQL has workers, and {address.name} is not one. Give a "
                "postgresql:// URL. `durable-agent copy` moves sessions there."
            )
        self._join(address.remote() if isinstance(address, Url) and not execute else address)
        loop, database = self._engine.loop, self._engine.ledger.log
        database.accepting = accept
        try:
            loop.call(lambda: None, create=True, reads=not accept)
        finally:
            database.accepting = False
        if database.notice:
            logging.getLogger("durable_agent").warning(database.notice)
            database.notice = None

    def _join(self, path: Address) -> None:
        self._joined = engine_for(path)
        _open.setdefault(self._joined, WeakSet()).add(self)

    @property
    def _engine(self) -> Engine:
        if self._joined.loop.is_shut:  # this is a child process after os.fork()
            self._join(self._joined.path)
        return self._joined

    @classmethod
    def _at(cls, path: Address) -> "Journal":
        """Return the shared handle for a path. It creates no journal, and is never closed."""
        engine = engine_for(path)
        if engine not in _implicit:
            _implicit[engine] = cls.__new__(cls)
            _implicit[engine]._join(path)
        return _implicit[engine]

    @classmethod
    def _on(cls, engine: Engine) -> "Journal":
        """Return a handle on an engine that no other handle shares, as in another process."""
        journal = cls.__new__(cls)
        journal._joined = engine
        return journal

    @property
    def path(self) -> Address:
        """The `Path` of the journal's file, or an object that identifies its database or store.

        `str()` of that object is the URL without its password, or the store's name.
        """
        return self._engine.path

    def _entries(self) -> list[SessionEntry]:
        return [e for e in self._engine.ledger.catalog.sessions.values() if not e.archived]

    @property
    def sessions(self) -> list[Session]:
        """The sessions that are not archived, oldest first."""
        return [Session(self._engine, e.id) for e in self._engine.loop.read(self._entries)]

    def session(self, name: str) -> Session:
        """Return the session with this name. Raises `NotFound` if there is none.

        On PostgreSQL, an agent's name refers to this notebook's conversation with that agent.
        """
        stored = checked_name(name, "A session's name")
        ledger = self._engine.ledger
        own = own_name(self._engine, stored)

        def find() -> SessionEntry:
            names = ledger.catalog.names
            return names[own] if own in names else ledger.named(stored)

        return Session(self._engine, self._engine.loop.read(find).id)

    def resume(self) -> list[Run]:
        """Continue all unfinished runs concurrently, and block until each ends or needs a person.

        This skips old branches that edits left behind, and forks that were never resumed. On
        PostgreSQL, it also skips the runs of other notebooks and scripts.

        Returns the runs. A failed run does not raise an error here, so check each run's `status`.
        """

        ledger = self._engine.ledger

        def wanted(entry: SessionEntry) -> bool:
            run = ledger.state_of(entry.id).head if entry.unfinished else None
            if run and ownership.belongs_to_another(ledger, ledger.state_of(entry.id), run):
                return False
            if run and not self._engine.coordinator.is_own(ledger.state_of(entry.id), run):
                return False
            untouched = run and run.paused and run.paused.rule.is_side_branch
            return bool(
                run and not untouched and not (entry.old_line_of and run.status != "running")
            )

        def find() -> list[str]:
            ledger.load(entry.id for entry in self._entries() if entry.unfinished)
            return [entry.id for entry in self._entries() if wanted(entry)]

        ids = self._engine.loop.read(find)
        runs = [Session(self._engine, session)._resume_unfinished() for session in ids]
        with contextlib.ExitStack() as stack:
            for run in runs:
                stack.enter_context(run._stoppable())
                host.current().show(run, None)
            for run in runs:
                with contextlib.suppress(RunFailed):
                    run._settle()
        return [run.session._in_the_way(run) for run in runs]

    def search(self, text: str) -> list[Step]:
        """Return the steps that contain the text, ignoring case, from all unarchived sessions."""
        found = search.in_journal(self._engine, search.checked_text(text))
        return [Step(self._engine, session, step) for session, step in found]

    def document(self, document: type[D]) -> D:
        """Return a copy of a document that has `scope="journal"`."""
        return documents.read(self._engine, document, None)

    def edit(self, document: type[D]) -> AbstractContextManager[D]:
        """Change a document that has `scope="journal"`, in a `with` block.

        If the block raises an exception, nothing is stored.
        """
        return documents.edit(self._engine, document, None)

    def sql(self, query: str, parameters: Any = None) -> Table:
        """Run one SELECT over `sessions`, `runs`, `steps`, `events` and `documents`."""
        if not isinstance(query, str):
            raise InvalidInput(f"A query is SQL text, not {query!r}.")
        loop = self._engine.loop
        reader_token = object()

        def borrow() -> Query:
            loop.readers.add(reader_token)
            return self._engine.ledger.log.reader()

        try:
            return Table(*loop.call(borrow, create=True, reads=True).query(query, parameters))
        finally:
            loop.readers.discard(reader_token)
            loop.later(0, lambda: None)  # wake the loop, which can now release the file

    def load(
        self,
        path: str | os.PathLike[str],
        *,
        name: str | None = None,
        agent: "Agent | str | None" = None,
    ) -> Session:
        """Import an exported session, or a list of OpenAI messages. Unfinished runs are paused.

        If the journal already has that session, the existing session is returned unchanged.

        Args:
            path: A JSON Lines file. A list of messages may also be a JSON file.
            name: The name of the new session. By default, the exported session's name, or the
                file's name for a list of messages.
            agent: For a list of messages, the agent that `resume()` continues with, or its name. By
                default, the agent that has the same name as the session.
        """
        from .._transfer import files

        if agent is None or isinstance(agent, str):
            return Session(self._engine, files.load(self._engine, path, name, agent))
        if getattr(agent, "_kind", None) != "agent":
            raise InvalidInput(f"agent= takes an Agent or its name, not {agent!r}.")
        session = Session(self._engine, files.load(self._engine, path, name, agent.name))
        bind, execution = self._engine.scheduler.bind, host.current().execution
        session._call(lambda state: state.head and bind(state.id, state.head.id, agent, execution))
        return session

    def purge(self) -> None:
        """Permanently erase archived sessions, except the history that a fork still needs."""
        purge(self._engine)

    def close(self) -> None:
        """Give approved and running calls a limited time to finish, and release the journal.

        If another handle in this process has the journal open, the runs are not affected.
        """
        others = _open.get(self._engine, WeakSet())
        others.discard(self)
        if others:
            self._engine.loop.release_file()
        else:
            self._engine.close(failed=script.is_failing())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        remote = isinstance(self.path, Url) and not self.path.execute
        options = ", execute=False" if remote else ""
        return f"Journal({str(self.path)!r}{options})"
