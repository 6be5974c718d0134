"""Guesses which names and values are credentials."""

import functools
import os
import re

from .._core.redaction import MASK, SHORTEST, kept_secrets, without_passwords

_SECRET_NAME = re.compile(
    r"""
    secret | passw(or)?d | passphrase | credential | cookie | webhook | connection_?string
    | (api|access|private)keys?(_|$) | token(_|$)
    | (^|_)(key|auth|authorization|bearer|pass|pw|pat|jwt|dsn|creds)(_|$) | _(keys|pwd)$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PASSWORD_NAME = re.compile(
    r"(?i)(passw(or)?d|passphrase|secret|(api|access|secret|private).?key)$"
)
_RANDOM_RUN = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16}|^Bearer ")
_KNOWN_PREFIX = re.compile(
    r"(sk-|[sr]k_(live|test)_|gh[pousr]_|github_pat_|glpat-|hf_|gsk_|xox[a-z]-|AKIA|AIza|eyJ)[\w.-]{12,}$"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY"
)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,200}):[^\s/]{1,500}@")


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


def is_credential(text: str, name: str | None) -> bool:
    """Stricter than `is_secret_name`: a variable called `key` or `token` is often plain data."""
    if _KNOWN_PREFIX.match(text):
        return True
    if not name or not _is_secret_name(name):
        return False
    return bool(_PASSWORD_NAME.search(name) or _RANDOM_RUN.search(text))


def without_url_password(text: str) -> str:
    return _URL_PASSWORD.sub(r"\1@", text) if "://" in text else text


def known_secrets() -> set[str]:
    """The environment's, and those that models have been given."""
    found = (value for name, value in os.environ.copy().items() if is_credential(value, name))
    return {value for value in found if len(value) >= SHORTEST} | kept_secrets()


_is_secret_name = functools.lru_cache(maxsize=4096)(is_secret_name)
