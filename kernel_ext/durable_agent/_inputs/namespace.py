"""Gives access to the user's variables: the kernel's, or in a script those of `__main__`."""

import sys
from typing import Any


def ipython() -> Any:
    """The running shell, or None. IPython is not imported to find out."""
    return getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()


def namespace() -> dict[str, Any]:
    shell = ipython()
    found: dict[str, Any] = shell.user_ns if shell else vars(sys.modules["__main__"])
    return found


def variables() -> dict[str, Any]:
    """The user's variables, without private names and IPython's own.

    The result is a copy, because a running cell may change the namespace.
    """
    hidden = getattr(ipython(), "user_ns_hidden", {})
    return {
        name: value
        for name, value in namespace().copy().items()
        if isinstance(name, str) and not name.startswith("_")
        if not (name in hidden and hidden[name] is value)
    }
