"""Runs the code in the README and the manual.

A page's blocks run in order, in one namespace and one folder. manual_setups.py has
what a page takes for granted. These comments end a statement or a command, and are
checked:

    program(x)  # gives tensor([1., 2.])    its repr, in which ... is any text
    program(y)  # raises GuardError
    wick diff a.wick b.wick  # exits with 1
"""

import ast
import os
import pathlib
import re
import subprocess
import sys
import types
import unittest.mock

import manual_setups
import pytest
import torch
from manual_pages import PAGES, Block, blocks_of

# Maps a page's name and a text that one of its blocks holds to why it is not run.
NOT_RUN = {}

CLAIM = re.compile(r"# (gives|raises) (.+)$")


def run_python(block, namespace):
    # Capture reads the source. The padding gives it the page's line numbers.
    file = pathlib.Path(f"line_{block.line}.py").resolve()
    source = "\n" * (block.line - 1) + block.text
    file.write_text(source)
    lines = source.splitlines()
    claims = {n: m for n, line in enumerate(lines, 1) if (m := CLAIM.search(line))}
    for statement in ast.parse(source).body:
        where = f"line {statement.end_lineno}"
        code = compile(ast.Module([statement], []), file, "exec")
        match claims.pop(statement.end_lineno, None):
            case None:
                exec(code, namespace)
            case claim if claim[1] == "raises":
                with pytest.raises(Exception) as caught:
                    exec(code, namespace)
                classes = [kind.__name__ for kind in caught.type.__mro__]
                assert claim[2] in classes, f"{where} raises {caught.value!r}"
            case claim:
                code = compile(ast.Expression(statement.value), file, "eval")
                shown = repr(eval(code, namespace))
                pattern = ".*".join(map(re.escape, claim[2].split("...")))
                assert re.fullmatch(pattern, shown, re.S), f"{where} gives {shown}"
    assert not claims, f"the comments on lines {list(claims)} end no statement"


def run_commands(block):
    for line in block.text.replace("\\\n", "").splitlines():
        if line.startswith("wick "):
            claim = re.search(r"# exits with (\d+)", line)
            done = subprocess.run(["bash", "-c", line], capture_output=True, text=True)
            status = int(claim[1]) if claim else 0
            assert done.returncode == status, f"{line}\n{done.stderr}"


def run_block(block, namespace):
    if block.language == "python":
        run_python(block, namespace)
    elif block.language == "sh":
        run_commands(block)
    else:
        manual_setups.llama_program().run_passes(block.text)


def code_of(page):
    left_out = [text for name, text in NOT_RUN if name == page.name]
    return [
        block
        for block in blocks_of(page)
        if block.language in ("python", "textproto")
        or (block.language == "sh" and re.search("^wick ", block.text, re.M))
        if not any(text in block.text for text in left_out)
    ]


@pytest.fixture
def namespace(monkeypatch):
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    with unittest.mock.patch.dict(os.environ, HF_HUB_OFFLINE="1"):
        yield vars(module)
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize("page", filter(code_of, PAGES), ids=lambda page: page.stem)
def test_page_runs(page, namespace):
    namespace.update(manual_setups.set_up(page.stem))
    for block in code_of(page):
        try:
            run_block(block, namespace)
        except Exception as error:
            error.add_note(f"in the block at {page.name}:{block.line}")
            raise


def test_cpp_excerpts_run():
    manual_setups.write_files_for_cpp()
    binary = pathlib.Path(__file__).with_name("manual_cpp_test")
    done = subprocess.run([binary], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    "block",
    [
        Block("python", 1, "1 + 1  # gives 3"),
        Block("python", 1, "1 + 1  # raises ValueError"),
        Block("python", 1, "1 / 0  # raises ValueError"),
        Block("python", 1, "if True:\n    1  # gives 1\n    2"),
        Block("sh", 1, "wick print missing.wick"),
        Block("sh", 1, "wick passes  # exits with 1"),
    ],
)
def test_false_claim_fails(block):
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        run_block(block, {})
