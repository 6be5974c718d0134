"""Tags each reply with its provider, so that its private fields go back only to that provider."""

import re

from ..._core.settings import ModelSpec

_PORT = re.compile(r":\d+(?=/|$)")


def tag_of(api: str, model: ModelSpec) -> str:
    """Make the tag for `Reply.provider` from the API, the address and the model's name."""
    endpoint = re.sub(r"^\w+://", "", model.address or "")
    return f"{api}@{endpoint} {model.name}"


def is_same_provider(tag: str | None, ours: str) -> bool:
    """Whether two tags have the same API and address, or differ only in their port."""
    endpoint, _, name = ours.partition(" ")
    theirs, named, their_name = (tag or "").partition(" ")
    if not named:  # a stored tag may have only the host
        return theirs == _PORT.sub("", endpoint.partition("/")[0])
    return theirs == endpoint or (
        their_name == name and _PORT.sub("", theirs) == _PORT.sub("", endpoint)
    )
