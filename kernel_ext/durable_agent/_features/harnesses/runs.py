"""Tracks which harness program serves which session, and passes the steps' results to it.

This is the commit loop's side of harnesses. The program's side is in `link.py`.
"""

import asyncio
import itertools
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from ..._core import events as e
from ..._core.actions import Action, Position
from ..._core.settings import HARNESS, ModelSpec
from ..._core.state import Run, SessionState, Step
from ..._integrations.models.harness import Harness, ToolResult
from ..._integrations.models.interface import Completion, ModelError, Request
from ..._runtime.calls import CallScope, RunningAttempt
from ..._runtime.engine import Ending, Engine
from ..._runtime.interfaces import Interceptor, Turn
from ..._threads import event_loop
from ..._tools.interface import Interrupted
from ..agent.attempt import ModelAttempt
from ..sandboxes.interceptor import Sandboxes
from . import harness_steps
from .harness_steps import UNASKED, Updates
from .link import LOOP, HarnessLink, Stopped
from .mirrors import Mirror, Mirrors

T = TypeVar("T")


class HarnessModel:
    """Takes the place of an agent's model. A `_Turn` makes each of its model steps."""

    def __init__(self, harness: Harness) -> None:
        self.harness = harness

    @property
    def spec(self) -> ModelSpec:
        # The folder is stored as the address. So changing it makes no answer out of date, but an
        # unfinished run asks before it continues.
        name, folder = self.harness.name, str(self.harness.cwd)
        options = dict(self.harness.settings)
        return ModelSpec(provider=HARNESS, name=name, address=folder, options=options)

    def complete(self, request: Request, on_text: Callable[[str], None]) -> Completion:
        why = "keeps its own context, so it cannot be summarised, or put through crash_test"
        raise ModelError(f"{self.harness.name} {why}.", "fatal")


@dataclass(frozen=True)
class _Turn:
    """The model for one step of a harness: it lets the program continue until its next reply."""

    spec: ModelSpec
    link: HarnessLink
    updates: Updates

    async def complete(self, request: Request, on_text: Callable[[str], None]) -> Completion:
        return await _on_its_loop(self.link.turn(self.updates, on_text))


async def _on_its_loop(work: Coroutine[Any, Any, T]) -> T:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, event_loop(LOOP)))


class Harnesses(Interceptor):
    kinds = ("model", "tool")

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._cache = engine.cache
        self._links: dict[str, tuple[str, HarnessLink]] = {}
        """For each session, the id of the run that the link serves, and the link."""

    @staticmethod
    def before_step(here: Position, step: Step) -> Action | None:
        return harness_steps.at_gate(here, step)

    def may_start(self, turn: Turn, step: Step) -> bool:
        """End a call of the harness's own tool that the program will not make."""
        if not harness_steps.is_own_tool(turn.agent.spec, step):
            return True
        _, link = self._links.get(turn.state.id, (None, None))
        is_asked = link and link.is_asking(harness_steps.call_of(turn.state, step).get("id", ""))
        if step.name == UNASKED or (is_asked and step.input == step.proposed):
            return True
        turn.write(harness_steps.not_made(step))
        return False

    def around(self, turn: Turn, step: Step, attempt: RunningAttempt) -> CallScope | None:
        if isinstance(attempt, ModelAttempt) and isinstance(model := attempt.model, HarnessModel):
            attempt.use(self._turn(turn.state, turn.run, step, model, attempt.request))
        if turn.agent.spec.has_harness and (found := self._links.get(turn.state.id)):
            is_its_own = step.kind == "model" or harness_steps.is_own_tool(turn.agent.spec, step)
            return found[1].folder.scope(step.number) if found[1].folder and is_its_own else None
        return None

    def _turn(
        self, state: SessionState, run: Run, step: Step, model: HarnessModel, request: Request
    ) -> _Turn:
        """Prepare a model step, with the running program if possible, or else with a new start."""
        harness = model.harness
        updates = harness_steps.updates_for(state, step, harness.name)
        served, link = self._links.get(state.id, (None, None))
        is_at_work = link is not None and link.is_continuing and served == run.id
        if link is None or not is_at_work or harness_steps.has_words_for(state, step):
            self._stop(state.id)
            before, link = link, self._new_link(state, harness, request)
            self._links[state.id] = (run.id, link)
            link.after = before
        return _Turn(model.spec, link, updates)

    def _new_link(self, state: SessionState, harness: Harness, request: Request) -> HarnessLink:
        session, mirror = state.id, Mirrors.of(state).by_harness.get(harness.name) or Mirror()
        numbers = itertools.count(mirror.count + 1)

        async def store(name: str, text: str, replace: bool) -> None:
            event = e.HistoryMirrored(harness=harness.name, name=name, text=text, replace=replace)
            stored, number = Future[bool](), next(numbers)
            stored.set_running_or_notify_cancel()
            self.engine.loop.post(lambda: write(event, number, stored))
            if not await asyncio.wrap_future(stored):
                raise Stopped(f"{harness.name} has been stopped.")

        def write(event: e.HistoryMirrored, number: int, stored: Future[bool]) -> None:
            if is_current := not link.is_stopped:
                known = Mirrors.of(self._cache.state_of(session)).by_harness.get(harness.name)
                if not known or known.count < number:  # a commit that raised may have stored it
                    self.engine.write(session, event)
            self.engine.transaction.after_commit(lambda: stored.set_result(is_current))

        history = {name: "".join(texts) for name, texts in mirror.parts.items()}
        folder = None
        if harness.__workspace__:
            from ..sandboxes.harness_folders import HarnessFolder

            folder = HarnessFolder(
                self.engine.feature(Sandboxes).chunks, harness.__workspace__, state
            )
            history = {name: folder.with_own_path(text) for name, text in history.items()}
        link = HarnessLink(harness, request, history, store, folder)
        return link

    async def make(self, session: str, number: int) -> ToolResult:
        """Let the program make a step's call.

        Runs on the tools' loop, after the intent's commit.
        """

        def find() -> tuple[dict[str, Any], HarnessLink | None]:
            state = self._cache.state_of(session)
            link = self._links.get(session, (None, None))[1]
            return harness_steps.call_of(state, state.step(number)), link

        call, link = self.engine.loop.read(find)
        if call["name"] == UNASKED:
            return ToolResult(call["extra"]["result"], call["extra"]["is_error"])
        if link is None:
            raise Interrupted("The harness stopped as the call began.")
        return await _on_its_loop(link.permit(call["id"]))

    def _stop(self, session: str) -> None:
        if found := self._links.get(session):
            found[1].stop()

    def on_end(self, ending: Ending) -> None:
        is_served = self._links.get(ending.state.id, (None, None))[0] == ending.run.id
        if is_served and isinstance(ending.record.event, e.RunEnded):
            self._stop(ending.state.id)

    def forget(self, session: str) -> None:
        self._stop(session)
        self._links.pop(session, None)

    def clear(self) -> None:
        for session in list(self._links):
            self.forget(session)
