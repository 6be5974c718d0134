"""Parses a cell, including its magics, into Python statements, and inspects their syntax."""

import ast
import functools
import warnings

from IPython.core.inputtransformer2 import TransformerManager

_WRAPPERS = {"time", "capture"}
"""Magics that only run the code that they are given."""


@functools.lru_cache(maxsize=2048)
def statements(source: str) -> tuple[ast.stmt, ...] | None:
    """Parse a cell into its top-level statements. None if the cell is not valid Python."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            body = ast.parse(TransformerManager().transform_cell(source)).body
    except (SyntaxError, ValueError, RuntimeError, MemoryError):
        return None
    found: list[ast.stmt] = []
    for statement in body:
        name, line, cell = magic(statement.value if isinstance(statement, ast.Expr) else statement)
        inner = statements(cell or line) if name in _WRAPPERS else None
        found += [statement] if inner is None else inner
    return tuple(found)


def magic(node: ast.AST) -> tuple[str, str, str]:
    """The name, line and cell of the magic that `node` calls, or three empty strings."""
    match node:
        case ast.Call(
            func=ast.Attribute(attr="run_line_magic" | "run_cell_magic"), args=[*arguments]
        ):
            texts = [str(a.value) for a in arguments if isinstance(a, ast.Constant)]
            name, line, cell, *_ = [*texts, "", "", ""]
            return name, line.strip(), cell
    return "", "", ""


def dotted(node: ast.AST, imports: dict[str, str]) -> str:
    """The full dotted name of `node`, such as `os.environ.get`, with import aliases resolved.

    The result is empty if `node` is not a chain of names.
    """
    match node:
        case ast.Name(id=name):
            return imports.get(name, name)
        case ast.Attribute(value=value, attr=attribute) if base := dotted(value, imports):
            return f"{base}.{attribute}"
    return ""


def root(node: ast.AST) -> str | None:
    """The `x` of `x.y[0].z`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def imported(node: ast.AST) -> dict[str, str]:
    """Map each name that an import binds to its full dotted name."""
    if isinstance(node, ast.ImportFrom):
        return {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
    if isinstance(node, ast.Import):
        tops = [(a.asname, a.name, a.name.partition(".")[0]) for a in node.names]
        return {alias or top: name if alias else top for alias, name, top in tops}
    return {}


def describe(statement: ast.stmt) -> str:
    """The first line of a statement, close to how it was typed."""
    match statement:
        case ast.Expr(value=call) if (found := magic(call))[0]:
            return f"{'%%' if found[2] else '%'}{found[0]} {found[1]}".strip()
        case ast.Expr(ast.Call(ast.Attribute(attr="system"), [ast.Constant(str(command))])):
            return f"!{command}"
    return ast.unparse(statement).partition("\n")[0]
