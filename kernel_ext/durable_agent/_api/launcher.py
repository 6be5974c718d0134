"""`Launcher`: the base class of `Agent` and `Workflow`. It turns requests into runs and batches."""

import math
import os
from dataclasses import replace
from typing import Any, Literal

from .._core.data import Json, digest
from .._core.errors import InvalidInput
from .._core.matching import Cell
from .._features.batches import mapping
from .._features.sessions import prompts
from .._features.sessions.branches import checked_name
from .._features.sessions.submissions import Prompt, SubmitResult
from .._features.workflows.instance import WorkflowInstance
from .._runtime import commands
from .._runtime.agents import Definition, registry
from .._runtime.calls import current_attempt
from .._runtime.engine import Engine, engines
from .._secrets.known import learn_folder
from .._storage.address import Address
from .._storage.custom.interface import Store
from .._tools.caller import caller_of
from . import batch_input, host
from .batch import Batch
from .child_run import ChildRun
from .journal import Journal
from .run import Run
from .session import Session

MOST_CONCURRENCY = 10_000

OnChange = Literal["rerun", "keep"]


def is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < math.inf


def checked_on_change(value: Any) -> OnChange:
    if value not in ("rerun", "keep"):
        raise InvalidInput(f'on_change is "rerun" or "keep", not {value!r}.')
    return "keep" if value == "keep" else "rerun"


class Launcher:
    _kind: str
    on_change: OnChange

    def __init__(
        self, name: str, journal: Journal | Store | Address | str | os.PathLike[str] | None
    ) -> None:
        self._name = name
        self._cell: str | None = None
        self._journal = journal if isinstance(journal, Journal | None) else host.resolve(journal)

    @property
    def name(self) -> str:
        return self._name

    def __as_input__(self) -> tuple[str, None]:
        """Return what represents this object among the inputs of code that uses it.

        Only the name counts, because the runs that such code starts are child runs, which record
        their own inputs.
        """
        return self.name, None

    def _definition(self) -> Definition:
        raise NotImplementedError

    def _request(self, item: Any) -> tuple[str, list[dict[str, Json]]]:
        """The text and the attachments for an item of a batch."""
        raise NotImplementedError

    def _announce(self) -> None:
        """Register this definition, so that runs that were waiting for it can continue."""
        learn_folder()
        path = self._journal.path if isinstance(self._journal, Journal) else self._journal
        cell = host.current().defining(self.name)
        self._cell = self._cell or cell
        registry.define(self, path, host.current().execution)
        for engine in engines():
            engine.reconsider()

    def _open(self) -> Engine:
        if isinstance(self._journal, Journal):
            return self._journal._engine
        return Journal._at(self._journal or host.current().journal())._engine

    def _launch(
        self,
        text: str,
        items: list[dict[str, Json]],
        session: Session | str | None,
        request_id: str | None,
        fresh: bool,
        *,
        magic: bool = False,
        rewinds: bool = False,
    ) -> Run:
        is_handle = isinstance(session, Session)
        name = None if is_handle or session is None else checked_name(session, "A session's name")
        request_id = None if request_id is None else checked_name(request_id, "request_id")
        learn_folder()
        self._definition()
        if isinstance(caller := caller_of(self, self.name), WorkflowInstance):
            if isinstance(session, Session) and session._engine is not caller.engine:
                raise InvalidInput("A workflow's children are in its own journal. That one is not.")
            name = session.name if isinstance(session, Session) else name
            return ChildRun(caller, self, text, items=items, session=name, request_id=request_id)

        here, attempt = host.current(), current_attempt.get()
        if isinstance(session, Session):
            engine = session._engine
        elif attempt and attempt.engine:
            engine = attempt.engine
        else:
            engine = self._open()
        if attempt and request_id is None:
            # With this id, a tool that runs again after a crash finds the runs that it started.
            attempt.prompts += 1
            request_id = f"{attempt.key}/{attempt.prompts}/{digest(text)[:8]}"
        requester = here.requester(magic=magic)
        prompt = Prompt(
            self,
            text,
            replace(requester, on_page=rewinds) if isinstance(requester, Cell) else requester,
            here.execution,
            session_name=name,
            session_id=session._id if isinstance(session, Session) else None,
            request_id=request_id,
            fresh=fresh,
            rewinds=rewinds,
            items=items,
            owner=(attempt.session, attempt.step) if attempt and attempt.engine is engine else None,
            keeps=self.on_change == "keep",
        )
        if attempt is None:
            here.before_prompt(engine.path, prompt.text)
        return self._submit(engine, prompt)

    def _submit(self, engine: Engine, prompt: Prompt) -> Run:
        results: list[SubmitResult] = []

        def stop() -> None:
            for submitted in results:
                commands.stop(engine, *engine.locate(submitted.session, submitted.run))

        try:
            if prompt.owner:
                engine.loop.call(lambda: results.append(prompts.submit(engine, prompt)))
            else:
                review = prompts.review_for(engine, prompt)
                review.carry_out(lambda: results.append(prompts.submit(engine, prompt, review)))
            run = Run._of_submission(engine, results[0])
            host.current().show(run, results[0])
        except KeyboardInterrupt:
            engine.loop.call(stop)  # jobs run in order, so this runs after the submit
            raise
        return run

    def _map(
        self,
        given: object,
        name: str | None,
        concurrency: int,
        cost_budget: float | None,
        on_change: mapping.OnChange,
        fresh: bool,
    ) -> Batch:
        if caller_of(self, self.name):
            raise InvalidInput(f"In a workflow, call {self.name}.start() for each item, not map().")
        if type(concurrency) is not int or not 1 <= concurrency <= MOST_CONCURRENCY:
            most = f"{MOST_CONCURRENCY:,}"
            raise InvalidInput(f"concurrency is a number from 1 to {most}, not {concurrency!r}.")
        if cost_budget is not None and not is_amount(cost_budget):
            raise InvalidInput(f"cost_budget is in US dollars, above zero, not {cost_budget!r}.")
        if on_change not in (None, "rerun", "keep"):
            raise InvalidInput(f'on_change is "rerun", "keep" or None, not {on_change!r}.')
        learn_folder()
        is_named = name is not None or current_attempt.get() is not None
        name = self.name if name is None else checked_name(name, "A batch's name", 900)
        prefix = f"batch/{digest([self._kind, name])[:12]}/"
        index, items = batch_input.read(given, prefix, self._request)
        here, attempt = host.current(), current_attempt.get()
        engine = (attempt and attempt.engine) or self._open()
        if items and attempt is None:
            here.before_prompt(engine.path, items[0].text)
        on_change = on_change or ("keep" if self.on_change == "keep" else None)
        options = (concurrency, cost_budget, on_change, here.requester(), here.execution, fresh)
        return Batch(engine, mapping.Order(self, name, prefix, items, *options, is_named), index)
