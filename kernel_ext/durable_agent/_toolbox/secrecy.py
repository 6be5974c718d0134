"""Guesses which names and values are credentials."""

import os
import re

from .._core.redaction import MASK, SHORTEST, without_passwords

_SECRET_NAME = re.compile(
    r"""
    secret | passw(or)?d | passphrase | credential | cookie | webhook | connection_?string
    | (api|access|private)keys?(_|$) | token(_|$)
    | (^|_)(key|auth|authorization|bearer|pass|pw|pat|jwt|dsn|creds)(_|$) | _(keys|pwd)$
    """,
    re.VERBOSE | re.IGNORECASE,
)


def is_secret_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d]+", "_", name)
    return bool(_SECRET_NAME.search(words))


def harmless_environment() -> dict[str, str]:
    """Ours, less each variable that is named like a credential or holds one."""
    return {
        name: value
        for name, value in os.environ.copy().items()
        if not is_secret_name(name) and without_secrets(value) == value
    }


def without_secrets(text: str) -> str:
    """The journal masks the keys of models by itself. This adds the environment's others."""
    for name, value in os.environ.copy().items():
        # A path, as in SSH_KEY_FILE, says where a secret is and is not one.
        found = len(value) >= SHORTEST and value in text and is_secret_name(name)
        if found and not os.path.lexists(value):
            text = text.replace(value, MASK)
    return without_passwords(text)
