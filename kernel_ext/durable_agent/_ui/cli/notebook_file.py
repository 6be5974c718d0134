"""Reads a saved notebook file, for commands that run without a browser."""

from pathlib import Path
from typing import Any

import nbformat

from ..._core.errors import InvalidInput
from ..setup.choice import TAG


def read(path: Path) -> Any:
    try:
        text = path.read_text("utf-8-sig")
        notebook = nbformat.reads(text, 4)
        # nbformat only logs validation errors. Most are harmless, but these are not.
        for number, cell in enumerate(notebook.cells, 1):
            if cell.get("cell_type") not in ("code", "markdown", "raw") or "source" not in cell:
                raise ValueError(f"cell {number} has no source, or no known cell_type.")
    except Exception as error:
        why = str(error) or "it is not in Jupyter's format."
        raise InvalidInput(f"{path.name} cannot be read as a notebook: {why}") from None
    return notebook


def reports(notebook: Any) -> list[dict[str, Any]]:
    """Describe each code cell as the extension does. A cell's index is used as its id."""
    return [_report(i, cell) for i, cell in enumerate(notebook.cells) if cell.cell_type == "code"]


def _report(index: int, cell: Any) -> dict[str, Any]:
    """As in the extension, a tag that was added or removed by hand is the user's choice."""
    tagged = TAG in cell.metadata.get("tags", ())
    decider = (cell.metadata.get("durable_agent") or {}).get("setup")
    by_user = decider == "user" or tagged != (decider == "auto")
    chosen = tagged if by_user else None
    return {"id": str(index), "source": cell.source, "tagged": tagged, "chosen": chosen}
