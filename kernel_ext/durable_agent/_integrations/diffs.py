"""Makes the unified diff that an approval gate shows."""

import difflib
import re


def unified(name: str, before: str | None, after: str) -> str:
    """Diff two versions of a file. `before` is None for a new file.

    Only a line feed ends a line, so that no change is hidden.
    """
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before or "", after))
    source = "/dev/null" if before is None else f"a/{name}"
    lines = difflib.unified_diff(old, new, source, f"b/{name}")
    return "".join(x if x.endswith("\n") else f"{x}\n\\ No newline at end of file\n" for x in lines)
