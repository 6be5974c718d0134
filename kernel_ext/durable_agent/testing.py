"""An offline model, and tests of an agent, of a model of your own, and of a store."""

from ._conformance.check_store import check_store
from ._crashes.crash_test import crash_test
from ._models.conformance import check_model
from ._models.scripted import ScriptedModel, ToolCall
from ._replays.replay import replay

__all__ = ["ScriptedModel", "ToolCall", "check_model", "check_store", "crash_test", "replay"]
