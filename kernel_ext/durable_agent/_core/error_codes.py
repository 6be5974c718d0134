"""Codes for the errors that the package must recognise, so that their text can be reworded."""

from typing import Literal

ErrorCode = Literal["approval_expired", "timed_out", "invalid_output", "workflow_raised"]

WORKFLOW_RAISED = "The workflow raised "
"""The prefix of a failed workflow's reason. It is stored in journals, so it must not change."""


def code_in_stored_text(text: str | None) -> ErrorCode | None:
    """Recover the code of an event that an earlier release wrote, which stored only the text."""
    text = text or ""
    if text == "Nobody approved it before its deadline.":
        return "approval_expired"
    if text.startswith("The call timed out"):
        return "timed_out"
    if text.startswith(WORKFLOW_RAISED):
        return "workflow_raised"
    if text.startswith("The model's answer still did not fit output_type"):
        return "invalid_output"
    return None
