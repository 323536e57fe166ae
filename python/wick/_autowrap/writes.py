"""Finds the lasting state that a model's code may write, on any path."""

import collections
import dis
import functools
import types
from collections.abc import Iterator
from typing import Any

import torch

from wick._autowrap.targets import contents_of
from wick._code_objects import with_descendants
from wick._locations import is_plumbing
from wick._semantics import cells_of

MUTATORS = {"add", "append", "appendleft", "clear", "discard", "extend", "insert"}
MUTATORS |= {"move_to_end", "pop", "popitem", "popleft", "remove", "reverse", "rotate"}
MUTATORS |= {"setdefault", "sort", "update", "__delitem__", "__setitem__"}
_WRITE_BY_NAME = {"setattr", "delattr", "register_buffer", "__dict__", "__setattr__"}
_ATTRIBUTE_WRITES = {"STORE_ATTR", "DELETE_ATTR"}
_NAMED_LOADS = {"LOAD_ATTR", "LOAD_GLOBAL", "LOAD_DEREF"}


def _mutates(instruction: dis.Instruction) -> bool:
    if instruction.opname in ("LOAD_METHOD", "LOAD_ATTR"):
        name: str = instruction.argval
        return name in MUTATORS or (name.endswith("_") and not name.endswith("__"))
    if instruction.opname == "BINARY_OP":
        return instruction.argrepr.endswith("=")
    return instruction.opname in {"STORE_SUBSCR", "DELETE_SUBSCR", *_ATTRIBUTE_WRITES}


def names_in(code: types.CodeType) -> set[str]:
    return {name for part in with_descendants(code) for name in part.co_names}


def rebinds_free_variables(code: types.CodeType) -> bool:
    return any(
        instruction.opname in ("STORE_DEREF", "DELETE_DEREF")
        and instruction.argval in part.co_freevars
        and instruction.argval in code.co_freevars
        for part in with_descendants(code)
        for instruction in dis.get_instructions(part)
    )


def functions_in(member: Any) -> Iterator[types.FunctionType]:
    if isinstance(member, types.FunctionType):
        yield member
    elif isinstance(member, types.MethodType | staticmethod | classmethod):
        yield from functions_in(member.__func__)
    elif isinstance(member, functools.partial):
        yield from functions_in(member.func)
    elif isinstance(member, property):
        yield from functions_in(member.fget)
        yield from functions_in(member.fset)


class Writes:
    """Follows names from each `forward`, so it may find writes that never happen."""

    def __init__(self, model: torch.nn.Module) -> None:
        # The classes on whose objects each attribute is assigned.
        self._owners: dict[str, set[type]] = collections.defaultdict(set)
        self._name_endings: set[str] = set()
        self._mutated: set[str] = set()
        self._globals: set[tuple[int, str]] = set()
        # Tensors in globals and closures, which the model does not list.
        self.tensors: list[torch.Tensor] = []
        self._cells: set[int] = set()
        self._names = {"forward", "__call__", "__getattr__", "__enter__", "__exit__"}
        self._classes: set[type] = set()
        self._seen: set[types.FunctionType] = set()
        self._pending: list[tuple[types.FunctionType, type]] = []
        for module in model.modules():
            self._classes.add(type(module))
            hooks = module._forward_pre_hooks | module._forward_hooks
            for member in (*vars(module).values(), *hooks.values()):
                self._follow(member)
        self._read_all()

    def is_rebound(self, owner: Any, name: str) -> bool:
        if isinstance(owner, types.ModuleType):
            if (id(vars(owner)), name) in self._globals:
                return True
        elif name.endswith(tuple(self._name_endings)):
            return True
        return isinstance(owner, tuple(self._owners.get(name, ())))

    def is_mutated(self, name: str) -> bool:
        """Whether the container or tensor under this name may be changed in place."""
        return name in self._mutated

    def uses_rebound_variables(self, function: types.FunctionType) -> bool:
        self._follow(function)
        self._read_all()
        home = id(function.__globals__)
        return any(
            id(cell) in self._cells for cell in function.__closure__ or ()
        ) or any((home, name) in self._globals for name in names_in(function.__code__))

    def add_rebound(self, owner: Any, name: str) -> None:
        self._owners[name].add(type(owner))

    def add_mutated(self, name: str) -> None:
        self._mutated.add(name)

    def _follow(self, member: Any, owner: type = object) -> None:
        for function in functions_in(member):
            if function not in self._seen:
                self._seen.add(function)
                self._pending.append((function, owner))
        self._classes.add(member if isinstance(member, type) else type(member))

    def _read_all(self) -> None:
        while self._pending:
            while self._pending:
                self._read(*self._pending.pop())
            for base in {base for kind in self._classes for base in kind.__mro__}:
                for name in (self._names & vars(base).keys()) - {"__init__"}:
                    for function in functions_in(vars(base)[name]):
                        self._follow(function, base)

    def _read(self, function: types.FunctionType, owner: type) -> None:
        cells = cells_of(function)
        for cell in cells.values():
            self._follow(contents_of(cell), owner)
        code = function.__code__
        if is_plumbing(code.co_filename):
            return
        names = names_in(code)
        self._names |= names
        for name in names & function.__globals__.keys():
            value = function.__globals__[name]
            self._follow(value)
            if isinstance(value, types.ModuleType):
                for member in names & vars(value).keys():
                    self._follow(vars(value)[member])
        if rebinds_free_variables(code):
            self._cells |= set(map(id, cells.values()))
        for part in with_descendants(code):
            self._read_instructions(part, id(function.__globals__), owner)
        for name in self._mutated & (names | cells.keys()):
            value = (
                contents_of(cells[name])
                if name in cells
                else function.__globals__.get(name)
            )
            if isinstance(value, torch.Tensor):
                self.tensors.append(value)

    def _read_instructions(self, code: types.CodeType, home: int, owner: type) -> None:
        if _WRITE_BY_NAME & set(code.co_names):
            # The name may be a constant, or end in one.
            self._name_endings |= {
                text
                for text in code.co_consts
                if isinstance(text, str) and text.isidentifier()
            }
        # All the steps of `a.b[c].append` start at the same place.
        chains: dict[object, set[str]] = collections.defaultdict(set)
        previous = None
        for instruction in dis.get_instructions(code):
            place = instruction.positions
            chain = chains[place and (place.lineno, place.col_offset)]
            if _mutates(instruction):
                self._mutated |= chain
            if instruction.opname in _NAMED_LOADS:
                chain.add(instruction.argval)
            elif instruction.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
                self._globals.add((home, instruction.argval))
            elif instruction.opname in _ATTRIBUTE_WRITES:
                on_self = previous == "self"
                self._owners[instruction.argval].add(owner if on_self else object)
            previous = instruction.argval if instruction.opname == "LOAD_FAST" else None
