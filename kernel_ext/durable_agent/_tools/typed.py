"""Store values that have a type annotation in the journal, and load them back unchanged."""

import contextlib
import functools
import inspect
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from .._core.data import Json, encode
from .._core.errors import InvalidInput
from .._core.exact_values import EXACT, both_forms, has_both_forms
from .._inputs.libraries import is_a
from .._secrets.masking import mask, mask_data, may_hold_secret
from . import frames
from .exact import HOLDS_A_SECRET, REFUSED, Reader, Writer
from .exact_arrays import Unstorable
from .signature import Signature
from .validators import runs_code
from .values import Presentation, explain, to_data

LARGEST_SHOWN = 10_000
"""A limit in cells or bytes. A larger frame, array or `bytes` has a summary as readable form."""


class Typed:
    """Converts values of one annotated type to and from JSON data.

    A value is stored as plain JSON if validating that JSON gives the same value again. Otherwise it
    is stored in two forms: an exact one (see `exact.py`) and a readable one.
    """

    def __init__(self, hint: Any) -> None:
        """Raises pydantic's error if the type cannot be represented in JSON."""
        self.adapter: TypeAdapter[Any] = TypeAdapter(hint)
        self.schema: dict[str, Json] = to_data(self.adapter.json_schema())

    def dump(self, value: object, *, any_sets: bool = False) -> Json:
        """Return data from which `load` rebuilds the same value, or raise `Unstorable`.

        Pass `any_sets` if no replay will depend on the value, so that a set's order does not
        matter.
        """
        value = to_data(value) if isinstance(value, Presentation) else value
        writer = Writer(any_sets=any_sets)
        exact = writer.write(value)
        readable = to_data(value, _described_if_large)
        text = encode(exact)
        if may_hold_secret(text) and mask_data(exact) != exact:
            raise Unstorable(HOLDS_A_SECRET)
        for data in self._plain_forms(value, readable):
            with contextlib.suppress(Exception):
                again = self.load(data)
                is_same = encode(Writer(any_sets=True).write(again)) == text
                if is_same and not has_both_forms(data) and (not writer.unknown or again == value):
                    return data
        if writer.unknown:
            raise Unstorable(writer.unknown)
        try:
            Reader().read(exact)
        except Exception as error:
            raise Unstorable(f"it cannot be built again ({explain(error)})") from None
        return both_forms(exact, mask_data(readable))

    def dump_or_refusal(self, value: object) -> Json:
        """Like `dump`, but an unstorable value keeps its readable form, and `load` then raises."""
        try:
            return self.dump(value, any_sets=True)
        except Unstorable as why:
            return both_forms([REFUSED, mask(str(why))], mask_data(to_data(value)))

    def dump_argument(self, value: object) -> Json:
        """Dump an argument. Unlike a result, it may be coerced to its type, as "1042" to 1042."""
        first = to_data(value)
        forms = self._plain_forms(value, first)
        if is_plain(value):
            return first
        for data in forms:
            with contextlib.suppress(Exception):
                again = self.check(data)
                if (again == value) is True or _as_text(again) == _as_text(value):
                    return data
        try:
            self.adapter.validate_python(value, strict=True)
        except Exception:
            return first
        return self.dump(value)

    def _plain_forms(self, value: object, readable: Json) -> Iterator[Json]:
        yield readable
        with contextlib.suppress(Exception):
            options: dict[str, Any] = {"by_alias": True, "round_trip": True, "warnings": False}
            yield to_data(self.adapter.dump_python(value, mode="json", **options))

    @functools.cached_property
    def runs_code(self) -> bool:
        return runs_code(self.adapter.core_schema)

    def check(self, data: Json) -> Any:
        return self.adapter.validate_json(encode(data), by_name=True)

    def load(self, data: Json) -> Any:
        """Rebuild a value. Plain data that does not match the type is returned as plain data."""
        if has_both_forms(data):
            return Reader().read(data[EXACT])
        try:
            return self.check(data)
        except Exception:
            return to_data(data)


ANYTHING = Typed(Any)


def _as_text(value: object) -> str:
    return encode(Writer(any_sets=True).write(value))


def _described_if_large(value: Any) -> str | None:
    if frames.is_frame(value) and math.prod(value.shape) > LARGEST_SHOWN:
        return frames.excerpt(value).text()
    if is_a(value, "numpy.ndarray") and value.size > LARGEST_SHOWN:
        return f"[An array of {value.dtype}, with the shape {value.shape}]"
    is_large = isinstance(value, bytes | bytearray) and len(value) > LARGEST_SHOWN
    return f"[{len(value):,} bytes]" if is_large else None


def is_plain(value: object) -> bool:
    if type(value) in (list, tuple):
        return all(map(is_plain, value))  # type: ignore[call-overload]
    if type(value) is dict:
        return all(type(key) is str and is_plain(item) for key, item in value.items())
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) in (str, int, bool)


class Arguments:
    """Converts the arguments of a Python call to the JSON object that a step stores."""

    def __init__(self, name: str, signature: Signature, *, takes_any_value: bool) -> None:
        self._name, self._hints = name, signature.hints
        self._takes_any_value = takes_any_value
        self._visible = inspect.Signature(signature.parameters)
        self._types: dict[str, Typed] = {}

    def dump(self, args: Sequence[object], kwargs: Mapping[str, object]) -> dict[str, Json]:
        try:
            given = self._visible.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise InvalidInput(f"{self._name}(): {error}.") from None
        return {name: self._dump_one(name, value) for name, value in given.items()}

    def _dump_one(self, name: str, value: object) -> Json:
        if name not in self._types:
            self._types[name] = Typed(self._hints[name])
        try:
            data = self._types[name].dump_argument(value)
            if mask_data(data) != data:
                raise Unstorable(HOLDS_A_SECRET)
            if has_both_forms(data) and not self._takes_any_value:
                raise Unstorable("a tool's arguments travel as JSON. Make it a @task")
        except Unstorable as why:
            raise InvalidInput(f"The {name!r} of {self._name}() cannot be stored: {why}.") from None
        return data
