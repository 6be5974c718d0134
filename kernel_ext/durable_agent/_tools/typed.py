"""Values of an annotated type, on their way into the journal and back."""

import contextlib
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from .._core.data import Json, encode
from .._core.errors import InvalidInput
from .._core.redaction import redact
from .._inputs.values import is_users_class, is_users_function
from .signature import Signature
from .values import to_data


def code_in(schema: object) -> dict[str, object]:
    """By name, the user's classes and validators in a schema of pydantic's."""
    found: dict[str, object] = {}
    parts, seen = [schema], set[int]()
    for part in parts:
        if isinstance(part, dict | list | tuple) and id(part) not in seen:
            seen.add(id(part))
            parts += part.values() if isinstance(part, dict) else part
        elif isinstance(part, type) and is_users_class(part):
            found.setdefault(part.__name__, part)
        elif is_users_function(function := getattr(part, "__func__", part)):
            name = getattr(function, "__name__", "")
            found[name if found.get(name, function) is function else f"{name}@{len(found)}"] = (
                function
            )
    return found


class Typed:
    def __init__(self, hint: Any) -> None:
        """Raises whatever pydantic does if the type does not fit in JSON."""
        self.adapter: TypeAdapter[Any] = TypeAdapter(hint)
        self.schema: dict[str, Json] = to_data(self.adapter.json_schema())

    def dump(self, value: object) -> Json:
        """The readable form, unless only pydantic's own comes back as the same value."""
        data = to_data(value)
        with contextlib.suppress(Exception):
            if is_plain(value) or self.check(data) == value:
                return data
        with contextlib.suppress(Exception):
            options: dict[str, Any] = {"by_alias": True, "round_trip": True, "warnings": False}
            exact = to_data(self.adapter.dump_python(value, mode="json", **options))
            if self.check(exact) == value:
                return exact
        return data

    def check(self, data: Json) -> Any:
        return self.adapter.validate_json(encode(data), by_name=True)

    def load(self, data: Json) -> Any:
        """If the data does not fit the type, the data is still the result."""
        try:
            return self.check(data)
        except Exception:
            return to_data(data)


ANYTHING = Typed(Any)


def is_plain(value: object) -> bool:
    if type(value) in (list, tuple):
        return all(map(is_plain, value))  # type: ignore[call-overload]
    if type(value) is dict:
        return all(type(key) is str and is_plain(item) for key, item in value.items())
    return value is None or type(value) in (str, int, float, bool)


class Arguments:
    """Turns a Python call into the JSON object that a step holds."""

    def __init__(self, name: str, signature: Signature) -> None:
        self._name, self._hints = name, signature.hints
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
        data = self._types[name].dump(value)
        if self._hints[name] is Any and not _survives(value, data):
            raise InvalidInput(
                f"{self._name}() would not get its {name!r} back from JSON as a "
                f"{type(value).__name__}. Give that parameter a type hint, or pass plain data."
            )
        if redact(text := encode(data)) != text:
            raise InvalidInput(
                f"The {name!r} of {self._name}() holds an API key, which the journal never stores. "
                "Read the key inside the task."
            )
        return data


def _survives(value: object, data: Json) -> bool:
    try:
        return is_plain(value) or bool(data == value)
    except Exception:
        return False
