"""Whose private fields a reply holds, and so who may be sent them again."""

import re

from ..._core.settings import ModelSpec

_PORT = re.compile(r":\d+(?=/|$)")


def tag_of(api: str, model: ModelSpec) -> str:
    """For `Reply.provider`."""
    place = re.sub(r"^\w+://", "", model.address or "")
    return f"{api}@{place} {model.name}"


def is_same_provider(tag: str | None, ours: str) -> bool:
    """The same API at the same address, or the same model there after a move to another port."""
    place, _, name = ours.partition(" ")
    theirs, named, their_name = (tag or "").partition(" ")
    if not named:  # the first tags had the host alone
        return theirs == _PORT.sub("", place.partition("/")[0])
    return theirs == place or (their_name == name and _PORT.sub("", theirs) == _PORT.sub("", place))
