"""Keeps the credentials that we hold out of whatever is stored or shown."""

import json
import re
from collections.abc import Mapping

MASK = "[redacted]"
SHORTEST = 12

_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,200}:)[^\s/]{1,500}@")
_secrets: set[str] = set()


def keep_secret(secret: str | None) -> None:
    # Local servers take stand-ins such as "ollama" or "not-needed-here". Masking those
    # everywhere would damage ordinary text.
    if not secret or len(secret) < SHORTEST:
        return
    # The mask goes into JSON text, where a number with a mask in it could not be read again.
    if re.fullmatch(r"[-+.eE\d]+", secret):
        return
    if secret.startswith("sk-") or any(character.isdigit() for character in secret):
        _secrets.update([secret, json.dumps(secret, ensure_ascii=False)[1:-1]])


def kept_secrets() -> set[str]:
    return _secrets.copy()


def keep_keys_of(environment: Mapping[str, str]) -> None:
    """Tools print these by accident, whichever model is in use."""
    for name, value in environment.items():
        if name.endswith(("API_KEY", "AUTH_TOKEN")):
            keep_secret(value.strip())


def without_passwords(text: str) -> str:
    """For errors, which quote the URLs that failed. Results are data, and are left whole."""
    return _URL_PASSWORD.sub(rf"\1{MASK}@", redact(text))


def settled(text: str) -> int:
    """How much of a text that is still arriving can be stored: not half a secret or a character."""
    held = int("\ud800" <= text[-1:] <= "\udbff")
    for secret in _secrets.copy():
        longest = min(len(secret) - 1, len(text))
        held = next((n for n in range(longest, held, -1) if text.endswith(secret[:n])), held)
    return len(text) - held


def redact(text: str) -> str:
    if not _secrets:
        return text
    # Longest first, or one that begins another would leave the other's end showing.
    for secret in sorted(_secrets.copy(), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text
