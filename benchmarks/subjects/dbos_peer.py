"""DBOS on SQLite: a workflow for each session, with a step for the model and one for the tool."""

import json
from pathlib import Path
from typing import Any

from dbos import DBOS, SetWorkflowID

from ..workload import Workload
from .sqlite_files import fold_wal, pragma

Message = dict[str, Any]

_NUMBER = {"type": "integer"}
_PARAMETERS = {"type": "object", "properties": {"session": _NUMBER, "turn": _NUMBER}}
_TOOLS = [{"type": "function", "function": {"name": "read", "parameters": _PARAMETERS}}]


def launch(path: Path, executor: str) -> None:
    settings = {
        "name": "benchmark",
        "system_database_url": f"sqlite:///{path}",
        "enable_otlp": False,
        "log_level": "ERROR",
        "executor_id": executor,
    }
    DBOS(config=settings)
    DBOS.launch()


class Dbos:
    def __init__(self, workload: Workload, *, wal: bool) -> None:
        completions = None
        if workload.address:
            from openai import OpenAI

            completions = OpenAI(base_url=workload.address, api_key="none").chat.completions

        @DBOS.step()
        def ask(messages: list[Message]) -> Message:
            turn = workload.next_turn(len(messages))
            if completions:
                reply = completions.create(model="script", messages=messages, tools=_TOOLS)
                message: Message = reply.choices[0].message.model_dump(exclude_none=True)
                return message
            arguments = json.dumps({"session": int(messages[0]["content"]), "turn": turn})
            call = {"id": f"call_{turn}", "function": {"name": "read", "arguments": arguments}}
            return {"role": "assistant", "tool_calls": [call]}

        @DBOS.step()
        def read(call: Message) -> Message:
            text = workload.read(**json.loads(call["function"]["arguments"]))
            return {"role": "tool", "tool_call_id": call["id"], "content": text}

        @DBOS.workflow()
        def converse(prompt: str) -> None:
            messages: list[Message] = [{"role": "user", "content": prompt}]
            while True:
                reply = ask(messages)
                messages += [reply, read(reply["tool_calls"][0])]

        self.converse, self.wal = converse, wal

    def open(self, path: Path, *, to_resume: bool) -> None:
        if self.wal:
            pragma(path, "journal_mode=WAL")
        # Launching recovers all that the same executor left, which a fork must not wait for.
        launch(path, "first" if to_resume else "second")

    def start(self, session: int) -> None:
        with SetWorkflowID(str(session)):
            self.converse(str(session))

    def resume(self) -> None:
        """Opening has set recovery off."""

    def fork(self, turn: int) -> None:
        DBOS.fork_workflow("0", 2 * turn + 1)

    def settle(self, path: Path) -> None:
        fold_wal(path)
