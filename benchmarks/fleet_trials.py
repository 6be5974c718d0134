"""The processes of the `workers` measure: one that submits, and the workers.

A worker says "ready", waits for a line, and then prints two times for each session that it
finishes: that of its own first model call, and now.
"""

import importlib
import json
import statistics
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from .trial import Figures, main
from .workload import Workload

CONCURRENCY = 32


class Finite(Workload):
    def is_over(self, messages: int) -> bool:
        self.asked.append((messages // 2, time.time()))
        if over := messages // 2 >= self.turns:
            sys.stdout.write(f"{self.asked[0][1]} {time.time()}\n")
            sys.stdout.flush()
        return over


def _ours(url: str, workload: Finite) -> tuple[Callable[[], None], Callable[[], None]]:
    from durable_agent import Agent, Journal, tool
    from durable_agent._client import client_for
    from durable_agent._storage.address import parse_url
    from durable_agent.testing import ScriptedModel, ToolCall

    def script(messages: list[dict[str, Any]]) -> ToolCall | str:
        where = {"session": int(messages[0]["content"]), "turn": len(messages) // 2}
        return "Done." if workload.is_over(len(messages)) else ToolCall("read", where)

    options = {"model": ScriptedModel(script), "tools": [tool(workload.read, replay="safe")]}

    def submit() -> None:
        with Journal(url, execute=False) as journal:
            for session in workload.sessions:
                Agent("reader", journal=journal, **options).start(str(session))

    def work() -> None:
        worker = client_for(parse_url(url)).worker(CONCURRENCY)
        worker.open([Agent("reader", **options)])
        worker.run()

    return submit, work


def _dbos(url: str, workload: Finite) -> tuple[Callable[[], None], Callable[[], None]]:
    from dbos import DBOS

    @DBOS.step()
    def ask(messages: list[dict[str, Any]]) -> dict[str, Any]:
        if workload.is_over(len(messages)):
            return {"role": "assistant", "content": "Done."}
        turn = len(messages) // 2
        arguments = json.dumps({"session": int(messages[0]["content"]), "turn": turn})
        call = {"id": f"call_{turn}", "function": {"name": "read", "arguments": arguments}}
        return {"role": "assistant", "tool_calls": [call]}

    @DBOS.step()
    def read(call: dict[str, Any]) -> dict[str, Any]:
        text = workload.read(**json.loads(call["function"]["arguments"]))
        return {"role": "tool", "tool_call_id": call["id"], "content": text}

    @DBOS.workflow()
    def converse(prompt: str) -> None:
        messages = [{"role": "user", "content": prompt}]
        while calls := (reply := ask(messages)).get("tool_calls"):
            messages += [reply, read(calls[0])]

    def launch(queues: list[str]) -> Any:
        settings = {"name": "benchmark", "system_database_url": url, "application_version": "1"}
        quiet = {"enable_otlp": False, "log_level": "ERROR", "executor_id": str(time.time())}
        DBOS(config=settings | quiet)
        DBOS.listen_queues(queues)
        DBOS.launch()
        # As shipped it looks once a second, which would leave its workers idle.
        return DBOS.register_queue(
            "turns", worker_concurrency=CONCURRENCY, polling_interval_sec=0.1
        )

    def submit() -> None:
        queue = launch(["none"])
        for session in workload.sessions:
            queue.enqueue(converse, str(session))

    def work() -> None:
        launch(["turns"])
        threading.Event().wait()

    return submit, work


_SUBJECTS = {"ours": _ours, "dbos": _dbos}


def submit(subject: str, url: str, sessions: int, turns: int) -> Figures:
    _SUBJECTS[subject](url, Finite(turns, range(sessions)))[0]()
    return {}


def work(subject: str, url: str, sessions: int, turns: int) -> Figures:
    workload = Finite(turns, range(sessions))
    workload.write_pages()
    _, run = _SUBJECTS[subject](url, workload)
    print("ready", flush=True)
    sys.stdin.readline()
    run()
    return {}


def limits(url: str, rounds: int) -> Figures:
    """On a journal that workers have filled: opening it, and appending its own rows again."""
    from durable_agent import Journal
    from durable_agent._storage.rows import encode_row

    importlib.import_module("durable_agent._storage.postgres.log")  # which is not to be timed
    began = time.perf_counter()
    journal = Journal(url)
    figures = {"open_ms": 1000 * (time.perf_counter() - began)}
    engine = journal.__ref__.client._engine
    log, first = engine.cache.log, journal.sessions[0].__ref__.id
    history = engine.loop.call(lambda: engine.cache.history(first))
    turn = [r.event for r in history if getattr(r.event, "step", 0) in (2, 3)]

    def append(name: str, events: list[Any]) -> float:
        rows = [
            encode_row(name, n, time.time_ns() // 1000, 1, e)[1] for n, e in enumerate(events, 1)
        ]
        began = time.perf_counter()
        log.append(rows)
        return 1000 * (time.perf_counter() - began)

    def measure() -> None:
        for name, events in (("small_ms", turn[3:]), ("large_ms", turn * (CONCURRENCY // 2))):
            figures[name] = statistics.median(append(f"{name}{n}", events) for n in range(rounds))

    engine.loop.between(measure)
    return figures


if __name__ == "__main__":
    main({phase.__name__: phase for phase in (submit, work, limits)})
