"""What the code that ran during a capture can have read."""

import dataclasses
import opcode
import re
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from wick._bytecode import ATTRIBUTE_SHIFT
from wick._code_objects import CodeMap, with_descendants
from wick._locations import is_plumbing, is_pytorchs, is_users_own
from wick._rewriter import is_rewritten

# They reach attributes that the code does not name.
_REFLECTION = {"__dict__", "__getattribute__", "__getstate__", "asdict", "astuple"}
_REFLECTION |= {"attrgetter", "dir", "eval", "exec", "getattr_static", "getmembers"}
_REFLECTION |= {"methodcaller", "vars"}
_MEMORY_QUESTIONS = {"_version", "data_ptr"}
_LOOKUPS = ("getattr", "hasattr")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_PLAIN_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_CONST", "LOAD_ATTR")


class Variable(NamedTuple):
    """A global, or a member of a Python module."""

    label: str
    scope: dict[str, Any]
    name: str
    is_users: bool  # A library's data changes by itself, and is not looked into.


@dataclasses.dataclass
class Reads:
    names: set[str] = dataclasses.field(default_factory=set)
    # Whether attributes other than `names` may have been read.
    is_open: bool = False
    variables: list[Variable] = dataclasses.field(default_factory=list)
    # Whether code outside PyTorch may ask if a tensor was written, or where it lies.
    asks_about_memory: bool = False
    users_names: set[str] = dataclasses.field(default_factory=set)
    # Variables that only Python calls use, which see their present values.
    live_names: set[str] = dataclasses.field(default_factory=set)

    def covers(self, name: Any) -> bool:
        return self.is_open or name in self.names


class _Uses(NamedTuple):
    names: set[str]
    is_open: bool
    chains: list[list[str]]  # A global, and the attributes that are taken from it.
    imports: list[str]


_known: CodeMap[_Uses] = CodeMap()


def _steps(code: CodeType) -> list[tuple[str, int]]:
    """As `dis` gives them, at a tenth of its cost."""
    steps, extension, raw = [], 0, code.co_code
    for operation, argument in zip(raw[::2], raw[1::2], strict=True):
        if operation == opcode.EXTENDED_ARG:
            extension = (extension | argument) << 8
        elif operation:
            name = opcode.opname[operation]
            shift = ATTRIBUTE_SHIFT if name == "LOAD_ATTR" else 0
            steps.append((name, (extension | argument) >> shift))
            extension = 0
    return steps


def _looks_up_a_literal(arguments: list[tuple[str, int]]) -> bool:
    """For the steps after `getattr` is loaded."""
    starts: list[str] = []
    for operation, count in arguments:
        if operation == "LOAD_FAST_LOAD_FAST":
            starts.append("LOAD_FAST")
        elif operation not in _PLAIN_LOADS:
            is_call = operation in ("PRECALL", "CALL") and count == len(starts)
            return is_call and starts[1:2] == ["LOAD_CONST"]
        if operation != "LOAD_ATTR":
            starts.append(operation)
    return False


def _uses_of(code: CodeType) -> _Uses:
    if (known := _known.get(code)) is not None:
        return known
    names, chains, imports = set(code.co_names), [], []
    is_open = not _REFLECTION.isdisjoint(names)
    for constant in code.co_consts:
        for text in constant if type(constant) is tuple else (constant,):
            if type(text) is str:  # A name, or a format such as "{0.scale}".
                is_format = "{" in text
                names.update(re.findall(r"\w+", text) if is_format else (text,))
    steps = _steps(code)
    for index, (operation, argument) in enumerate(steps):
        if operation == "IMPORT_NAME":
            imports.append(code.co_names[argument])
        if operation != "LOAD_GLOBAL":
            continue
        chain, rest = [code.co_names[argument >> 1]], steps[index + 1 : index + 16]
        is_open |= chain[0] in _LOOKUPS and not _looks_up_a_literal(rest)
        for following, name in rest:
            if following not in _ATTRIBUTE_LOADS:
                break
            chain.append(code.co_names[name])
        chains.append(chain)
    uses = _known[code] = _Uses(names, is_open, chains, imports)
    return uses


def is_users_module(value: Any) -> bool:
    file = vars(value).get("__file__") if issubclass(type(value), ModuleType) else None
    return isinstance(file, str) and is_users_own(file)


def _variables_along(
    chain: list[str], scope: dict[str, Any], is_users: bool
) -> Iterator[Variable]:
    for index, name in enumerate(chain):
        value = scope.get(name)
        is_module = issubclass(type(value), ModuleType)
        if is_users or callable(value):
            yield Variable(".".join(chain[: index + 1]), scope, name, is_users)
        if not is_module:
            return
        scope, is_users = vars(value), is_users_module(value)


def find_reads(ran: Iterable[tuple[CodeType, dict[str, Any]]]) -> Reads:
    """`ran` holds each function's code, and its globals."""
    reads = Reads()
    variables: dict[tuple[int, str], Variable] = {}
    for function, scope in ran:
        file = function.co_filename
        is_trusted, is_users = is_plumbing(file), is_users_own(file)
        if (is_trusted and not is_pytorchs(file)) or function.co_name == "<module>":
            continue
        # A function is rewritten only once its own code has run.
        for code in (c for c in with_descendants(function) if not is_rewritten(c)):
            uses = _uses_of(code)
            reads.names |= uses.names
            if not is_trusted:
                reads.is_open |= uses.is_open
                reads.asks_about_memory |= not _MEMORY_QUESTIONS.isdisjoint(uses.names)
            found = [
                v for c in uses.chains for v in _variables_along(c, scope, is_users)
            ]
            if is_users:
                reads.users_names.update(uses.names, code.co_freevars)
                found += [
                    Variable(name, sys.modules, name, True)
                    for name in uses.imports
                    if is_users_module(sys.modules.get(name))
                ]
            for variable in found:
                variables.setdefault((id(variable.scope), variable.name), variable)
    reads.variables = sorted(variables.values(), key=lambda v: not v.is_users)
    return reads
