"""An offline model, and tests of an agent: against crashes, and against its past sessions."""

from ._crashes.crash_test import crash_test
from ._models.scripted import ScriptedModel, ToolCall
from ._replays.replay import replay

__all__ = ["ScriptedModel", "ToolCall", "crash_test", "replay"]
