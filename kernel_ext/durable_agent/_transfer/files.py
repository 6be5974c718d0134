"""Implements `export` and `load`: checks the path, chooses the format, and reads or writes."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from .._core.errors import InvalidInput
from .._core.input_events import without_hashes
from .._features.sandboxes.upkeep import chunks_for
from .._runtime.engine import Engine
from .._sandbox.source import holds_secret
from .._secrets.checked import checked_name
from .._secrets.known import learn_folder
from .._storage.rows import encode_row
from . import chat, json_lines, page
from .bundle import Bundle, gather
from .importing import adopt
from .json_file import Source

_PROTECTED_SUFFIXES = (".duckdb", ".wal", ".ipynb", ".py")


def checked_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or not str(path).strip() or "\0" in str(path):
        raise InvalidInput(f"Give the path of a file, not {path!r}.")
    return Path(path).expanduser().resolve()


def bundle_of(engine: Engine, session: str, *, every_document: bool = False) -> Bundle:
    return engine.loop.call(lambda: gather(engine.cache, session, every_document), reads=True)


def export(engine: Engine, session: str, given: object) -> Path:
    path = checked_path(given)
    if path == engine.path or path.suffix.lower() in _PROTECTED_SUFFIXES or path.is_dir():
        raise InvalidInput(
            f"An export cannot take the place of {path}. Nothing was written. "
            "Give the name of a file that ends in .jsonl or .html."
        )
    bundle = _without_secrets(bundle_of(engine, session))
    is_page = path.suffix.lower() in (".html", ".htm")
    _replace(
        path, [page.write(bundle)] if is_page else json_lines.write(_with_chunks(engine, bundle))
    )
    return path


def _with_chunks(engine: Engine, bundle: Bundle) -> Bundle:
    chunks = dict(chunks_for(engine, (r for records in bundle.streams.values() for r in records)))
    if any(map(holds_secret, chunks.values())):
        raise InvalidInput(
            "A file or a variable of the session's sandbox holds what is now known to be a secret. "
            "Nothing was written. Export to .html, which leaves them out."
        )
    return Bundle(bundle.sessions, bundle.streams, chunks)


def _without_secrets(bundle: Bundle) -> Bundle:
    """Mask secrets again, and remove the hashes of inputs.

    A secret may have been stored before it was known to be a secret.
    """
    learn_folder()
    streams = {
        stream: [
            r._replace(event=encode_row(stream, r.seq, 0, 0, without_hashes(r.event))[0].event)
            for r in records
        ]
        for stream, records in bundle.streams.items()
    }
    return Bundle(bundle.sessions, streams)


def _replace(path: Path, parts: Iterable[str]) -> None:
    """Write the file atomically, so that an earlier export stays intact until this one is whole."""
    draft = path.with_name(f".{secrets.token_hex(8)}.export")
    try:
        file = draft.open("x", encoding="utf-8", newline="\n")
        try:
            with file:
                file.writelines(parts)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        why = "its folder does not exist" if not path.parent.exists() else error.strerror
        raise InvalidInput(f"{path} cannot be written: {why}. Nothing was changed.") from None


def load(engine: Engine, given: object, name: str | None = None, agent: str | None = None) -> str:
    """Returns the id of the session."""
    name = None if name is None else checked_name(name, "A session's name")
    return adopt(engine, read(given, name, agent), name)


def load_all(engine: Engine, given: object, name: str | None, agent: str | None) -> list[str]:
    """Load each conversation in a file as a session. All are read before any is stored."""
    name = None if name is None else checked_name(name, "A session's name")
    bundles = read_all(given, name, agent)
    return [adopt(engine, bundle, name if len(bundles) == 1 else None) for bundle in bundles]


def read(given: object, name: str | None = None, agent: str | None = None) -> Bundle:
    first, *others = read_all(given, name, agent)
    if others:
        raise InvalidInput(
            f"{checked_path(given).name} holds {len(others) + 1:,} conversations, and this takes "
            "one. Nothing was imported. `durable-agent load` makes a session of each."
        )
    return first


def read_all(given: object, name: str | None, agent: str | None) -> list[Bundle]:
    agent = None if agent is None else checked_name(agent, "An agent's name")
    path = checked_path(given)
    if path.suffix.lower() in (".html", ".htm"):
        raise InvalidInput(f"{path.name} is a page, which is only for reading. Export to .jsonl.")
    source = Source(path)
    values = source.values()
    first = values[0].data
    if len(values) == 1 and isinstance(first, list) and first and json_lines.is_export(first[0]):
        values = [*source.items(values[0])]  # as `jq --slurp` leaves it
    if not json_lines.is_export(values[0].data):
        title = name or checked_name(path.stem, "The file's name")
        found = chat.conversations(values)
        return [
            chat.read(source, each, f"{title}-{n}" if len(found) > 1 else title, agent or title)
            for n, each in enumerate(found, 1)
        ]
    if agent is not None:
        raise InvalidInput(
            f"{path.name} is an export, which names its own agents. Nothing was imported. "
            "To go on with another, load it and call session.fork(at, agent=...)."
        )
    return [json_lines.read(source, values)]
