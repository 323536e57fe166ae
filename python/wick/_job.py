"""Records a model's methods until nothing new turns up, and checks the outcome."""

import contextlib
import functools
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import torch

from wick import _C, _interrupts
from wick._check import Outcome, find_difference, log_as_recorded, observe
from wick._errors import CaptureError, Error, GuardError, in_brief, with_module_path
from wick._example import Example
from wick._flow.plan import Outdated, Plan, TooManyPaths
from wick._memory.memory import Memory, TooManyForms
from wick._module_calls import module_path_of
from wick._program import Program
from wick._recording import Method, Recording, record
from wick._rewriter import CodeSwaps
from wick._snapshot import Snapshot

_MAX_RECORDINGS = 80

# For each method, the examples that it is recorded on.
_Examples = list[list[Example]]
_RecordAll = Callable[[_Examples, Snapshot], list[Recording]]

_THREAD_POOLS = "concurrent.futures.thread"


class Job:
    """One call of `capture`. The methods' examples run in order, each on the state
    that the one before has left.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        methods: list[Method],
        named: dict[str, Any],
        keeps_all_writes: bool,
    ) -> None:
        """`named` is for Python calls. With `keeps_all_writes`, even what a call only
        sets up, to the same value each time, is state.
        """
        self._model, self._methods = model, methods
        self._named, self._keeps_all_writes = named, keeps_all_writes
        self._before = Snapshot.of_model(model)
        self._memory = Memory(self._before)
        # Entries that each call sets anew: the dict, the key and the old tensor.
        self.overwritten: list[tuple[Any, Any, torch.Tensor]] = []

    @property
    def memory(self) -> Memory:
        return self._memory

    def run(self) -> Program:
        try:
            return self._run_with_plans()
        except (Exception, TooManyPaths, TooManyForms) as error:
            if not self._memory.is_active:
                raise
            # What a call leaves does no harm if no later call looks at it.
            self._memory.forbid()
            try:
                return self._run_with_plans(f"as state, {in_brief(error)}")
            except CaptureError as plainer:
                if isinstance(error, TooManyForms):
                    raise self._refusal(
                        self._methods[0],
                        "the model keeps more between calls than a program can",
                        str(error),
                        "keep tensors and numbers there, in a list if it grows",
                    ) from None
                raise (error if isinstance(error, Exception) else plainer) from None

    def _run_with_plans(self, excuse: str = "") -> Program:
        counts = [len(method.examples) for method in self._methods]

        def make_plan(swaps: CodeSwaps) -> Plan:
            size = sum(counts) * len(list(self._model.modules()))
            return Plan(swaps, size, hoists_guards=max(counts) > 1, excuse=excuse)

        # Traced bools need the profiling hook. Failing that, each value is a path.
        has_bools = any(method.examples[0].has_bools for method in self._methods)
        if has_bools and sys.getprofile() is None:
            with contextlib.suppress(CaptureError, TooManyPaths), CodeSwaps() as swaps:
                return self._attempt(make_plan(swaps), True)
        swaps = CodeSwaps()
        plan = make_plan(swaps)
        try:
            with swaps:
                return self._attempt(plan, False)
        except (Exception, TooManyPaths) as error:
            if plan.is_empty:
                raise
            excuse = f"with all paths, {in_brief(error)}"
        # The example's own path may still be within reach, or fail in plainer words.
        return self._attempt(Plan(None, excuse=excuse), False)

    def takes(self, program: Program, example: Example, must: bool = False) -> bool:
        """Whether the first method holds the example's path, and is right on it."""
        method = self._methods[0]
        with self._in_eager():
            eager = observe(method.function, example)
            try:
                self._compare(program.new_instance(), method, example, eager)
            except CaptureError:
                raise
            except GuardError as error:
                if not must and example.has_form_of(method.examples[0]):
                    return False
                raise CaptureError(
                    f"one of the examples cannot be filled in: {error}"
                ) from None
            except Error as error:
                raise CaptureError(
                    f"one of the examples does not suit the first: {error}"
                ) from None
        return True

    def _attempt(self, plan: Plan, trace_bools: bool) -> Program:
        record_all = functools.partial(self._record, plan, trace_bools)
        examples = [method.examples for method in self._methods]
        with self._restoring():
            recordings = record_all(examples, self._before)
            if not self._memory.is_active and self._needs_state(recordings, record_all):
                self._before.restore()
                recordings = record_all(examples, self._before)
        parts = [recording.program for recording in recordings]
        for index, own in enumerate(examples):
            others = zip(*[example.reorderings() for example in own], strict=True)
            trials = [
                [*examples[:index], list(o), *examples[index + 1 :]] for o in others
            ]
            if trials and all(
                self._records_as(recordings, record_all, t) for t in trials
            ):
                parts[index] = parts[index].with_any_key_order()
        classes = {k: v for own in examples for k, v in own[0].classes.items()}
        program = Program(
            _C.link(parts) if parts[1:] else parts[0], classes, self._named
        )
        plan.restore_code()
        self._check_against_eager(program, [recording.log for recording in recordings])
        return program

    @contextlib.contextmanager
    def _restoring(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._before.restore()

    @contextlib.contextmanager
    def _in_eager(self, may_write_buffers: bool = False) -> Iterator[None]:
        with self._restoring():
            self._memory.on_copies(may_write_buffers)
            yield

    def _refusal(self, method: Method, what: str, why: str, fix: str) -> CaptureError:
        return CaptureError(
            _C.diagnostic(what, method.locator.definition, why, fix, "")
        )

    def _record(
        self, plan: Plan, trace_bools: bool, examples: _Examples, origin: Snapshot
    ) -> list[Recording]:
        """Records from `origin` until nothing more is rewritten, joined or kept."""
        memory = self._memory
        for _ in range(_MAX_RECORDINGS):
            _interrupts.deliver()
            recordings: list[Recording] = []
            start = memory.first_start()
            for method, own in zip(self._methods, examples, strict=True):
                if recordings:
                    origin.restore()
                try:
                    recordings.append(
                        record(
                            method,
                            own,
                            plan,
                            memory,
                            start,
                            trace_bools=trace_bools,
                            refuse_leftovers=origin is not self._before
                            or memory.is_active,
                        )
                    )
                except Outdated:
                    pass
                except Exception as error:
                    if not plan.has_changed and not memory.has_changed:
                        raise self._explained(error, method) from (
                            None if isinstance(error, CaptureError) else error
                        )
                else:
                    if len(examples) > 1 and not origin.is_untouched():
                        self._require_state(method, origin.find_change())
                if plan.has_changed or memory.has_changed:
                    break
                start = memory.left_by_example
            else:
                return recordings
            origin.restore()
        raise self._refusal(
            self._methods[0],
            "the model has more paths than capture can find",
            f"each of {_MAX_RECORDINGS} recordings has turned up another",
            "name the arguments that choose among them in constants=, or capture its "
            "parts one by one",
        )

    def _explained(self, failure: Exception, method: Method) -> Exception:
        if isinstance(failure, CaptureError):
            return failure
        self._before.restore()
        try:
            with self._in_eager(may_write_buffers=True):
                for each in self._methods[: self._methods.index(method) + 1]:
                    observe(each.function, each.examples[0])
        except Exception as error:  # If eager fails too, that is the error.
            error.__context__ = None
            raise
        return CaptureError(
            _C.diagnostic(
                "the model runs in eager, but fails on traced values",
                method.locator.of_error(failure),
                f"{type(failure).__name__}: {failure}",
                _remedy_for(failure),
                module_path_of(failure),
            )
        )

    def _require_state(self, method: Method, changed: str | None) -> None:
        if not self._memory.activate():
            raise self._refusal(
                method,
                "the model keeps something from call to call that a program cannot",
                f"a call changes {changed or 'something outside it'}",
                "pass that in as an argument and return its new value; if it is only "
                "set up on the first call, call the model once before capture",
            )

    def _needs_state(self, recordings: list[Recording], record_all: _RecordAll) -> bool:
        """What a call sets up is no state if the next does and leaves the same."""
        has_leftovers = any(recording.has_leftovers for recording in recordings)
        is_touched = not self._before.is_untouched()
        if not has_leftovers and not is_touched:
            return False
        is_kept = is_touched and (has_leftovers or self._keeps_all_writes)
        if is_kept and self._memory.activate():
            return True
        changed = self._before.find_change()
        between = Snapshot.of_model(self._model)
        overwritten = [
            (place.owner, key, old)
            for place in self._before.touched()
            if place.holds == "entries"
            for key, old in place.saved.items()
            if isinstance(old, torch.Tensor) and place.owner.get(key, old) is not old
        ]
        was_allowed, self._memory.is_allowed = self._memory.is_allowed, False
        try:
            again = record_all([method.examples for method in self._methods], between)
        except CaptureError:
            if not is_touched or not was_allowed:
                raise
            again = []
        finally:
            self._memory.is_allowed = was_allowed
        changed_again = between.find_change()
        if again and not changed_again and _are_alike(recordings, again):
            self.overwritten = overwritten
            return False
        self._require_state(self._methods[0], changed_again or changed)
        return True

    def _records_as(
        self, recordings: list[Recording], record_all: _RecordAll, others: _Examples
    ) -> bool:
        with self._restoring(), contextlib.suppress(CaptureError):
            return _are_alike(recordings, record_all(others, self._before))
        return False

    def _check_against_eager(
        self, program: Program, logs: list[_C.OperatorLog]
    ) -> None:
        instance = program.new_instance()
        has_departed = False
        try:
            with self._in_eager():
                for method, log in zip(self._methods, logs, strict=True):
                    eager = observe(method.function, method.examples[0])
                    has_departed |= log.find_departure(eager.log) is not None
                    self._compare_on_example(instance, method, eager)
                if self._memory.is_active or not self._before.is_untouched():
                    self._check_later_calls(instance)
        finally:
            if has_departed:  # This names a line, and so is the better error.
                self._check_operators(program, logs)

    def _check_operators(self, program: Program, logs: list[_C.OperatorLog]) -> None:
        with self._in_eager():
            for method, log in zip(self._methods, logs, strict=True):
                again = log_as_recorded(method.function, method.examples[0])
                if departure := log.find_departure(again):
                    path = _module_at(departure, program)
                    raise CaptureError(with_module_path(departure, path)) from None

    def _check_later_calls(self, instance: Program) -> None:
        """Runs the examples again, on the state that they have left."""
        for method in self._methods:
            try:
                eager = observe(method.function, method.examples[0])
            except Exception:  # As when a cache is full.
                return
            ours = self._compare_on_example(
                instance, method, eager, "a second call with"
            )
            # The model may know an argument again, by its identity.
            try:
                eager = observe(method.function, eager)
                with torch._C._DisableAutocast():
                    ours = observe(instance.method(method.name), ours)
            except Exception:  # The call before may have changed their form.
                return
            if difference := find_difference(ours, eager):
                raise self._refusal(
                    method,
                    "the model keeps an argument, and knows it again on a later call",
                    f"on a second call with the same objects, {difference}",
                    "keep what is computed from it, and pass a flag for a new input",
                )

    def _compare_on_example(
        self, instance: Program, method: Method, eager: Outcome, when: str = ""
    ) -> Outcome:
        try:
            return self._compare(instance, method, method.examples[0], eager)
        except CaptureError:
            raise
        except Error as error:
            failure = " ".join(filter(None, ["it fails on", when, "the example"]))
            raise self._difference(method, f"{failure}: {error}") from None

    def _compare(
        self, instance: Program, method: Method, example: Example, eager: Outcome
    ) -> Outcome:
        with torch._C._DisableAutocast():
            ours = observe(instance.method(method.name), example)
            if difference := find_difference(ours, eager):
                raise self._difference(method, difference)
        return ours

    def _difference(self, method: Method, difference: str) -> CaptureError:
        return self._refusal(
            method,
            "the recorded program does not do what the model does",
            difference,
            "look for what no operator shows: seeding, the time, an empty() that is "
            "not filled, or a test of type(), of identity or of the grad mode",
        )


def _remedy_for(failure: BaseException) -> str:
    frames = traceback.walk_tb(failure.__traceback__)
    if any(x.f_globals.get("__name__") == _THREAD_POOLS for x, _ in frames):
        return "run this step on the calling thread"
    # PyTorch's own method cannot give a traced number.
    if "py_node INTERNAL ASSERT" in str(failure):
        return "write x.item() in the place of torch.Tensor.item(x)"
    return (
        "write this step with torch operators; if it needs a plain number, "
        "apply int() or float(), or name the argument in constants="
    )


def _module_at(diagnostic: str, program: Program) -> str:
    """The module of the first node at the place that it names."""
    place = re.search(r"^  (\S.*?)(:\d+:\d+) ", diagnostic, re.MULTILINE)
    pattern = re.escape(f'"{place[1]}"{place[2]}') if place else "(?!)"
    node = re.search(rf" at (self[^ @]*)\S* {pattern}\b", str(program))
    return node[1] if node else "self"


def _are_alike(ours: list[Recording], theirs: list[Recording]) -> bool:
    pairs = zip(ours, theirs, strict=True)
    return all(_C.same_computation(a.program, b.program) for a, b in pairs)
