"""Find the user's code, such as validators, inside a pydantic core schema."""

from .._inputs.values import is_users_class, is_users_function


def runs_code(schema: object) -> bool:
    """Whether validating with this schema calls code from outside pydantic and durable-agent."""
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
    """Return the user's classes and validators in a pydantic core schema, by name."""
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
            if found.get(name, function) is not function:
                name = f"{name}@{len(found)}"
            found[name] = function
    return found
