"""The least that this design can do: two DuckDB commits a turn, and the tool on a thread."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb

from ..workload import Workload


class Bare:
    def __init__(self, workload: Workload) -> None:
        self.workload, self.rows = workload, 0

    def open(self, path: Path, *, to_resume: bool) -> None:
        self.connection = duckdb.connect(path, config={"threads": 1})
        self.connection.execute("CREATE TABLE log (seq BIGINT, kind VARCHAR, data VARCHAR)")
        insert = "INSERT INTO log SELECT unnest(?), unnest(?), unnest(?)"
        [self.insert] = self.connection.extract_statements(insert)

    def _commit(self, outcome: object, intent: object) -> None:
        self.rows += 2
        texts = [json.dumps(outcome), json.dumps(intent)]
        self.connection.execute(
            self.insert, [[self.rows - 1, self.rows], ["outcome", "intent"], texts]
        )

    def start(self, session: int) -> None:
        messages: list[object] = [str(session)]
        with ThreadPoolExecutor(1) as thread:
            while True:
                self._commit(messages[-1], {"model": len(messages)})
                call = {"session": session, "turn": self.workload.next_turn(len(messages))}
                self._commit(call, {"tool": "read"})
                messages += [call, thread.submit(self.workload.read, **call).result()]

    def resume(self) -> None:
        raise NotImplementedError("The bare loop only writes.")

    def fork(self, turn: int) -> None:
        raise NotImplementedError("The bare loop only writes.")

    def settle(self, path: Path) -> None:
        duckdb.connect(path).close()
