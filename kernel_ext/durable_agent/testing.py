"""An offline model, and tests of an agent, and of your own model, store or harness."""

from ._conformance.check_harness import check_harness
from ._conformance.check_store import check_store
from ._crashes.crash_test import crash_test
from ._models.conformance import check_model
from ._models.scripted import ScriptedModel, ToolCall
from ._replays.replay import replay

__all__ = [
    "ScriptedModel",
    "ToolCall",
    "check_harness",
    "check_model",
    "check_store",
    "crash_test",
    "replay",
]
