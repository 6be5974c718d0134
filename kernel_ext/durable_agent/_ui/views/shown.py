"""The tables and images that a step shows: validates, shrinks and renders them as text or HTML."""

import re
from collections.abc import Iterable
from html import escape

from ..._core.data import Json, shorten, visible

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""These formats cannot run a script or fetch anything. SVG can, so it is not allowed."""

_BASE64 = re.compile(r"[A-Za-z0-9+/]+=*")
_TEXT_ROWS = 10
_CELL = 'style="text-align:right;padding:1px 8px"'


def checked(items: Iterable[Json]) -> list[Json]:
    """Validate items: a journal is untrusted input, and a later release may add other kinds."""
    return [_checked(item) for item in items]


def _checked(item: Json) -> Json:
    match item:
        case {"type": "image", "media_type": kind, "data": str(data)} if kind in IMAGE_TYPES:
            return {"type": "image", "media_type": kind, "data": data}
        case {
            "type": "table",
            "columns": list(columns),
            "rows": list(rows),
            "total_rows": int(total_rows),
            "total_columns": int(total_columns),
        } if all(isinstance(row, list) for row in rows):
            return {
                "type": "table",
                "columns": [*map(str, columns)],
                "rows": [[*map(str, row)] for row in rows],
                "total_rows": total_rows,
                "total_columns": total_columns,
            }
    return {"type": "unknown", "text": "A value of a kind that cannot be shown."}


def left_out(item: Json) -> Json:
    if item["type"] not in ("image", "table"):
        return item
    return {"type": "left_out", "text": f"{_describe(item)} is in the journal."}


def size_of(item: Json) -> int:
    """The approximate size of an item, in characters."""
    if item["type"] == "table":
        return sum(len(cell) + 3 for row in [item["columns"], *item["rows"]] for cell in row)
    return len(item.get("data", ""))


def smaller(table: Json, most_rows: int, most_columns: int, most: int) -> Json:
    def cut(cells: list[str]) -> list[str]:
        return [shorten(cell, most) for cell in cells[:most_columns]]

    return table | {
        "columns": cut(table["columns"]),
        "rows": [cut(row) for row in table["rows"][:most_rows]],
    }


def _describe(item: Json) -> str:
    if item["type"] == "image":
        return f"An image of {max(len(item['data']) * 3 // 4000, 1):,} kB"
    return f"A table of {item['total_rows']:,} × {item['total_columns']:,}"


def _extent(table: Json) -> str:
    def part(some: int, whole: int, noun: str) -> str:
        prefix = f"{some} of " if some < whole else ""
        plural = "" if whole == 1 else "s"
        return f"{prefix}{whole:,} {noun}{plural}"

    rows = part(len(table["rows"]), table["total_rows"], "row")
    return f"{rows}, {part(len(table['columns']), table['total_columns'], 'column')}"


def as_lines(item: Json) -> list[str]:
    if item["type"] != "table":
        return [f"[{item.get('text') or _describe(item)}]"]
    table = smaller(item, _TEXT_ROWS, 12, 30)
    grid = [[*map(visible, row)] for row in [table["columns"], *table["rows"]]]
    widths = [max(map(len, column)) for column in zip(*grid, strict=False)]
    return [*("  ".join(map(str.rjust, row, widths)) for row in grid), f"[{_extent(table)}]"]


def as_html(item: Json) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag} {_CELL}>{escape(visible(c))}</{tag}>' for c in cells)}</tr>"

    if item["type"] == "table":
        head, body = row("th", item["columns"]), "".join(row("td", r) for r in item["rows"])
        table = f'<table style="margin:0"><thead>{head}</thead><tbody>{body}</tbody></table>'
        return f"{table}<small>{_extent(item)}</small>"
    if item["type"] == "image" and _BASE64.fullmatch(item["data"]):
        source = f"data:{item['media_type']};base64,{item['data']}"
        return f'<img src="{source}" alt="A figure" style="max-width:100%;background:#fff">'
    return f"<small>{escape(item.get('text') or _describe(item))}</small>"
