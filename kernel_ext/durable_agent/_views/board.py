"""The panels of one timeline, and the commands that its view sends. It knows no host."""

import contextlib
from collections.abc import Callable
from typing import Any

from .._api import host
from .._api.replacements import as_result
from .._api.run import Run
from .._api.session import UNCHANGED, Session
from .._api.step import Step
from .._core.data import Json, decode, shorten
from .._core.errors import DurableAgentError, InvalidInput, NotFound
from .._core.matching import Click
from .._runtime import commands, forks, prompts
from .picture import ROWS, Asked, Panel
from .rows import Drawn, editable

_RUN_COMMANDS = {"pause": commands.pause, "resume": commands.resume, "cancel": commands.cancel}


class Board:
    def __init__(self, panels: list[Panel], on_change: Callable[[], None]) -> None:
        self.panels = panels
        self.on_new_run: Callable[[Run], None] = lambda run: None
        self._on_change = on_change
        self._watching: dict[str, Callable[[], None]] = {}
        self._last: Drawn = {"panels": [], "rows": [], "specs": []}

    def draw(self) -> Drawn:
        """If the journal is out of reach just now, the last picture stands."""
        with contextlib.suppress(DurableAgentError):
            self._watch()
            drawn = [panel.draw() for panel in self.panels]
            rows = [row for _, some in drawn for row in some]
            specs = [panel.spec for panel in self.panels]
            self._last = {"panels": [panel for panel, _ in drawn], "rows": rows, "specs": specs}
            self._watch()
        return self._last

    def _watch(self) -> None:
        for panel in self.panels:
            if panel.session not in self._watching:
                stop = panel.engine.watch(panel.session, self._on_change, live=True)
                self._watching[panel.session] = stop

    def close(self) -> None:
        while self._watching:
            self._watching.popitem()[1]()

    def handle(self, command: dict[str, Any]) -> None:
        """Carry out a command without blocking, or raise an error that the view can show."""
        panel = next((p for p in self.panels if p.id == command.get("panel")), None)
        if panel is None:
            raise NotFound("That part of the timeline is gone. Run its cell again.")
        session = Session(panel.engine, panel.session)
        match command:
            case {"type": "approve", "step": step, "arguments": text}:
                arguments = None if text is None else _parse(text, "The arguments are")
                if text is not None and not isinstance(arguments, dict):
                    raise InvalidInput("The arguments must be a JSON object, in { }.")
                session.approve(_step(session, step), arguments)
            case {"type": "deny", "step": step, "reason": reason}:
                session.deny(_step(session, step), reason)
            case {"type": "fork", "step": step, "output": text}:
                self._fork(panel, session, _step(session, step), text)
            case {"type": "expand", "step": step}:
                panel.expanded.add(step)
            case {"type": "earlier" | "later"}:
                panel.most_rows += 2 * ROWS
            case {"type": "again"} if panel.asked and panel.run:
                self._again(panel, panel.asked, panel.run)
            case {"type": action, "run": run} if action in _RUN_COMMANDS:
                Run(panel.engine, panel.session, run)._command(_RUN_COMMANDS[action])
            case _:
                raise InvalidInput(f"This kernel does not know {shorten(repr(command))}.")

    def _fork(self, panel: Panel, session: Session, step: Step, text: str | None) -> None:
        shown, form = step._read(editable)
        output: Json = UNCHANGED
        if text is not None and text != shown:
            output = _parse(text, "The result is") if form == "json" else text
        replace = output is not UNCHANGED
        wanted = forks.Fork(
            Click(), 0, replace=replace, output=as_result(step.kind, output) if replace else None
        )
        made = session._call(
            lambda line: forks.fork(panel.engine, line, line.step(step.number), wanted)
        )
        self.panels.append(Panel(panel.engine, made, step._read(lambda stored: stored.run)))

    def _again(self, panel: Panel, asked: Asked, run_id: str) -> None:
        engine, execution = panel.engine, host.current().execution

        def again() -> prompts.Ticket:
            line, run = engine.locate(panel.session, run_id)
            agent = asked.agent or engine.scheduler.agent_of(line, run)
            if agent is None:
                raise NotFound(f"The agent {run.agent!r} is not defined yet. Run its cell first.")
            session = None if asked.alone else line.id
            prompt = prompts.Prompt(
                agent, run.prompt, Click(), execution, session_id=session, rewinds=asked.rewinds
            )
            return prompts.run_again(engine, prompt, line, run)

        new = engine.loop.call(again)
        self.panels[self.panels.index(panel)] = Panel.for_ticket(engine, new)
        self.on_new_run(Run(engine, new.session, new.run, new.prompt.agent))


def _step(session: Session, step_id: object) -> Step:
    found = session._read(lambda line: [s for s in line.steps if s.id == step_id])
    if not found:
        raise NotFound("That step is no longer on this line. Run the cell again.")
    return Step(session._engine, session._id, found[0])


def _parse(text: str, what: str) -> Json:
    try:
        return decode(text)
    except ValueError as error:
        raise InvalidInput(f"{what} not valid JSON: {error}. Nothing was changed.") from None
