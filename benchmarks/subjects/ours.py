"""durable-agent, through its public API and with nothing switched off."""

import asyncio
import importlib
from pathlib import Path
from typing import Any

from durable_agent import Agent, Journal, OpenAIModel, tool
from durable_agent.testing import ScriptedModel, ToolCall

from ..workload import Workload


class Clocked(OpenAIModel):
    """Tells the workload of each call, as the peers' model functions do."""

    workload: Workload

    async def complete(self, request: Any, on_text: Any) -> Any:
        if len(request.messages) // 2 >= self.workload.turns:
            await asyncio.to_thread(self.workload.next_turn, len(request.messages))
        self.workload.next_turn(len(request.messages))
        return await super().complete(request, on_text)


class Ours:
    def __init__(self, workload: Workload) -> None:
        def script(messages: list[dict[str, Any]]) -> ToolCall:
            turn = workload.next_turn(len(messages))
            return ToolCall("read", {"session": int(messages[0]["content"]), "turn": turn})

        self.model: Any = ScriptedModel(script)
        if workload.address:
            for name in ("openai", "genai_prices"):  # no subject is timed while it imports
                importlib.import_module(name)

            self.model = Clocked("script", base_url=workload.address, api_key="none")
            self.model.workload = workload
        # The workload holds the clock too, and a reopened session gets another one.
        self.tools = [tool(workload.read, replay="safe", depends_on=lambda: None)]

    def open(self, path: Path, *, to_resume: bool) -> None:
        self.journal = Journal(path)
        self.agent = Agent(
            "reader", model=self.model, tools=self.tools, max_turns=10**6, journal=self.journal
        )

    def start(self, session: int) -> None:
        self.agent.start(str(session), session=str(session))

    def resume(self) -> None:
        self.journal.session("0").resume()

    def fork(self, turn: int) -> None:
        self.journal.session("0").fork(2 * turn + 1).resume()

    def settle(self, path: Path) -> None:
        Journal(path).close()
