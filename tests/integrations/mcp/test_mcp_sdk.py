"""Servers made with the SDK, on the current protocol, over HTTP and stdio."""

import pytest

from durable_agent import InvalidInput, Journal, MCPTools
from support.mcp_servers import SDK, caller, calls_of, free_port, listening, made, offered
from support.waiting import until

pytestmark = pytest.mark.slow

KEY = {"Authorization": "Bearer open-sesame"}


def check_results_and_changes(tools):
    calls = [("add", {"a": 2}), ("order", {"number": 7}), ("long", {"size": 1_100_000})]
    outputs = [step.output for step in made(tools, *calls)]
    assert outputs == [3, {"number": 7, "late": True}, "x" * 1_100_000]
    agent = caller([tools], ("grow", {"name": "fresh"}))
    assert offered(agent)["add"].description == "Add two numbers."
    agent.run("go")
    until(lambda: "fresh" in offered(agent))
    assert made(tools, "fresh")[0].output == "new"


def test_over_stdio_and_the_sdk_resends_nothing(world):
    with MCPTools(command=SDK, needs_approval=False) as tools:
        check_results_and_changes(tools)
        assert [step.status for step in made(tools, "mismatch", "again")] == ["failed", "failed"]
    assert world.effects == ["mismatch", "again"]


def test_over_http_through_refusals_a_kill_and_a_restart(world, tmp_path):
    port = free_port()
    command, url = [*SDK, str(port)], f"http://127.0.0.1:{port}/mcp"
    with MCPTools(url=url, headers=KEY, needs_approval=False) as tools:
        with pytest.raises(InvalidInput, match="no connection"):
            caller([tools]).run("go")
        with listening(command, port) as server:
            check_results_and_changes(tools)
            with (
                MCPTools(url=f"{url}?key=wrong-too", headers={"Authorization": "wrong"}) as other,
                pytest.raises(InvalidInput, match=r"HTTP 401\. Check the key") as refused,
            ):
                caller([other]).run("go")
            assert "wrong" not in f"{refused.value} {other!r}"

            for status, outcome in (("429", "failed"), ("504", "interrupted")):
                (tmp_path / "status").write_text(status)
                (step,) = made(tools, ("pay", {"item": "0"}))
                assert (step.status, f"HTTP {status}" in step.error) == (outcome, True)
            (tmp_path / "status").unlink()

            world.hold("pay 1")
            run = caller([tools], ("pay", {"item": "1"})).start("go")
            world.reached("pay 1")
            server.kill()
            assert calls_of(run.wait())[0].status == "interrupted"
        with listening(command, port):
            assert made(tools, ("pay", {"item": "2"}))[0].output == "paid 2"
    assert world.effects == ["gateway", "gateway", "pay 1", "pay 2"]
    assert "sesame" not in repr(Journal("durable_agent.duckdb").sql("FROM events")[:])
