"""Validates the names and prompts that users give, and returns the forms that are stored."""

from .._core import limits
from .._core.data import shorten, well_formed
from .._core.errors import InvalidInput
from .masking import mask


def checked_name(name: object, what: str, most: int = limits.NAME) -> str:
    """Validate a name, and return it in the form that the journal stores."""
    if not isinstance(name, str) or not name.strip():
        raise InvalidInput(f"{what} must be text that is not empty, not {name!r}.")
    if len(name) > most:
        raise InvalidInput(f"{what} has {len(name):,} characters, and the limit is {most:,}.")
    return mask(well_formed(name))


def checked_prompt(text: object) -> str:
    if not isinstance(text, str) or not text.strip():
        what = "is empty" if isinstance(text, str) else f"must be text, not {shorten(repr(text))}"
        raise InvalidInput(f"The prompt {what}. Nothing was written. Say what you want done.")
    if len(text) > limits.PROMPT:
        raise InvalidInput(
            f"The prompt has {len(text):,} characters, and the limit is {limits.PROMPT:,}. "
            "Nothing was written. Let a tool read the data in parts."
        )
    return well_formed(text)
