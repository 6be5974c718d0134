"""An offline model, for tests, lessons and trying things out."""

from ._models.scripted import ScriptedModel, ToolCall

__all__ = ["ScriptedModel", "ToolCall"]
