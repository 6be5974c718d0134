"""Finds the secrets in addresses and headers, and strips an address of its login and query."""

import base64
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, unquote

from ..._secrets.rule import is_secret_name

# Passwords are often pasted in unescaped, so this matches everything up to the last `@`, unless
# that `@` begins a segment of the path.
_LOGIN = re.compile(r"(?P<scheme>\w+://)?(?P<login>.*[^/])@", re.DOTALL)


def public_address(url: str) -> str:
    if found := _LOGIN.match(url):
        url = (found["scheme"] or "") + url[found.end() :]
    return url.partition("?")[0].rstrip("/")


def secrets_in_address(url: str) -> list[str]:
    secrets = secrets_in_fields(dict(parse_qsl(url.partition("?")[2])))
    if found := _LOGIN.match(url):
        user, _, password = found["login"].partition(":")
        basic = base64.b64encode(unquote(f"{user}:{password}").encode(errors="replace")).decode()
        secrets += [password or user, unquote(password or user), basic]
    return secrets


def secrets_in_fields(fields: Mapping[str, object]) -> list[str]:
    """Return the values of the secret fields, without any leading word such as `Bearer`."""
    return [
        value.strip().rpartition(" ")[2]
        for name, value in fields.items()
        if isinstance(value, str) and (is_secret_name(name) or name.lower().startswith("sig"))
    ]
