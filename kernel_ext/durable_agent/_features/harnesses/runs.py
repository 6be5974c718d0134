"""Tracks which harness program serves which session, and passes the steps' results to it.

This is the commit loop's side of harnesses. The program's side is in `link.py`.
"""

import asyncio
import itertools
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from ..._core import events as e
from ..._core import harness_steps
from ..._core.harness_steps import PROVIDER, UNASKED, News
from ..._core.mirrors import Mirror
from ..._core.settings import ModelSpec
from ..._core.state import Run, SessionState, Step
from ..._integrations.models.harness import Harness, ToolResult
from ..._integrations.models.interface import Completion, ModelError, Request
from ..._threads import event_loop
from ..._tools.interface import Interrupted
from .link import LOOP, HarnessLink, Stopped

if TYPE_CHECKING:
    from ..._runtime.engine import Engine

T = TypeVar("T")


class HarnessModel:
    """Takes the place of an agent's model. A `Turn` makes each of its model steps."""

    def __init__(self, harness: Harness) -> None:
        self.harness = harness

    @property
    def spec(self) -> ModelSpec:
        # The folder is stored as the address. So changing it makes no answer out of date, but an
        # unfinished run asks before it continues.
        name, folder = self.harness.name, str(self.harness.cwd)
        options = dict(self.harness.settings)
        return ModelSpec(provider=PROVIDER, name=name, address=folder, options=options)

    def complete(self, request: Request, on_text: Callable[[str], None]) -> Completion:
        why = "keeps its own context, so it cannot be summarised, or put through crash_test"
        raise ModelError(f"{self.harness.name} {why}.", "fatal")


@dataclass(frozen=True)
class Turn:
    """The model for one step of a harness: it lets the program continue until its next reply."""

    spec: ModelSpec
    link: HarnessLink
    new_events: News

    async def complete(self, request: Request, on_text: Callable[[str], None]) -> Completion:
        return await _on_its_loop(self.link.turn(self.new_events, on_text))


async def _on_its_loop(work: Coroutine[Any, Any, T]) -> T:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, event_loop(LOOP)))


class HarnessRuns:
    def __init__(self, engine: "Engine") -> None:
        self._engine, self._ledger = engine, engine.ledger
        self._links: dict[str, tuple[str, HarnessLink]] = {}
        """For each session, the id of the run that the link serves, and the link."""

    def turn(
        self, state: SessionState, run: Run, step: Step, model: HarnessModel, request: Request
    ) -> Turn:
        """Prepare a model step, with the running program if possible, or else with a new start."""
        harness = model.harness
        new_events = harness_steps.news_for(state, step, harness.name)
        served, link = self._links.get(state.id, (None, None))
        is_at_work = link is not None and link.is_continuing and served == run.id
        if link is None or not is_at_work or harness_steps.has_words_for(state, step):
            self.stop(state.id)
            before, link = link, self._new_link(state, harness, request)
            self._links[state.id] = (run.id, link)
            link.after = before
        return Turn(model.spec, link, new_events)

    def _new_link(self, state: SessionState, harness: Harness, request: Request) -> HarnessLink:
        session, mirror = state.id, state.mirrors.get(harness.name) or Mirror()
        numbers = itertools.count(mirror.count + 1)

        async def store(name: str, text: str, replace: bool) -> None:
            event = e.HistoryMirrored(harness=harness.name, name=name, text=text, replace=replace)
            stored, number = Future[bool](), next(numbers)
            stored.set_running_or_notify_cancel()
            self._engine.loop.post(lambda: write(event, number, stored))
            if not await asyncio.wrap_future(stored):
                raise Stopped(f"{harness.name} has been stopped.")

        def write(event: e.HistoryMirrored, number: int, stored: Future[bool]) -> None:
            if is_current := not link.is_stopped:
                known = self._ledger.state_of(session).mirrors.get(harness.name)
                if not known or known.count < number:  # a commit that raised may have stored it
                    self._ledger.write(session, event)
            self._ledger.after_commit(lambda: stored.set_result(is_current))

        history = {name: "".join(texts) for name, texts in mirror.parts.items()}
        link = HarnessLink(harness, request, history, store)
        return link

    def outcome_if_skipped(self, state: SessionState, step: Step) -> e.StepEnded | None:
        """Return the outcome of a call that the program will not make, or None if it will."""
        _, link = self._links.get(state.id, (None, None))
        is_asked = link and link.is_asking(harness_steps.call_of(state, step).get("id", ""))
        if step.name == UNASKED or (is_asked and step.input == step.proposed):
            return None
        return harness_steps.not_made(step)

    async def make(self, session: str, number: int) -> ToolResult:
        """Let the program make a step's call.

        Runs on the tools' loop, after the intent's commit.
        """

        def find() -> tuple[dict[str, Any], HarnessLink | None]:
            state = self._ledger.state_of(session)
            link = self._links.get(session, (None, None))[1]
            return harness_steps.call_of(state, state.step(number)), link

        call, link = self._engine.loop.read(find)
        if call["name"] == UNASKED:
            return ToolResult(call["extra"]["result"], call["extra"]["is_error"])
        if link is None:
            raise Interrupted("The harness stopped as the call began.")
        return await _on_its_loop(link.permit(call["id"]))

    def stop(self, session: str, *, forget: bool = False) -> None:
        if found := self._links.get(session):
            found[1].stop()
            if forget:
                del self._links[session]

    def end_run(self, session: str, run: str) -> None:
        if self._links.get(session, (None, None))[0] == run:
            self.stop(session)

    def clear(self) -> None:
        for session in list(self._links):
            self.stop(session, forget=True)
