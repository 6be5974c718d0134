"""LangGraph's usual agent: a model node and a ToolNode, on SqliteSaver with durability="sync"."""

import sqlite3
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.graph.message import _messages_delta_reducer, add_messages
from langgraph.prebuilt import ToolNode, tools_condition

from ..workload import Workload
from .sqlite_files import fold_wal


class Whole(TypedDict):
    messages: Annotated[list[Any], add_messages]


class Deltas(TypedDict):
    messages: Annotated[list[Any], DeltaChannel(_messages_delta_reducer)]


class LangGraph:
    def __init__(self, workload: Workload, *, deltas: bool) -> None:
        served = None
        if workload.address:
            from langchain_openai import ChatOpenAI

            chat = ChatOpenAI(model="script", base_url=workload.address, api_key="none")
            served = chat.bind_tools([workload.read])

        def ask(state: Any) -> dict[str, Any]:
            messages = state["messages"]
            turn = workload.next_turn(len(messages))
            if served:
                return {"messages": [served.invoke(messages)]}
            arguments = {"session": int(messages[0].content), "turn": turn}
            call = {"name": "read", "args": arguments, "id": f"call_{turn}"}
            return {"messages": [AIMessage("", tool_calls=[call])]}

        self.design = StateGraph(Deltas if deltas else Whole)
        self.design.add_node("ask", ask).add_node("tools", ToolNode([workload.read]))
        self.design.add_edge(START, "ask").add_conditional_edges("ask", tools_condition)
        self.design.add_edge("tools", "ask")

    def open(self, path: Path, *, to_resume: bool) -> None:
        saver = SqliteSaver(sqlite3.connect(path, check_same_thread=False))
        saver.setup()
        self.graph = self.design.compile(checkpointer=saver)

    def _run(self, place: dict[str, Any], given: object = None) -> None:
        settings = {"configurable": place, "recursion_limit": 10**6}
        self.graph.invoke(given, settings, durability="sync")

    def start(self, session: int) -> None:
        self._run({"thread_id": str(session)}, {"messages": [("user", str(session))]})

    def resume(self) -> None:
        self._run({"thread_id": "0"})

    def fork(self, turn: int) -> None:
        thread = {"configurable": {"thread_id": "0"}}
        # With the filter, it need not load every checkpoint to find one.
        found = self.graph.get_state_history(thread, filter={"step": 2 * turn}, limit=1)
        self._run(next(found).config["configurable"])

    def settle(self, path: Path) -> None:
        fold_wal(path)
