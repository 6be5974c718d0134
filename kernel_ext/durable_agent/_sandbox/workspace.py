"""`Workspace`: what the user has given a sandbox, and how that enters a session's snapshot."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import NamedTuple

from .._core.errors import InvalidInput
from .._core.inputs import in_words
from .._inputs.reading import Dependencies, hash_of
from . import pickling
from .applying import as_listed
from .confinement import Limits
from .differences import shown_name
from .entries import Changes, Entry, Put, changes_between, parents_of, store_parts
from .snapshot import Snapshot
from .source import HoldsSecret, Source


class Updated(NamedTuple):
    snapshot: Snapshot
    notes: list[str]
    """What to tell the model."""


class Workspace:
    def __init__(
        self, source: Source | None, variables: Mapping[str, object], limits: Limits
    ) -> None:
        self.source, self.variables, self.limits = source, dict(variables), limits
        self._dependencies: tuple[str, Dependencies] | None = None

    def digest_name(self) -> str:
        """The name under which the user's folder is an input."""
        return f"{self.source.label if self.source else ''}@Sandbox"

    def dependencies(self) -> Dependencies:
        digest = self.source.listing().digest if self.source else ""
        if self._dependencies is None or self._dependencies[0] != digest:
            settings = {f"{name}@Sandbox": value for name, value in self.variables.items()}
            settings["Sandbox.limits@Sandbox"] = tuple(asdict(self.limits).values())
            if self.source:
                settings[self.digest_name()] = digest
            self._dependencies = digest, Dependencies(settings=settings)
        return self._dependencies[1]

    def bring_in(self, snapshot: Snapshot, put: Put, *, is_first: bool) -> Updated:
        """Copy in the files and variables that have changed since the snapshot last got them."""
        with_files = self._with_files(snapshot, put, is_first)
        with_variables = self._with_variables(with_files.snapshot, put, is_first)
        return Updated(with_variables.snapshot, with_files.notes + with_variables.notes)

    def _with_files(self, snapshot: Snapshot, put: Put, is_first: bool) -> Updated:
        source = self.source
        if source is None or (listing := source.listing()).digest == snapshot.folder_digest:
            return Updated(snapshot, [])
        base, files = snapshot.base.entries(), snapshot.files.entries()
        changes, kept = changes_between(base, listing.entries), list[str]()
        for_base: Changes = {}
        copied: Changes = {}
        # Removals come first, innermost first, so that a folder is empty when its turn comes.
        removals = sorted((path for path in changes if path in base), reverse=True)
        removals = [path for path in removals if not _is_same_sort(base[path], changes[path])]
        for path, theirs in [
            *((p, None) for p in removals),
            *sorted((p, e) for p, e in changes.items() if e),
        ]:
            ours, old = files.get(path), for_base.get(path, base.get(path))
            if theirs and theirs.is_file and ours != theirs:
                theirs = source.read(path, theirs.kind, put)
                if theirs is None or not theirs.is_file:
                    continue
            if ours == theirs or (ours and ours != old and as_listed(ours, snapshot) == theirs):
                for_base[path] = ours
            elif ours != old or not _fits(path, theirs, files):
                kept.append(path)
            else:
                for_base[path] = copied[path] = theirs
                files.pop(path, None)
                files |= {path: theirs} if theirs else {}
        notes = [
            _note(
                "The user has changed, and the workspace now has", [*copied] if not is_first else []
            ),
            _note("The user has changed their own copy of what you changed. Yours is kept", kept),
            _note("These links or secrets are not copied in", listing.left_out if is_first else []),
        ]
        updated = replace(
            snapshot,
            files=snapshot.files.updated(copied, put),
            base=(new_base := snapshot.base.updated(for_base, put)),
            unapplied=new_base,
            folder=source.label,
            folder_digest=listing.digest,
        )
        return Updated(updated, [*filter(None, notes)])

    def _with_variables(self, snapshot: Snapshot, put: Put, is_first: bool) -> Updated:
        given = {name: hash_of(value, name).digest for name, value in self.variables.items()}
        names = [
            name
            for name, digest in given.items()
            if (snapshot.given.get(name) or Entry("")).mark != digest
        ]
        entries: Changes = dict.fromkeys(snapshot.given.entries().keys() - given.keys())
        entries |= {name: self.stored(name, put)._replace(mark=given[name]) for name in names}
        variables = snapshot.variables.updated(entries, put)
        updated = replace(snapshot, variables=variables, given=snapshot.given.updated(entries, put))
        note = _note("The user has replaced or removed", [] if is_first else sorted(entries))
        return Updated(updated, [note] if note else [])

    def stored(self, name: str, put: Put) -> Entry:
        value = self.variables[name]
        try:
            if any(isinstance(each, str | bytes) for each in hash_of(value, name).opaque):
                raise HoldsSecret
            try:
                pickled = pickling.dump({name: value})
            except Exception as error:
                raise InvalidInput(
                    f"The variable `{name}` cannot be copied into the sandbox ({error}). "
                    "Give data, such as a frame, and not a connection or an open file."
                ) from None
            data = store_parts(pickled.parts, put)
        except HoldsSecret:
            raise InvalidInput(
                f"The variable `{name}` holds a secret, which the model's code could print. "
                "Leave it out of the sandbox, and give the agent a tool that uses it."
            ) from None
        return Entry("value", pickled.size, data, pickling.describe(value))


def _is_same_sort(old: Entry, new: Entry | None) -> bool:
    return new is not None and (old.kind == "folder") == (new.kind == "folder")


def _fits(path: str, entry: Entry | None, files: Mapping[str, Entry]) -> bool:
    """Whether a change leaves every path inside a folder."""
    if entry:
        return all(each in files and files[each].kind == "folder" for each in parents_of(path))
    return files[path].kind != "folder" or not any(each.startswith(f"{path}/") for each in files)


def _note(what: str, names: list[str]) -> str | None:
    return f"[{what}: {in_words([*map(shown_name, names)])}]" if names else None
