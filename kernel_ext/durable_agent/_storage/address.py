"""The address of a journal: a file path, a PostgreSQL URL or a user's own `Store`."""

import re
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote
from weakref import WeakValueDictionary

from .._core.errors import InvalidInput
from .._secrets.known import learn
from .store import Store

FORM = "postgresql://USER@HOST:PORT/DATABASE"

_URL = re.compile(
    r"postgres(?:ql)?://(?:(?P<user>[^:@/?]*)(?::(?P<password>[^@/]*))?@)?"
    r"(?P<hosts>[^@/?]*)(?P<database>/[^@/?]*)?(?:\?(?P<options>.*))?"
)
_HOST = re.compile(r"(\[[^\]]+\]|[^:\[\]]*)(:\d{0,5})?")
_SECRET_OPTIONS = ("password", "sslpassword", "oauth_client_secret", "scram_client_key")


class Elsewhere:
    """The address of a journal that is not a file. Like a `Path`, it has `name` and `exists`."""

    @property
    def name(self) -> str:
        return str(self)

    def exists(self) -> bool:
        """Always True, because the only way to find out is to open the journal."""
        return True


Address: TypeAlias = Path | Elsewhere


@dataclass(frozen=True, repr=False)
class Url(Elsewhere):
    """A PostgreSQL URL. Its text form has no password, so it is safe to show and to store."""

    public: str
    execute: bool = True
    """Whether this process runs its own prompts."""
    secrets: dict[str, str] = field(default_factory=dict, compare=False)

    def remote(self) -> "Url":
        return replace(self, execute=False)

    def __str__(self) -> str:
        return self.public

    def __repr__(self) -> str:
        return repr(self.public)


class OwnStore(Elsewhere):
    """The address of a user's `Store`.

    There is one address for each store name. It uses the latest `Store` object with that name.
    """

    def __init__(self, name: str, store: Store | None = None) -> None:
        self._name, self.store = name, store
        self.in_use = threading.Lock()

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return repr(self._name)


_stores: WeakValueDictionary[str, OwnStore] = WeakValueDictionary()
_stores_lock = threading.Lock()
_STORE = "store://"


def _store_named(name: str) -> OwnStore:
    with _stores_lock:
        return _stores.setdefault(name, OwnStore(name))


def address_of(store: Store) -> OwnStore:
    if not (isinstance(store.name, str) and store.name.strip()):
        raise InvalidInput(f"A Store's name is text that says where it is, not {store.name!r}.")
    address = _store_named(store.name)
    address.store = store
    return address


_secrets_by_url: dict[str, dict[str, str]] = {}
"""The latest secrets for each URL, so that an open journal can use a corrected password."""


def is_url(text: str) -> bool:
    # `Path("postgresql://…")` drops one slash, so that form counts as a URL too.
    return "://" in text or bool(re.match(r"(?i)\s*postgres(ql)?:", text))


def parse_url(text: str) -> Url:
    """Parse a PostgreSQL URL, and separate its secrets from its public part.

    Errors never quote the text, because a mistyped URL may have its password anywhere.
    """
    found = _URL.fullmatch(text.strip())
    if not text.strip().startswith(("postgresql://", "postgres://")):
        raise InvalidInput(
            f"A journal is a file on this machine, or a URL of the form {FORM}, given as text."
        )
    options = [pair.partition("=") for pair in ((found and found["options"]) or "").split("&")]
    if not (found and all(map(_HOST.fullmatch, found["hosts"].split(",")))) or any(
        not (re.fullmatch(r"\w+", name) and equals) for name, equals, _ in options if name
    ):
        raise InvalidInput(
            f"The journal's URL is not of the form {FORM}. In a password, write @ as %40, "
            "/ as %2F and % as %25, or keep it in ~/.pgpass or PGPASSWORD."
        )
    secrets = {name: unquote(value) for name, _, value in options if name in _SECRET_OPTIONS}
    if found["password"]:
        secrets["password"] = unquote(found["password"])
    query = "&".join("".join(pair) for pair in options if pair[0] and pair[0] not in secrets)
    user = f"{found['user']}@" if found["user"] else ""
    public = f"postgresql://{user}{found['hosts']}{found['database'] or ''}"
    if query:
        public += f"?{query}"
    for secret in (*secrets.values(), found["password"]):
        if secret and secret not in public:
            learn(secret, "password")
    known = _secrets_by_url.setdefault(public, {})
    known.update(secrets)
    return Url(public, secrets=known)


def as_text(address: Address) -> str:
    """Format an address for a record or a message. `from_text` is the inverse."""
    if isinstance(address, OwnStore):
        return f"{_STORE}{address}"
    if isinstance(address, Url) and not address.execute:
        return f"remote+{address}"
    return str(address)


def from_text(text: str) -> Address:
    if text.startswith(_STORE):
        return _store_named(text.removeprefix(_STORE))
    if text.startswith("remote+postgres"):
        return parse_url(text.removeprefix("remote+")).remote()
    return parse_url(text) if text.startswith("postgresql://") else Path(text)
