"""Rewritten source does what the original does."""

import ast
import itertools
import os
import re
import sys
import textwrap

import pytest
from random_python import Generator, outcome

import wick
from wick import _comprehension_names, _semantics

PASSES = [
    "lower_match",
    "lower_assert",
    "lower_continue",
    "lower_return",
    "lower_break",
    "lower_comprehensions",
    "lower_logic",
    "lower_if",
    "lower_loops",
    "lower_calls",
]
ARGUMENTS = [(0, 1), (2, 0), (3, 5), (1, 2)]
SEEDS = range(int(os.environ.get("WICK_RANDOM_FUNCTIONS", "150")))


def sequence(names):
    return "\n".join(f"steps {{ pass: '{name}' }}" for name in names)


def assert_same_behaviour(text, rewritten, arguments=ARGUMENTS):
    for one in arguments:
        expected = outcome(text, one)
        assert outcome(rewritten, one) == expected, f"{one}\n{text}\n{rewritten}"


@pytest.mark.parametrize(
    "pipeline", [*PASSES, "outline_bodies", "control_flow", "capture"]
)
def test_random_functions(pipeline):
    changed = 0
    for seed in SEEDS:
        text = Generator(seed).function()
        rewritten = wick.rewrite_source(text, pipeline)
        changed += rewritten != wick.rewrite_source(text, "none")
        assert_same_behaviour(text, rewritten)
    assert changed > len(SEEDS) / 10


def with_separate_names(text):
    _comprehension_names.separate(tree := ast.parse(text))
    return ast.unparse(tree)


def test_renaming_the_variables_of_comprehensions_keeps_behaviour():
    text = "x = [(x, lambda x=x: x, [x for x in x]) for x in x], {y: y for y in x}"
    assert re.sub(r"_\d+_", "'", with_separate_names(text)) == (
        "x = ([(x', lambda x=x': x, [x' for x' in x']) for x' in x], {y: y for y in x})"
    )
    for seed in SEEDS:
        text = Generator(seed).function()
        rewritten = with_separate_names(wick.rewrite_source(text, "capture"))
        # Only so is the original safe from the faults of later Pythons.
        original = text if sys.version_info < (3, 12) else with_separate_names(text)
        assert_same_behaviour(original, rewritten)


def test_passes_run_in_any_order_and_on_their_own_output():
    for seed in SEEDS:
        generator = Generator(seed)
        rewritten = text = generator.function()
        names = [*PASSES, *PASSES, "mark_reads", "outline_bodies"]
        generator.random.shuffle(names)
        for part in (names[:11], names[11:]):
            rewritten = wick.rewrite_source(rewritten, sequence(part))
        assert_same_behaviour(text, rewritten)


class Lazy:
    def __init__(self, value):
        self.value = value


class Suspicious(_semantics.Semantics):
    """Takes the rewriter at its word, as a tracer does.

    It spoils dead variables, and hides live ones from all but `read`.
    """

    def settle(self, variables):
        for cell in _semantics.cells_of(variables.dead).values():
            cell.cell_contents = object()
        for cell in _semantics.cells_of(variables.live).values():
            if (value := self.peek(cell)) is not self:
                cell.cell_contents = Lazy(self.read(value))

    def peek(self, cell):
        try:
            return cell.cell_contents
        except ValueError:
            return self

    def if_(self, test, body, orelse, variables):
        try:
            super().if_(test, body, orelse, variables)
        finally:
            self.settle(variables)

    def while_(self, test, body, variables):
        try:
            while test():
                body()
                self.settle(variables)
        finally:
            self.settle(variables)

    def for_(self, iterable, body, stop, variables):
        def turn(item):
            body(item)
            self.settle(variables)

        try:
            super().for_(iterable, turn, stop, variables)
        finally:
            self.settle(variables)

    def read(self, value):
        return value.value if isinstance(value, Lazy) else value


@pytest.mark.parametrize("order", [PASSES, [*PASSES[:7], "lower_loops", "lower_if"]])
def test_dead_variables_are_never_read_and_all_reads_are_marked(order):
    for seed in SEEDS:
        text = Generator(seed).function()
        rewritten = wick.rewrite_source(text, sequence([*order, "mark_reads"]))
        with _semantics.using(Suspicious()):
            assert_same_behaviour(text, rewritten)


def test_the_order_of_outlining_does_not_matter():
    for seed in SEEDS:
        text = Generator(seed).function()
        lists = []
        for last in (["lower_if", "lower_loops"], ["lower_loops", "lower_if"]):
            tree = ast.parse(wick.rewrite_source(text, sequence(PASSES[:7] + last)))
            lists.append(
                [
                    ast.unparse(node)
                    for node in ast.walk(tree)
                    if isinstance(node, ast.keyword) and node.arg in ("live", "dead")
                ]
            )
        assert lists[0] == lists[1]


def function_of(lines):
    return "def f(a, b):\n" + textwrap.indent("\n".join(lines), "    ") + "\n"


