"""The user's code inside a schema of pydantic's."""

from .._inputs.values import is_users_class, is_users_function


def runs_code(schema: object) -> bool:
    """Whether validating with a schema of pydantic's calls code that is neither its nor ours."""
    parts, seen = [schema], set[int]()
    for part in parts:
        if isinstance(part, dict | list | tuple) and id(part) not in seen:
            seen.add(id(part))
            if isinstance(part, dict) and (part.get("custom_init") or part.get("post_init")):
                return True
            inner = part.items() if isinstance(part, dict) else enumerate(part)
            parts += [each for key, each in inner if key not in ("cls", "metadata")]
        elif callable(part) and part not in (list, dict, set):
            home = str(getattr(part, "__module__", "")).partition(".")[0]
            if home not in ("pydantic", "pydantic_core", "durable_agent"):
                return True
    return False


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
