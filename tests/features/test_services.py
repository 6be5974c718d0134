"""Services start on first use, are shared within their scope, and stop in reverse order."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator

import pytest

from durable_agent import InvalidInput, service, task, tool, workflow
from support.waiting import until


class Pool:
    def __init__(self, name):
        self.name = name


class Cursor(Pool):
    pass


class Log(list):
    def pool(self, name="pool"):
        @service(scope="journal")
        def pool() -> Iterator[Pool]:
            self.append(f"+{name}")
            yield Pool(name)
            self.append(f"-{name}")

        return pool

    def cursor(self):
        @service
        async def cursor(pool: Pool) -> AsyncIterator[Cursor]:
            self.append("+cursor")
            async with asyncio.TaskGroup():
                yield Cursor(pool.name)
            self.append("-cursor")


@pytest.fixture
def log():
    made = Log()
    made.first = made.pool()
    made.cursor()
    return made


@pytest.fixture
def agent(desk, log):
    @tool(replay="safe", retries=0)
    async def query(item: str, cursor: Cursor) -> str:
        await asyncio.to_thread(desk.tools[0], item)
        return cursor.name

    assert list(query.spec.parameters["properties"]) == ["item"]
    return desk.agent(query)


def test_scopes_and_order(agent, log, journal):
    agent.run("hi")
    assert log == []
    assert agent.run("use query a use query b").output == "pool | pool"
    until(lambda: log == ["+pool", "+cursor", "-cursor"])
    for _ in range(2):
        agent.run("use query a", session="talk")
    journal.close()
    assert log[3:] == ["+cursor", "-cursor", "-pool"]


def test_withdrawn_service_stops_its_dependants_first_and_calls_wait(agent, log):
    agent.run("use query a", session="talk")
    log.first.withdraw()
    assert log[2:] == ["-cursor", "-pool"]
    run = agent.run("use query b", session="talk")
    assert (run.status, "needs a Pool" in run.reason, run.steps[-1].attempts) == (
        "waiting",
        True,
        0,
    )
    log.pool("new")
    assert run.wait().output == "new"


def test_replacement_waits_for_the_call_that_is_using_the_old_one(agent, log, desk):
    hold = desk.hold("look a")
    first = agent.start("use query a", session="one")
    until(lambda: desk.effects)
    log.pool("new")
    second = agent.start("use query b", session="two")
    until(lambda: second.steps[2:] and second.steps[2].attempts)
    hold.set()
    assert (first.wait().output, second.wait().output) == ("pool", "new")
    assert [entry for entry in log if "cursor" not in entry] == ["+pool", "-pool", "+new"]
    assert log.index("-cursor") < log.index("-pool")


def test_failed_start_is_the_calls_error_and_tasks_and_undos_take_services(journal, quick_retries):
    tries, undone = [], []

    @service
    def pool() -> Iterator[Pool]:
        tries.append(threading.get_ident())
        yield Pool(str(1 // (len(tries) > 1)))

    def undo(result, pool: Pool):
        undone.append(pool.name)

    @task(replay="safe", undo=undo)
    def use(pool: Pool) -> str:
        return pool.name

    run = workflow(lambda: use(), name="uses", journal=journal).run()
    assert (run.output, run.steps[1].attempts, run.rollback().ok, undone) == ("1", 2, True, ["1"])


def test_cycles_and_other_mistakes_are_clear(log):
    def loop(cursor: Cursor) -> Iterator[Pool]:
        yield

    def plain() -> Iterator[str]:
        yield ""

    def lasting(cursor: Cursor) -> Iterator[Log]:
        yield

    for function, scope, told in [
        (loop, "session", "Pool → Cursor → Pool"),
        (plain, "session", "NewType"),
        (lambda: 1, "session", "generator"),
        (lasting, "journal", "cannot depend on cursor"),
        (lasting, "run", "scope is"),
    ]:
        with pytest.raises(InvalidInput, match=told):
            service(function, scope=scope)
