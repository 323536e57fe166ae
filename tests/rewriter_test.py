"""Rewritten code takes the place of live functions' own, and leaves no trace."""

import ast
import functools
import inspect
import linecache
import runpy
import textwrap
import traceback

import pytest

from wick import _rewriter, _semantics
from wick._rewriter import CodeSwaps, NotRewritable, is_rewritten, rewrite_code


class Counting(_semantics.Semantics):
    branches = 0

    def if_(self, *parts):
        self.branches += 1
        super().if_(*parts)

    def if_exp(self, *parts):
        self.branches += 1
        return super().if_exp(*parts)


def swap(swaps, *functions):
    codes = [getattr(function, "__code__", function) for function in functions]
    swaps.swap({code: rewrite_code(code, "capture") for code in codes})


def assert_rewrites(function, call):
    """`call` gives the same with `function` swapped, by way of the operators."""
    code, expected, semantics = function.__code__, call(), Counting()
    names = set(function.__globals__)
    with CodeSwaps() as swaps, _semantics.using(semantics):
        swap(swaps, function)
        new = function.__code__
        assert call() == expected
    assert semantics.branches > 0
    assert function.__code__ is code and set(function.__globals__) == names
    assert is_rewritten(new) and not is_rewritten(code)
    for field in ("name", "qualname", "filename", "firstlineno", "freevars"):
        assert getattr(new, "co_" + field) == getattr(code, "co_" + field)
    assert inspect.getargs(new) == inspect.getargs(code)


def load(path, text):
    path.write_text(textwrap.dedent(text))
    return runpy.run_path(str(path))


def factorial(n, *, by=1):
    """Recurses through its global name."""
    if n < 2:
        return 1
    return n * factorial(n - by)


class Base:
    def size(self, x):
        return x + 1


class Child(Base):
    __scale = 3

    def size(self, x):
        def __inner():
            return self.__scale

        class Local:
            pass

        if x:
            names = __inner.__qualname__, Local.__qualname__, (lambda: 0).__qualname__
            return super().size(x) * __inner(), __class__, names
        return None


def test_functions_and_methods():
    assert_rewrites(factorial, lambda: factorial(5))
    assert_rewrites(Child.size, lambda: Child().size(2))
    code = factorial.__code__
    assert rewrite_code(code, "capture") is rewrite_code(code, "capture")


def test_closures():
    total, hint = 0, int

    def add(n):
        nonlocal total
        if n:
            step: hint = n
            total = step + add(n - 1)
        return total if n else 0

    assert_rewrites(add, lambda: add(3))


def test_lambdas_on_one_line():
    a, b = lambda x: 1 if x else 2, lambda x: lambda y: 3 if y else x
    inner = b(4)
    assert_rewrites(a, lambda: a(0))
    assert_rewrites(b, lambda: b(5)(0))
    assert_rewrites(inner, lambda: inner(0))


def test_code_that_pytest_has_instrumented():
    def check(x):
        assert x > 0, [v for v in range(x)]
        if x > 1:
            assert abs(x) != 5 and x
        return x

    assert "@pytest_ar" in check.__code__.co_names
    assert_rewrites(check, lambda: check(2))


def test_future_annotations(tmp_path):
    text = """
        from __future__ import annotations
        def f(x):
            if x:
                def g(y: Missing(x or 1)): pass
                return g.__annotations__
    """
    f = load(tmp_path / "future.py", text)["f"]
    assert_rewrites(f, lambda: f(1))


def test_notebook_cells(monkeypatch):
    cell = "import math\ndef f(x):\n    return math.floor(x) if x else 0\n"
    entry = len(cell), None, cell.splitlines(keepends=True), "<cell>"
    monkeypatch.setitem(linecache.cache, "<cell>", entry)
    names = {}
    for statement in ast.parse(cell).body:
        exec(compile(ast.Module([statement], []), "<cell>", "exec"), names)
    assert_rewrites(names["f"], lambda: names["f"](1.5))


def test_refuses_missing_and_stale_source(tmp_path):
    with pytest.raises(NotRewritable, match="source of <lambda> is not available"):
        rewrite_code(eval("lambda: 0").__code__, "capture")
    path = tmp_path / "stale.py"
    f = load(path, "def f(x):\n    return x + 1\n")["f"]
    for text in ["def f(x):\n    return x + 2\n", "\ndef f(x): pass\n", "def f(:"]:
        path.write_text(text)
        linecache.clearcache()
        with pytest.raises(NotRewritable, match="may have changed"):
            rewrite_code(f.__code__, "capture")
    reloaded = load(path, "def f(x):\n    return 7 if x else 8\n")["f"]
    assert_rewrites(reloaded, lambda: reloaded(1))


