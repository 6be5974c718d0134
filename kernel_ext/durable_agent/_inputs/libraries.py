"""Recognises the types of optional libraries by name, without importing the libraries."""

import functools


@functools.lru_cache(maxsize=512)
def _lineage(kind: type) -> frozenset[str]:
    return frozenset(
        f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__
    )


def is_a(value: object, *names: str) -> bool:
    """Like `isinstance`, but each name is a top-level package and a class: "pandas.DataFrame"."""
    kind: type = type(value)
    try:
        return not _lineage(kind).isdisjoint(names)
    except TypeError:  # a metaclass has made the class unhashable
        return False
