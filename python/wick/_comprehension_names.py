"""Gives the variables of comprehensions names that nothing else has.

From 3.12 on, CPython inlines comprehensions, and confuses such a variable with a free
one of the same name. Rewriting turns many locals into free variables.
"""

import ast
import collections
from collections.abc import Iterator

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def _mentions(node: ast.AST, name: str) -> Iterator[ast.Name]:
    """Those that mean the same variable as they would at `node`."""
    if isinstance(node, ast.Name) and node.id == name:
        yield node
    hides = isinstance(node, ast.Lambda) and any(
        isinstance(part, ast.arg) and part.arg == name
        for part in ast.iter_child_nodes(node.args)
    )
    for child in ast.iter_child_nodes(node):
        if not hides or isinstance(child, ast.arguments):
            yield from _mentions(child, name)


def _scope_of(node: _Comprehension) -> list[ast.AST]:
    """Its parts but for the first iterable, which is evaluated outside."""
    first = node.generators[0]
    others = [part for part in ast.iter_child_nodes(node) if part is not first]
    return [first.target, *first.ifs, *others]


def separate(tree: ast.AST) -> None:
    """Renames only those whose name stands outside their comprehension too."""
    nodes = list(ast.walk(tree))
    counts = collections.Counter(
        node.id if isinstance(node, ast.Name) else node.arg
        for node in nodes
        if isinstance(node, ast.Name | ast.arg)
    )
    # Inner ones come first, and then hide nothing.
    for number, node in enumerate(reversed(nodes)):
        if not isinstance(node, _Comprehension):
            continue
        targets = {
            part.id
            for clause in node.generators
            for part in ast.walk(clause.target)
            if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)
        }
        for name in targets:
            own = [each for part in _scope_of(node) for each in _mentions(part, name)]
            fresh = f"{name}_{number}_"
            while fresh in counts:
                fresh += "_"
            for each in own if len(own) < counts[name] else ():
                each.id = fresh
