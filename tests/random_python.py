"""Makes random plain-Python functions, and runs them with a log of their effects."""

import contextlib
import random

VARIABLES = ["a", "b", "c", "d"]
EFFECT_LIMIT = 300


class Exhausted(BaseException):
    """Ends a run that has logged enough."""


def outcome(text, arguments):
    """The result or the exception of the text's `f`, its effects, and its global."""
    log = []

    def note(tag, value=0):
        if len(log) >= EFFECT_LIMIT:
            raise Exhausted
        log.append((tag, repr(value)))
        return value

    def fail(tag, value):
        if note(tag, value) % 3 == 0:
            raise (KeyError if tag % 2 else StopIteration)(tag)
        return value

    @contextlib.contextmanager
    def scope(tag, swallows, raises):
        note(tag, "enter")
        try:
            with contextlib.suppress(*[KeyError, AssertionError] * swallows):
                yield tag
        finally:
            note(tag, "exit")
            if raises:
                raise KeyError(tag)

    def items(tag, count):
        return map(lambda item: note(tag, item), range(count % 4))

    namespace = {"note": note, "fail": fail, "scope": scope, "items": items, "g": 1}
    exec(text, namespace)
    try:
        result = repr(namespace["f"](*arguments))
    except NameError:  # An unbound cell does not give its subclass, UnboundLocalError.
        result = "NameError"
    except (Exception, Exhausted) as error:
        result = repr(error)
    return result, log, namespace["g"]


