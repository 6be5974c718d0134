"""An offline model, and a test of what a crash at any point would do to an agent."""

from ._crashes.crash_test import crash_test
from ._models.conformance import check_model
from ._models.scripted import ScriptedModel, ToolCall

__all__ = ["ScriptedModel", "ToolCall", "check_model", "crash_test"]