class Undecided:
    def __bool__(self):
        raise ValueError

    def chain(self):
        return self


@functools.lru_cache
def failing(case, x):
    for index in range(2):
        if index == 0:
            continue
        if case == "call":
            return [int("é" * v) for v in range(1, 3) if v]
        elif case == "field":
            return f"{case} { {1: 2}[index + 1] }"
        elif case == "chain":
            return (
                x.chain()
                .chain()
                .chain(1)
            )  # fmt: skip
        while case == "raise":
            raise ValueError(case)
        match case:
            case "operand":
                return index and 0 < index / 0 < 2
        assert case != "assert"
        _ = "é", (x if 1 + index and x else 0)


def users_frames(case):
    with pytest.raises(Exception) as caught:
        failing(case, Undecided())
    frames = traceback.extract_tb(caught.tb)[1:]
    return [
        (frame.name, frame.lineno, frame.colno, frame.end_lineno, frame.end_colno)
        for frame in frames
        if frame.filename == __file__
    ]


@pytest.mark.parametrize("case", ["call", "field", "chain", "raise", "operand"])
def test_tracebacks_show_the_users_lines_and_columns(case):
    expected = users_frames(case)
    with CodeSwaps() as swaps:
        swap(swaps, failing.__wrapped__)
        actual = users_frames(case)
    assert actual[-1] == expected[-1]
    assert {frame[0] for frame in actual} == {frame[0] for frame in expected}


@pytest.mark.parametrize(("case", "depth"), [("assert", -1), ("test", -2)])
def test_tracebacks_show_the_line_of_a_test(case, depth):
    expected = users_frames(case)
    with CodeSwaps() as swaps:
        swap(swaps, failing.__wrapped__)
        assert users_frames(case)[depth][:2] == expected[depth][:2]


def doubled(function):
    def wrapper(x):
        return 2 * function(x) if x else 0

    return wrapper


def test_reaches_functions_behind_decorators():
    @doubled
    def hidden(x):
        return 1 if x > 1 else 5

    inner = hidden.__closure__[0].cell_contents
    assert_rewrites(inner, lambda: hidden(2))
    assert_rewrites(hidden, lambda: hidden(2))


def make_adder(n):
    def middle():
        return lambda x: x + n if x else 0

    return middle()


@pytest.mark.parametrize("outer_too", [False, True])
def test_closures_made_meanwhile_get_the_swap_and_lose_it(outer_too):
    early, outer = make_adder(1), make_adder.__code__
    code = early.__code__
    with pytest.raises(KeyError), CodeSwaps() as swaps:
        swap(swaps, early)
        made = [early, make_adder(2)]
        assert not is_rewritten(make_adder.__code__)
        if outer_too:
            swap(swaps, make_adder)
            made.append(make_adder(3))
        assert all(is_rewritten(adder.__code__) for adder in made)
        raise KeyError
    assert all(adder.__code__ is code for adder in made)
    assert make_adder.__code__ is outer and made[1](1) == 3


def test_scopes_nest():
    code = factorial.__code__
    with CodeSwaps() as outer:
        swap(outer, code)
        with CodeSwaps() as inner:
            swap(inner, code)
        assert is_rewritten(factorial.__code__)
    assert factorial.__code__ is code


def test_edited_text_and_trees_compile_in_place():
    code = Child.size.__code__
    assert _rewriter.original_text(code).startswith("def size(self, x):\n")
    text = _rewriter.rewritten_text(code, "control_flow")
    text = text.replace("__scale", "__scale * 2")
    tree = _rewriter.original_tree(code)
    (product,) = [node for node in ast.walk(tree) if isinstance(node, ast.BinOp)]
    product.op = ast.Add()
    from_tree = _rewriter.compile_tree(code, _rewriter.rewrite_tree(tree, "capture"))
    from_text = _rewriter.compile_text(code, text, "edited.py")
    for new, expected in [(from_text, 18), (from_tree, 6)]:
        with CodeSwaps() as swaps:
            swaps.swap({code: new})
            assert Child().size(2)[0] == expected
    assert from_text.co_filename == "edited.py"
    assert from_tree.co_firstlineno == code.co_firstlineno