LONG = {
    "returns": [f"if a == {i}: return {i}" for i in range(300)],
    "continues": [
        "for i in range(a):",
        *[f"    if i == {i}: continue" for i in range(150)],
        *[f"    if i == {i + 100}: break" for i in range(150)],
    ],
    "ladder": [f"{'el' * (i > 0)}if a == {i}: b = {i}" for i in range(300)]
    + ["return b"],
    "cases": ["match [a]:", *[f"    case [{i}]: return {i}" for i in range(300)]],
    "choices": [
        "return " + "".join(f"{i} if a == {i} else " for i in range(300)) + "b"
    ],
    "methods": ["return 'x'" + ".lower()" * 300],
    "comparisons": ["return " + " <= ".join(["a"] * 300)],
    "nested": [
        " " * depth + f"if a == {i + 20 * depth}: return {i}"
        if i < 19
        else " " * depth + "if b:"
        for depth, i in itertools.product(range(12), range(20))
    ]
    + [" " * 12 + "pass"],
}


@pytest.mark.parametrize("name", LONG)
def test_long_functions_stay_within_the_limits_of_cpython(name):
    text = function_of(LONG[name])
    rewritten = wick.rewrite_source(text, "capture")
    assert_same_behaviour(text, rewritten, [(a, 1) for a in (0, 17, 150, 299, 400)])


PROGRAMS = {
    "super and private names": """
        class Base:
            def get(self, x): return x + 1
        class Child(Base):
            __scale = 3
            def get(self, x):
                for _ in range(2):
                    __y = super().get(x) if x else x and super().get(0)
                    if __y: x = super().get(__y) * self.__scale
                return x, __y
        def f(a, b): return Child().get(a)
    """,
    "names that the rewriter likes": """
        def f(a, b, _wick=5):
            _wick_result_1 = _wick_then_1 = 7
            if a: return _wick, _wick_then_1
            return _wick_result_1
    """,
    "frames": """
        def f(a, b):
            if a: c = 1
            return sorted(locals()), a and eval("b")
    """,
    "unbound": """
        def f(a, b):
            if a: c = 1
            try: return c
            except UnboundLocalError: return "unbound"
    """,
    "definitions in a side": """
        def f(a, b):
            if a:
                global g
                import os.path
                class K:
                    n = a
                    m = n and [n for n in range(n)]
                    for i in range(3):
                        if i: break
                def h(x: int = a or b): return x
                g = h()
                return os.sep, K.m, sorted(vars(K)), h.__name__
    """,
    "generators and coroutines": """
        import asyncio
        def numbers(n):
            for i in range(n):
                if i == 1: continue
                if i > 2: return "done"
                n = (yield i) or n
        async def stream(n):
            for i in numbers(n):
                if i > 1: return
                yield i
        async def main(n):
            return n and [i async for i in stream(n)] or await asyncio.sleep(0, 9)
        def f(a, b): return list(numbers(b)), asyncio.run(main(a))
    """,
    "dead code that matters": """
        def empty():
            return
            yield
        def f(a, b):
            if a: return list(empty())
            return g
            g = 2
    """,
    "a cancelled jump": """
        def f(a, b):
            for i in range(3):
                with scope(1, True, False), scope(2, False, i < a):
                    if b: return i
                    break
                note(3, i)
            return "end"
    """,
    "a bare raise": """
        def f(a, b):
            try: fail(1, a)
            except KeyError:
                if b: raise
                raise ValueError(f"{a=} {b and {1: 2}}") from None
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_awkward_programs(name):
    text = textwrap.dedent(PROGRAMS[name])
    assert_same_behaviour(text, wick.rewrite_source(text, "capture"))


def test_asserts_vanish_under_optimization():
    rewritten = wick.rewrite_source("def f(a, b):\n    assert note(1, a)")
    assert outcome(compile(rewritten, "f", "exec", optimize=1), (0, 0))[:2] == (
        "None",
        [],
    )


def test_the_import_follows_the_preamble_and_only_if_needed():
    preamble = '"""Doc."""\nfrom __future__ import annotations\n'
    rewritten = wick.rewrite_source(preamble + "def f(x): return not x")
    assert rewritten.startswith(preamble + "import wick.operators as _wick\n")
    assert wick.rewrite_source(rewritten) == rewritten
    assert wick.rewrite_source("x = not f(y)") == "x = not f(y)\n"


def test_takes_bytes_and_pipeline_files(tmp_path):
    text = "# coding: latin-1\nx = 'é'\n"
    assert wick.rewrite_source(text.encode("latin-1"), "none") == "x = 'é'\n"
    assert wick.rewrite_source(text, "none") == "x = 'é'\n"
    (tmp_path / "p.txtpb").write_text(sequence(["lower_logic"]))
    assert "not_(x)" in wick.rewrite_source("lambda x: not x", tmp_path / "p.txtpb")


def test_a_syntax_error_has_a_line_a_column_and_a_caret():
    with pytest.raises(SyntaxError) as caught:
        wick.rewrite_source("x = 1\nif x\n", "none")
    error = caught.value
    assert isinstance(error, wick.Error)
    assert (error.lineno, error.offset, error.text) == (2, 5, "if x")
    assert str(error).endswith("2 | if x\n       |     ^")


def test_refuses_the_wrong_kind_of_pipeline_or_text():
    with pytest.raises(wick.PipelineError, match="works on a captured program"):
        wick.rewrite_source("x", "optimize")
    with pytest.raises(wick.PipelineError, match="did you mean 'lower_if'"):
        wick.rewrite_source("x", "lower_iff")
    with pytest.raises(TypeError, match="str or bytes"):
        wick.rewrite_source(None)
    with pytest.raises(wick.SourceError):
        wick.rewrite_source("x = '\ud800'")
