"""Finds the lasting state that untraced code may write, on any of its paths."""

import collections
import functools
import inspect
import itertools
import types
from collections.abc import Iterator, Mapping, Sized
from typing import Any

import torch

from wick._autowrap.targets import contents_of
from wick._bytecode import Instruction, instructions_of
from wick._code_objects import with_descendants
from wick._locations import is_plumbing
from wick._semantics import cells_of

MUTATORS = {"add", "append", "appendleft", "clear", "discard", "extend", "insert"}
MUTATORS |= {"move_to_end", "pop", "popitem", "popleft", "remove", "reverse", "rotate"}
MUTATORS |= {"setdefault", "sort", "update", "__delitem__", "__setitem__"}
_WRITE_BY_NAME = {"setattr", "delattr", "register_buffer", "__dict__", "__setattr__"}
_ATTRIBUTE_WRITES = {"STORE_ATTR", "DELETE_ATTR"}
_GLOBAL_WRITES = {"STORE_GLOBAL", "DELETE_GLOBAL"}
_HOOK_MAKERS = {"register_forward_hook", "register_forward_pre_hook"}
_STATEMENT_ENDS = {"POP_TOP", "STORE_SUBSCR", "RETURN_VALUE"}
_MODE_SWITCHES = {"train", "eval"}
_READERS = (
    "GET_ITER",
    "CONTAINS_OP",
    "LOAD_METHOD",
    "LOAD_ATTR",
    "POP_JUMP",
    "TO_BOOL",
)
_NAMED_LOADS = {"LOAD_ATTR", "LOAD_GLOBAL", "LOAD_DEREF"}


def _mutates(instruction: Instruction) -> bool:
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
        for instruction in instructions_of(part)
    )


