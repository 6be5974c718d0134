"""Makes the unified diff that an approval gate shows."""

import difflib
import re


def lines_of(text: str) -> list[str]:
    """Only a line feed ends a line, so that no change is hidden."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def unified(name: str, before: str | None, after: str) -> str:
    """Diff two versions of a file. `before` is None for a new file."""
    old, new = lines_of(before or ""), lines_of(after)
    source = "/dev/null" if before is None else f"a/{name}"
    lines = difflib.unified_diff(old, new, source, f"b/{name}")
    return "".join(x if x.endswith("\n") else f"{x}\n\\ No newline at end of file\n" for x in lines)
