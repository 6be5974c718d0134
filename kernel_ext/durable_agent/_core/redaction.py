"""Keeps the credentials that we hold out of whatever is stored or shown."""

MASK = "[redacted]"
SHORTEST = 12

_secrets: set[str] = set()


def keep_secret(secret: str | None) -> None:
    # Local servers take stand-ins such as "ollama" or "not-needed-here". Masking those
    # everywhere would damage ordinary text.
    if not secret or len(secret) < SHORTEST:
        return
    if secret.startswith("sk-") or any(character.isdigit() for character in secret):
        _secrets.add(secret)


def redact(text: str) -> str:
    for secret in tuple(_secrets):
        text = text.replace(secret, MASK)
    return text
