"""A document's history: its value is the fold of its patches."""

import json
from dataclasses import dataclass, field

import jsonpatch
from jsonpointer import resolve_pointer

from .data import Json, encode
from .events import DocumentChanged


def document_stream(name: str) -> str:
    return f"document:{name}"


@dataclass(slots=True)
class DocumentLog:
    changes: dict[int, DocumentChanged] = field(default_factory=dict)
    """By `seq`, in order."""
    value: Json = None
    version: int = 0
    patched: int = 0
    """Characters of patches since the value was last stored whole."""

    def apply(self, seq: int, change: DocumentChanged) -> None:
        patch = encode(change.patch)
        # The patch is copied, or later changes would reach into the stored event.
        operations = json.loads(patch)
        if change.whole:
            self.value, self.patched = operations[0]["value"], 0
        else:
            self.value = jsonpatch.apply_patch(self.value, operations, in_place=True)
            self.patched += len(patch)
        self.version = change.version
        self.changes[seq] = change

    def as_of(self, seq: int) -> "DocumentLog":
        past = DocumentLog()
        for number, change in self.changes.items():
            if number <= seq:
                past.apply(number, change)
        return past

    def change_to(
        self, value: Json, *, name: str, version: int, step: int | None
    ) -> DocumentChanged | None:
        """The event that gives the document this value, or None if it has it."""
        text = encode(value)
        if version == self.version and text == encode(self.value):
            return None
        patch = _difference(self.value, text) if version == self.version else None
        # Storing it whole once the patches outweigh it bounds the work of reading it in SQL,
        # and keeps storage in proportion to the changes.
        if patch is None or self.patched + len(encode(patch)) > max(len(text), 2000):
            whole = [{"op": "replace", "path": "", "value": value}]
            return DocumentChanged(name=name, version=version, patch=whole, whole=True, step=step)
        return DocumentChanged(name=name, version=version, patch=patch, step=step)


def _difference(old: Json, new: str) -> list[dict[str, Json]] | None:
    """A patch that the `documents` view can apply, or None if there is no exact one."""
    patch: list[dict[str, Json]] = []
    work = json.loads(encode(old))
    try:
        for found in jsonpatch.make_patch(old, json.loads(new)).patch:
            operations = [found]
            if found["op"] == "move":
                moved = json.loads(encode(resolve_pointer(work, found["from"])))
                operations = [
                    {"op": "remove", "path": found["from"]},
                    {"op": "add", "path": found["path"], "value": moved},
                ]
            work = jsonpatch.apply_patch(work, json.loads(encode(operations)), in_place=True)
            patch += operations
    except Exception:
        return None
    # Comparing text also catches what `==` lets by: True for 1, and a new order of keys.
    return patch if encode(work) == new else None