def rebinds_globals(code: types.CodeType) -> bool:
    return any(
        instruction.opname in _GLOBAL_WRITES
        for part in with_descendants(code)
        for instruction in instructions_of(part)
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


class Writes:
    """Follows names from the code that it is shown, so it may find too much."""

    def __init__(self) -> None:
        # Tensors in globals and closures, which no module lists.
        self.tensors: list[torch.Tensor] = []
        # The classes on whose objects each attribute is assigned.
        self._owners: dict[str, set[type]] = collections.defaultdict(set)
        self._name_endings: set[str] = set()
        self._mutated: set[str] = set()
        self._handed_on: set[str] = set()
        self._written_freely: set[type] = set()
        self._globals: set[tuple[int, str]] = set()
        self._cells: set[int] = set()

        self._names = {"__getattr__", "__enter__", "__exit__"}
        self._classes: set[type] = set()
        self._held: dict[int, torch.nn.Module] = {}
        self._seen: dict[tuple[int, type], Any] = {}
        self._pending: list[tuple[types.FunctionType, type]] = []

    def is_rebound(self, owner: Any, name: str) -> bool:
        if isinstance(owner, types.ModuleType):
            if (id(vars(owner)), name) in self._globals:
                return True
        elif name.endswith(tuple(self._name_endings)):
            return True
        return isinstance(owner, (*self._owners.get(name, ()), *self._written_freely))

    def is_mutated(self, name: str) -> bool:
        """Whether the container or tensor under this name may be changed in place."""
        return name in self._mutated

    def may_change_container(self, name: str) -> bool:
        """It may also be changed under another name."""
        return name in self._mutated or name in self._handed_on

    def adds_hooks(self) -> bool:
        return not _HOOK_MAKERS.isdisjoint(self._names)

    def reads_rebound_variables(self, function: types.FunctionType) -> bool:
        home = id(function.__globals__)
        if not self._cells.isdisjoint(map(id, function.__closure__ or ())):
            return True
        rebound = {name for place, name in self._globals if place == home}
        return bool(rebound and rebound & names_in(function.__code__))

    def add_rebound(self, owner: Any, name: str) -> None:
        self._owners[name].add(type(owner))

    def add_mutated(self, name: str) -> None:
        self._mutated.add(name)

    def hold(self, module: torch.nn.Module) -> None:
        """Untraced code has the module, and uses those of its members that it names."""
        self._held[id(module)] = module
        self._classes.add(type(module))

    def add_method(self, name: str) -> None:
        self._names.add(name)

    def expose(self, value: Any, owner: type = object) -> None:
        """Untraced code may call `value`. `owner` is the class of its `self`."""
        if isinstance(value, int | float | str | None | torch.fx.Proxy):
            return
        if (id(value), owner) in self._seen:
            return
        self._seen[id(value), owner] = value
        if isinstance(value, torch.nn.Module):
            self.hold(value)
            hooks = value._forward_pre_hooks | value._forward_hooks
            for member in (value.forward, type(value).__call__, *hooks.values()):
                self.expose(member, type(value))
            for child in value.children():
                self.expose(child)
        elif isinstance(value, list | tuple | dict):
            for item in value.values() if isinstance(value, dict) else value:
                self.expose(item)
        elif functions := list(functions_in(value)):
            self._pending += [(function, owner) for function in functions]
        else:
            kind = value if isinstance(value, type) else type(value)
            self._classes.add(kind)
            if callable(value):
                self.expose(inspect.getattr_static(kind, "__call__", None), kind)

    def expose_piece(self, piece: types.FunctionType, owner: type) -> None:
        """The same, but its variables are the caller's to expose."""
        if (id(piece.__code__), owner) not in self._seen:
            self._seen[id(piece.__code__), owner] = piece.__code__
            self._read_code(piece.__code__, piece.__globals__, owner)

    def count(self) -> int:
        """Reads all that has been exposed. The count grows with each write found."""
        while True:
            for module in list(self._held.values()):
                members = vars(module) | module._modules
                for name in self._names & members.keys():
                    self.expose(members[name])
            for base in {base for kind in self._classes for base in kind.__mro__}:
                for name in (self._names & vars(base).keys()) - {"__init__"}:
                    self.expose(vars(base)[name], base)
                for name in self._owners.keys() & vars(base).keys():
                    if isinstance(member := vars(base)[name], property):
                        self.expose(member.fset, base)
            if not self._pending:
                break
            while self._pending:
                self._read(*self._pending.pop())
        if not _MODE_SWITCHES.isdisjoint(self._names):
            self._owners["training"].add(torch.nn.Module)
        found: list[Sized] = [self._name_endings, self._mutated, self._handed_on]
        found += [self._globals, self._cells, self._written_freely]
        return sum(map(len, (*found, *self._owners.values()))) + self.adds_hooks()

    def _read(self, function: types.FunctionType, owner: type) -> None:
        code, cells = function.__code__, cells_of(function)
        variables = {name: contents_of(cell) for name, cell in cells.items()}
        for value in variables.values():
            self.expose(value, owner)
        if is_plumbing(code.co_filename):
            return
        self._read_code(code, function.__globals__, owner)
        self._note_tensors(variables)
        if rebinds_free_variables(code):
            self._cells |= set(map(id, cells.values()))

    def _read_code(
        self, code: types.CodeType, home: dict[str, Any], owner: type
    ) -> None:
        names = names_in(code)
        self._names |= names
        variables = {name: home[name] for name in names & home.keys()}
        for value in variables.values():
            self.expose(value)
            if isinstance(value, types.ModuleType):
                for member in names & vars(value).keys():
                    self.expose(vars(value)[member])
        for part in with_descendants(code):
            instructions = list(instructions_of(part))
            self._read_assignments(instructions, id(home), owner)
            self._read_mutations(instructions)
            self._read_writes_by_name(instructions, owner)
        self._note_tensors(variables)

    def _note_tensors(self, variables: Mapping[str, Any]) -> None:
        mutated = [variables[name] for name in self._mutated & variables.keys()]
        self.tensors += [value for value in mutated if isinstance(value, torch.Tensor)]

    def _read_assignments(
        self, instructions: list[Instruction], home: int, owner: type
    ) -> None:
        for previous, instruction in itertools.pairwise(instructions):
            if instruction.opname in _GLOBAL_WRITES:
                self._globals.add((home, instruction.argval))
            elif instruction.opname in _ATTRIBUTE_WRITES:
                is_on_self = (
                    previous.opname != "LOAD_ATTR" and previous.argval == "self"
                )
                self._owners[instruction.argval].add(owner if is_on_self else object)

    def _read_mutations(self, instructions: list[Instruction]) -> None:
        # All the steps of `a.b[c].append` start at the same place.
        chains: dict[object, set[str]] = collections.defaultdict(set)
        ends: dict[object, str] = {}
        for instruction, following in itertools.pairwise(instructions):
            place = instruction.positions
            start = place and (place.lineno, place.col_offset)
            if _mutates(instruction):
                self._mutated |= chains[start]
            if instruction.opname in _NAMED_LOADS:
                chains[start].add(instruction.argval)
                ends[start] = instruction.argval
                if following.opname.startswith(_READERS):
                    del ends[start]
            elif instruction.opname == "BINARY_SUBSCR":
                ends.pop(start, None)
        self._handed_on.update(ends.values())

    def _read_writes_by_name(
        self, instructions: list[Instruction], owner: type
    ) -> None:
        """In `setattr(self, f"{prefix}_cache", x)`, the name ends in the constant."""
        endings: set[str] | None = None
        is_setattr = False
        for instruction in instructions:
            text = instruction.argval if isinstance(instruction.argval, str) else ""
            if instruction.opname == "LOAD_CONST":
                if endings is not None and text.strip("_"):
                    endings.add(text)
            elif text in _WRITE_BY_NAME:
                endings, is_setattr = set(), text == "setattr"
            elif endings is not None and instruction.opname in _STATEMENT_ENDS:
                self._name_endings |= endings
                if is_setattr and not endings and issubclass(owner, torch.nn.Module):
                    self._written_freely.add(owner)
                endings = None
