"""Parses a file into JSON values, each with the number of the line on which it begins."""

import bisect
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .._core.data import Json, encode
from .._core.errors import InvalidInput
from .._text import read_text

_DECODER = json.JSONDecoder()
_VALUE = re.compile(r"[^\s\ufeff]")
_ITEM = re.compile(r"[^\s,]")


class Value(NamedTuple):
    data: Json
    line: int
    offset: int


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._text = read_text(path)
        except InvalidInput as error:
            raise InvalidInput(f"{error} Nothing was imported.") from None
        self._ends = [found.start() for found in re.finditer("\n", self._text)]

    def refusal(self, line: int, what: str) -> InvalidInput:
        what = what.rstrip(".")
        return InvalidInput(f"{self.path.name}, line {line}: {what}. Nothing was imported.")

    def values(self) -> list[Value]:
        """Return the top-level values: one for a JSON file, and one per line for JSON Lines."""
        found: list[Value] = []
        end = 0
        while start := _VALUE.search(self._text, end):
            line = self._line_at(start.start())
            try:
                data, end = _DECODER.raw_decode(self._text, start.start())
                encode(data)
            except json.JSONDecodeError as error:
                raise self._not_json(error, line, is_first=not found) from None
            except RecursionError:
                raise self.refusal(line, "this is nested too deeply") from None
            except ValueError:
                raise self.refusal(line, "this holds a number that JSON lacks, as NaN is") from None
            found.append(Value(data, line, start.start()))
        if not found:
            raise self.refusal(1, "the file is empty. Give an export, or a list of messages")
        return found

    def items(self, value: Value, key: str | None = None) -> Iterator[Value]:
        """Yield the items of a list, or of the list under `key` in an object."""
        end = value.offset + 1
        while key is not None:
            name, end = self._next(end)
            end = self._text.index(":", end) + 1
            if name.data == key:
                end = self._text.index("[", end) + 1
                break
            _, end = self._next(end)
        for _ in value.data if key is None else value.data[key]:
            item, end = self._next(end)
            yield item

    def _next(self, after: int) -> tuple[Value, int]:
        start = next(_ITEM.finditer(self._text, after)).start()
        data, end = _DECODER.raw_decode(self._text, start)
        return Value(data, self._line_at(start), start), end

    def _line_at(self, offset: int) -> int:
        return bisect.bisect_left(self._ends, offset) + 1

    def _not_json(self, error: json.JSONDecodeError, start: int, *, is_first: bool) -> InvalidInput:
        what = f"this is not JSON ({error.msg.removesuffix(' at')}"
        if error.lineno == start:
            return self.refusal(start, f"{what} at column {error.colno})")
        # In JSON Lines, the parser only notices a truncated line when it reads the next line.
        if not is_first:
            return self.refusal(start, f"{what}). The line may have been cut short")
        return self.refusal(error.lineno, f"{what}, in the value that begins on line {start})")
