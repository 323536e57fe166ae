"""Compares wick with eager on random programs of nested branches and loops.

Usage: random_control_flow.py FIRST_SEED COUNT [--fx]

All numbers are small and whole, so results are exact and no test is a near miss.
"""

import collections
import copy
import gc
import linecache
import random
import sys

import torch
from torch import nn

import wick

TENSORS = ("x", "a", "b")


class Writer:
    """Each tensor keeps the shape [n, 4], and each loop has a bound."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.names = 0
        self.budget = self.random.randint(4, 14)

    def pick(self, *options):
        option = self.random.choice(options)
        return option() if callable(option) else option

    def small(self):
        return self.random.randint(1, 4)

    def name(self):
        return self.pick(*TENSORS)

    def number(self):
        return self.pick(
            "k",
            "k",
            "n",
            "len(rows)",
            str(self.small()),
            lambda: f"int({self.name()}[0, {self.small() - 1}])",
            lambda: f"min(k, {self.small()})",
            lambda: f"({self.name()} > 3).sum().item()",
        )

    def tensor(self):
        u, v = self.name(), self.name()
        return self.pick(
            u,
            f"({u} + {v}) % 7",
            f"({u} * {v} + 1) % 5",
            f"({u} + {self.number()}) % 7",
            f"self.mix({u}) % 7",
            f"{u}.flip({self.pick(0, 1)})",
            f"{u}.clone()",
            f"{u}.t().t()",
            f"{u}[:]",
            f"({u} + {v}[k % n]) % 7",
            f"({u} + torch.tensor([1.0, 0.0, 2.0, 3.0])) % 7",
            lambda: f"({u} if {self.test(1)} else {v})",
            f"self.layers[k % 3]({u}) % 7",
        )

    def test(self, depth=0):
        simple = [
            lambda: f"{self.name()}.sum() % 2 == 0",
            lambda: f"{self.name()}[0, 0] > {self.small()}",
            lambda: f"({self.name()} == {self.small()}).any()",
            lambda: f"{self.number()} > {self.small()}",
            lambda: f"{self.number()} % 2",
            lambda: f"1 < {self.number()} <= {self.small() + 1}",
            "flag",
            "kept is None",
            "rows",
        ]
        compound = [
            lambda: f"({self.test(depth + 1)} and {self.test(depth + 1)})",
            lambda: f"({self.test(depth + 1)} or {self.test(depth + 1)})",
            lambda: f"not {self.test(depth + 1)}",
        ]
        return self.pick(*simple, *(compound if depth < 2 else ()))

    def simple_statement(self):
        u, v = self.name(), self.name()
        return self.pick(
            lambda: f"{u} = {self.tensor()}",
            lambda: f"{u} = {self.tensor()}",
            lambda: f"k = (k + {self.number()}) % 5",
            f"{u}, {v} = {v}, {u}",
            f"{u}.add_({self.small()}).remainder_(7)",
            f"{u} += 1; {u} %= 7",
            f"{u}[k % n] = {v}[0].clone()",
            f"{u}[:, {self.small() - 1}] = k",
            f"view = {u}[:, 1:3]",
            "view.mul_(2).remainder_(7)",
            f"rows.append({u}[0] + 1)",
            f"rows.append({u}[-1])",
            lambda: f"flag = bool({self.test(1)})",
            f"kept = {self.pick('None', u)}",
            f"{u} = {u} if kept is None else (kept + 1) % 7",
            f"box['value'] = {v}",
            f"{u} = box['value']",
        )

    def result(self):
        return f"return {self.name()}, {self.name()} + view.sum(), k, flag, rows"

    def emit(self, indent, line):
        self.lines.append("    " * indent + line)

    def block(self, indent, in_loop):
        for _ in range(self.random.randint(1, 3)):
            self.statement(indent, in_loop)

    def statement(self, indent, in_loop):
        self.budget -= 1
        kinds = [self.branch, self.branch, self.loop, self.jump, self.match]
        if self.budget < 0 or indent > 4 or self.random.random() < 0.45:
            self.emit(indent, self.simple_statement())
        else:
            self.random.choice(kinds)(indent, in_loop)

    def branch(self, indent, in_loop):
        heads = self.pick(["if"], ["if", "else"], ["if", "elif", "else"])
        for head in heads:
            self.emit(indent, "else:" if head == "else" else f"{head} {self.test()}:")
            self.block(indent + 1, in_loop)

    def match(self, indent, in_loop):
        self.emit(indent, f"match {self.number()}:")
        for pattern in ("0", "1 | 3", "_")[: self.random.randint(1, 3)]:
            self.emit(indent + 1, f"case {pattern}:")
            self.block(indent + 2, in_loop)

    def jump(self, indent, in_loop):
        jumps = ("break", "continue") * 2 if in_loop else ()
        self.emit(indent, f"if {self.test()}:")
        if self.random.random() < 0.4:
            self.emit(indent + 1, self.simple_statement())
        failure = 'raise ValueError(f"k is {k}")'
        self.emit(indent + 1, self.pick(*jumps, self.result, self.result, failure))

    def loop(self, indent, in_loop):
        self.names += 1
        i, u = f"i{self.names}", self.name()
        lines = self.pick(
            [f"for {i} in range({self.small()}):", f"k = (k + {i}) % 5"],
            [f"for {i} in range({self.number()} % 4):", f"k = (k + {i}) % 5"],
            [f"for {i} in range(n - 1, -1, -2):", f"{u} = ({u} + {u}[{i}]) % 7"],
            [f"for {i} in {self.name()}:", f"{u} = ({u} + {i}) % 7"],
            [f"for {i} in self.layers:", f"{u} = {i}({u}) % 7"],
            [f"for {i}, row in enumerate(rows[:3]):", f"{u} = ({u} + row * {i}) % 7"],
            [f"{i} = 0", f"while {i} < 4 and {self.test(1)}:", f"{i} += 1"],
        )
        for line in lines[:-1]:
            self.emit(indent, line)
        self.emit(indent + 1, lines[-1])
        self.block(indent + 1, True)
        if self.random.random() < 0.2:
            self.emit(indent, "else:")
            self.block(indent + 1, in_loop)

    def function(self):
        self.emit(0, "def forward(self, x, k):")
        self.emit(1, "n, a, b = x.size(0), (x + 1) % 7, (x * 3) % 7")
        self.emit(
            1, "view, rows, flag, kept, box = a[:, :2], [], False, None, {'value': b}"
        )
        while self.budget > 0:
            self.statement(1, False)
        self.emit(1, self.result())
        return "\n".join(self.lines) + "\n"


def build(seed):
    source, file = Writer(seed).function(), f"<program {seed}>"
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    names = {"torch": torch}
    exec(compile(source, file, "exec"), names)
    model = type("Model", (nn.Module,), {"forward": names["forward"]})()
    model.mix = nn.Linear(4, 4)
    model.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))
    for weight in model.parameters():
        weight.data = torch.randint(-2, 3, weight.shape).float()
    return model.eval(), source


def outcome(function, args):
    """What it returns or raises, and what it leaves in its argument."""
    x, k = copy.deepcopy(args)
    try:
        *tensors, k, flag, rows = function(x, k)
    except ValueError as error:
        return str(error).splitlines()[0].removeprefix("ValueError: "), x.tolist()
    return [t.tolist() for t in (x, *tensors, *rows)], k, flag


def with_calls(seed):
    torch.manual_seed(seed)
    model, source = build(seed)
    calls = [
        (torch.randint(7, (n, 4)).float(), int(torch.randint(5, ())))
        for n in (2, 1, 3, 5, 2, 4, 1, 3)
    ]
    return model, source, calls


@torch.no_grad()
def judge(seed, transform=lambda program: program.run_passes("optimize")):
    """Returns "same", "guarded", "refused" or "DIFFERENT", and the details."""
    model, source, calls = with_calls(seed)
    expected = [outcome(model, call) for call in calls]
    taken = [c for c, e in zip(calls, expected, strict=True) if type(e[0]) is not str]
    if not taken:
        return "always raises", source
    try:
        program = wick.capture(model, taken[0])
    except wick.CaptureError as error:
        return "refused", f"{source}\n{error}"
    verdict = "same", source
    for candidate in (program, transform(program)):
        for call, eager in zip(calls, expected, strict=True):
            try:
                ours = outcome(candidate, call)
            except wick.GuardError as error:
                verdict = "guarded", f"{source}\n{error}"
                continue
            if ours != eager:
                return "DIFFERENT", f"{source}\n{call}\n{ours}\n{eager}"
    return verdict


@torch.no_grad()
def judge_in_pytorch(seed):
    """The same for `to_fx`, which must also fail where the model does."""
    model, source, calls = with_calls(seed)
    expected = [outcome(model, call) for call in calls]
    taken = [c for c, e in zip(calls, expected, strict=True) if type(e[0]) is not str]
    if not taken:
        return "always raises", source
    try:
        module = wick.capture(model, taken[0]).to_fx()
    except wick.CaptureError as error:
        return "refused", f"{source}\n{error}"
    verdict = "same", source
    for call, eager in zip(calls, expected, strict=True):
        try:
            ours = outcome(module, call)
        except RuntimeError as error:
            if "another path" in str(error):
                verdict = "guarded", f"{source}\n{error}"
                continue
            is_due = type(eager[0]) is str and str(error).startswith("ValueError")
            ours = eager if is_due else error
        if ours != eager:
            return "DIFFERENT", f"{source}\n{call}\n{ours}\n{eager}"
    return verdict


def main(first, count, judge):
    gc.freeze()  # Capture scans all other objects for the functions that it rewrites.
    totals = collections.Counter()
    for seed in range(first, first + count):
        verdict, details = judge(seed)
        totals[verdict] += 1
        if verdict not in ("same", "always raises"):
            print(f"seed {seed}: {verdict}\n{details}\n", flush=True)
    print(dict(totals))
    return totals["DIFFERENT"] > 0


if __name__ == "__main__":
    chosen = judge_in_pytorch if sys.argv[3:] == ["--fx"] else judge
    sys.exit(main(*map(int, sys.argv[1:3]), chosen))
