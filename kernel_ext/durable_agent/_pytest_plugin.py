"""The pytest plugin, which provides the `recorded` fixture and the `--record-agents` option.

Every pytest run imports this module, so it imports the rest of the package only when needed.
"""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ._testing.replay.recorder import Recorder


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("durable-agent").addoption(
        "--record-agents",
        choices=("missing", "changed", "all", "none"),
        default="missing",
        help="Which runs the `recorded` fixture makes for real, and records (default: missing).",
    )


def pytest_runtest_setup() -> None:
    if host := sys.modules.get("durable_agent._api.host"):
        host.choose_again()


@pytest.fixture
def recorded(request: pytest.FixtureRequest) -> Iterator["Recorder"]:
    """`recorded(agent, prompt)` runs the agent for real once, and later replays the recording."""
    from ._testing.replay.recorder import Recorder

    folder = request.path.parent / "recordings" / request.path.stem
    test = request.node.nodeid.partition("::")[2]
    with Recorder(folder, test, request.config.getoption("--record-agents")) as recorder:
        yield recorder
