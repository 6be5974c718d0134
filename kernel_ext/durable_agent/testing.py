"""An offline model, and tests of an agent: against crashes, and against its past sessions."""

from ._crashes.crash_test import crash_test
from ._models.conformance import check_model
from ._models.scripted import ScriptedModel, ToolCall
from ._replays.replay import replay

__all__ = ["ScriptedModel", "ToolCall", "check_model", "crash_test", "replay"]
