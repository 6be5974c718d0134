"""Hashes a function's code, and finds the names that the function uses."""

import ast
import dis
import functools
import linecache
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType

from xxhash import xxh3_128_hexdigest

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_NOT_BEHAVIOUR = {"decorator_list", "returns", "annotation", "type_comment", "kind"}
_BOOKKEEPING = {"CACHE", "EXTENDED_ARG", "NOP", "NOT_TAKEN", "PRECALL", "PUSH_NULL", "RESUME"}


@dataclass(frozen=True)
class Usage:
    """The names that a function uses, including in the functions that are defined inside it."""

    reads: tuple[str, ...]
    """The globals that it reads, except those that a script's top level sets before reading."""
    writes: frozenset[str]
    """The globals and closure cells that it assigns, and as `.name` the attributes."""
    attributes: frozenset[str]
    imports: tuple[tuple[str, int], ...]
    """The modules that it imports, each with the level of the relative import."""
    words: frozenset[str]
    """Its string constants that could name an environment variable."""

    @property
    def reads_environment(self) -> bool:
        return not {"environ", "getenv"}.isdisjoint([*self.reads, *self.attributes])


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


@functools.lru_cache(maxsize=4096)
def usage_of(code: CodeType) -> Usage:
    reads, writes, attributes, words = dict[str, None](), set[str](), set[str](), set[str]()
    imports: list[tuple[str, int]] = []
    is_script = code.co_name == "<module>"
    level = 0
    for instruction in _instructions(code):
        value = instruction.argval
        match instruction.opname:
            case "LOAD_GLOBAL" | "LOAD_NAME" | "LOAD_FROM_DICT_OR_GLOBALS":
                is_class_local = instruction.opname == "LOAD_NAME" and not is_script
                if not (is_class_local or (is_script and value in writes)):
                    reads[value] = None
            case "STORE_GLOBAL" | "DELETE_GLOBAL" | "STORE_DEREF":
                writes.add(value)
            case "STORE_NAME" | "DELETE_NAME" if is_script:
                writes.add(value)
            case "LOAD_ATTR" | "LOAD_METHOD" | "IMPORT_FROM":
                attributes.add(value)
            case "STORE_ATTR":
                attributes.add(value)
                writes.add(f".{value}")
            case "IMPORT_NAME":
                imports.append((value, level))
            case "LOAD_CONST" | "LOAD_SMALL_INT":
                if type(value) is int:
                    level = value
                constants = value if isinstance(value, tuple | frozenset) else [value]
                words.update(c for c in constants if isinstance(c, str) and c.isidentifier())
    frozen = frozenset(writes), frozenset(attributes)
    return Usage(tuple(reads), *frozen, tuple(imports), frozenset(words))


@functools.lru_cache(maxsize=4096)
def digest_of(code: CodeType) -> str:
    """A hash of the code that ignores comments, docstrings, layout and the Python version.

    The source is hashed only if it still compiles to this code, because a module can be edited
    after its import. Otherwise the bytecode is hashed, which does depend on the Python version.
    """
    running = _operations(code)
    source = "".join(linecache.getlines(code.co_filename))
    nodes = [
        node
        for node, compiled in _definitions(source).get((code.co_name, code.co_firstlineno), ())
        if any(_operations(each) == running for each in compiled)
    ]
    return xxh3_128_hexdigest(
        ascii([*map(_structure, nodes)] if len(nodes) == 1 else running).encode()
    )


@functools.lru_cache(maxsize=256)
def _definitions(source: str) -> dict[tuple[str, int], list[tuple[ast.AST, list[CodeType]]]]:
    """By name and first line: each function's syntax tree, and its possible code objects."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree, flags = ast.parse(source), ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            codes = [compile(tree, "", "exec", flags, dont_inherit=True)]
    except (SyntaxError, ValueError, RecursionError):
        return {}
    compiled: dict[tuple[str, int], list[CodeType]] = {}
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        compiled.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    found: dict[tuple[str, int], list[tuple[ast.AST, list[CodeType]]]] = {}
    for node in ast.walk(tree):
        if isinstance(node, _FUNCTIONS):
            key = node.name, min(part.lineno for part in [node, *node.decorator_list])
        elif isinstance(node, ast.Lambda):
            key = "<lambda>", node.lineno
        else:
            continue
        found.setdefault(key, []).append((node, compiled.get(key, [])))
    return found


def _structure(node: object, is_outermost: bool = True) -> object:
    """A syntax tree as nested lists. Empty fields are omitted, because newer Pythons add some."""
    if isinstance(node, list):
        return [_structure(item, False) for item in node]
    if isinstance(node, ast.Constant):
        return [ascii(node.value)]
    if not isinstance(node, ast.AST):
        return node
    fields = {name: value for name, value in ast.iter_fields(node) if value not in (None, [])}
    if isinstance(node, _FUNCTIONS):
        has_docstring = ast.get_docstring(node) is not None
        fields["body"] = node.body[1:] if has_docstring else node.body
    ignored = _NOT_BEHAVIOUR - (set() if is_outermost else {"decorator_list"})
    parts = [(k, _structure(v, False)) for k, v in sorted(fields.items()) if k not in ignored]
    return [type(node).__name__, parts]


def _operations(code: CodeType) -> list[object]:
    """The bytecode without positions, and without details that depend on the rest of the module."""
    kept = [each for each in dis.get_instructions(code) if each.opname not in _BOOKKEEPING]
    operations: list[object] = [code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
    for each in kept:
        value = each.argval
        if isinstance(value, CodeType):
            value = _operations(value)
        elif each.opcode in dis.hasjrel or each.opcode in dis.hasjabs:
            value = sum(other.offset < value for other in kept)
        elif isinstance(value, frozenset):
            value = sorted(map(ascii, value))
        operations.append((each.opname.replace("LOAD_METHOD", "LOAD_ATTR"), ascii(value)))
    return operations