def indented(lines):
    return ["    " + line for line in lines]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0

    def function(self):
        body = ["global g", *self.block(3, False, 4)]
        body.insert(1, "c = d = 2" if self.chance(0.9) else "c: int; d: int")
        if self.chance(0.8):
            body.append(f"return {', '.join(self.random.sample(VARIABLES, 2))}")
        return "\n".join(["def f(a, b):", *indented(body), ""])

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *makers):
        return self.random.choice(makers)()

    def tag(self):
        self.count += 1
        return self.count

    def name(self):
        return self.random.choice(VARIABLES)

    def value(self, depth=2, binds=True):
        """An int. Without `binds` it has no `:=`, which comprehensions restrict."""
        if depth == 0 or self.chance(0.2):
            return self.random.choice([*VARIABLES, *VARIABLES, "g", "0", "1", "3"])

        def v():
            return self.value(depth - 1, binds)

        def plain():
            return self.value(depth - 1, False)

        def clause():
            test = f" if {plain()}" if self.chance(0.4) else ""
            return f"for {self.name()} in items({self.tag()}, {plain()}){test}"

        return self.pick(
            lambda: f"({v()} + {v()}) % 7",
            lambda: f"({v()} - {v()})",
            lambda: f"note({self.tag()}, {v()})",
            lambda: f"note({self.tag()}, {v()})",
            lambda: f"fail({self.tag()}, {v()})" if self.chance(0.3) else v(),
            lambda: f"({v()} and {v()})",
            lambda: f"({v()} or {v()} or {v()})",
            lambda: f"(not {v()})",
            lambda: f"({v()} < {v()})",
            lambda: f"({v()} <= {v()} != {v()})",
            lambda: f"({v()} < {v()} >= {v()} > {v()})",
            lambda: f"({v()} if {v()} else {v()})",
            lambda: f"({self.name()} := {v()})" if binds else v(),
            lambda: f"(4, 0, 1)[({v()}) % 3]",
            lambda: f"(lambda: {plain()})()",
            lambda: f"len(f'{{({v()})}}')" if depth == 1 else v(),
            lambda: f"sum([{plain()} {clause()}])",
            lambda: f"sum([{plain()} {clause()} {clause()}])",
            lambda: f"sum({plain()} {clause()})",
            lambda: f"sum(h() for h in [lambda: {plain()} {clause()}])",
        )

    def block(self, depth, in_loop, longest=3):
        count = self.random.randint(1, longest)
        return [line for _ in range(count) for line in self.statement(depth, in_loop)]

    def jump(self, in_loop):
        jumps = [f"return {self.value(1)}"] * 3 + ["return", "raise KeyError(a)"]
        return self.random.choice(jumps + ["break", "continue"] * 4 * in_loop)

    def simple(self, in_loop):
        return self.pick(
            lambda: [f"{self.name()} = {self.value()}"],
            lambda: [f"{self.name()} = {self.value()}"],
            lambda: [f"{self.name()} += {self.value(1)}"],
            lambda: [f"{self.name()}: int = {self.value(1)}"],
            lambda: [f"g = {self.value(1)}"],
            lambda: [f"note({self.tag()}, {self.value()})"],
            lambda: [f"note({self.tag()}, {self.name()})"],
            lambda: [f"if {self.value(1)}:", *indented([self.jump(in_loop)])],
            lambda: [f"if {self.value(1)}:", *indented([self.jump(in_loop)])],
            lambda: self.pick(
                lambda: [self.jump(in_loop)],
                lambda: [self.jump(in_loop)],
                lambda: [f"del {self.name()}"],
                lambda: [f"assert {self.value(1)}, note({self.tag()})"],
                lambda: [f"from errno import EIO as {self.name()}"],
            ),
        )

    def statement(self, depth, in_loop):
        if depth == 0 or self.chance(0.4):
            return self.simple(in_loop)

        def suite(header, probability=1.0, loop=in_loop, first=()):
            if not self.chance(probability):
                return []
            return [f"{header}:", *indented([*first, *self.block(depth - 1, loop)])]

        def branch():
            rung = suite(f"elif {self.value()}", 0.3)
            return suite(f"if {self.value()}") + rung + suite("else", 0.5)

        def counted():
            header = f"for {self.name()} in items({self.tag()}, {self.value(1)})"
            return suite(header, loop=True) + suite("else", 0.3)

        def conditional():
            turns = f"n{self.tag()}"
            count = [f"{turns} += 1", f"note(0, {turns})"]
            test, first = self.pick(
                lambda: (f"{turns} < 3 and {self.value(1)}", count),
                lambda: (f"({turns} := {turns} + 1) < 3", []),
                lambda: ("True", [*count, f"if {turns} > 2: break"]),
            )
            loop = suite(f"while {test}", loop=True, first=first)
            return [f"{turns} = 0", *loop, *suite("else", 0.3)]

        def attempt():
            kind = self.random.choice(["KeyError", "NameError", "Exception as error"])
            handler = suite(f"except {kind}", 0.7)
            cleanup = self.pick(
                lambda: suite("finally"),
                lambda: ["finally:", f"    fail({self.tag()}, {self.value(1)})"],
            )
            if not handler:
                return suite("try") + cleanup
            orelse = suite("else", 0.4)
            return suite("try") + handler + orelse + cleanup * self.chance(0.3)

        def managed():
            items = [
                f"scope({self.tag()}, {self.chance(0.6)}, {self.chance(0.3)})"
                + f" as {self.name()}" * self.chance(0.3)
                for _ in range(self.random.randint(1, 2))
            ]
            return suite(f"with {', '.join(items)}")

        def matching():
            name = self.name()
            patterns = ["0", "1 | 2", "True", f"(2 | 3) as {name}", f"[{name}, 1]"]
            patterns += [f"int({name})", f"{name} if {self.value(1)}"]
            cases = [
                pattern + f" if {self.value(1)}" * (" if " not in pattern and guarded)
                for pattern in self.random.sample(patterns, self.random.randint(1, 3))
                for guarded in [self.chance(0.3)]
            ]
            cases += [self.random.choice(["_", name])] * self.chance(0.5)
            subject = self.value(1) + f", {self.value(1)}" * self.chance(0.3)
            if "," in subject:  # The variables must stay ints.
                cases = [f"[{name}, 1]", f"[0, {name}] if {self.value(1)}", "_"]
            arms = [line for case in cases for line in suite(f"case {case}")]
            return [f"match {subject}:", *indented(arms)]

        def closure():
            name = f"h{self.tag()}"
            first = [f"nonlocal {', '.join(VARIABLES)}", "global g"]
            lines = suite(f"def {name}()", loop=False, first=first)
            lines = [line.replace(": int =", " =") for line in lines]
            call = [f"if {self.value(1)}:", f"    note({self.tag()}, {name}())"]
            return lines + self.simple(in_loop) + call

        makers = [branch, branch, counted, counted, conditional, attempt, attempt]
        return self.pick(*makers, managed, matching, closure)
