"""How the journal stores a value that plain JSON would change, such as a tuple or a data frame.

Two forms are stored together: an exact form for Python, and a readable form for other readers. The
SQL views find the readable form by its position in the text, so the order of the keys is fixed.
"""

from .data import Json

EXACT, READABLE = "$python", "$value"


def both_forms(exact: Json, readable: Json) -> Json:
    return {EXACT: exact, READABLE: readable}


def has_both_forms(data: Json) -> bool:
    return type(data) is dict and len(data) == 2 and EXACT in data and READABLE in data


def readable(data: Json) -> Json:
    return data[READABLE] if has_both_forms(data) else data


def readable_arguments(arguments: Json) -> Json:
    if type(arguments) is not dict:
        return arguments
    return {name: readable(value) for name, value in arguments.items()}
