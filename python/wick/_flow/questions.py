"""Finds the functions that must be rewritten, from where questions are asked."""

import collections
import inspect
import itertools
import os
from collections.abc import Hashable
from types import CodeType, FrameType

from wick._flow.frames import has_a_loop, is_in_a_while, model_frames
from wick._flow.plan import Plan
from wick._locations import Location, is_plumbing, is_pytorchs
from wick._rewriter import is_rewritten

# They ask on behalf of their caller: to iterate, to index, or for a length.
_GO_BETWEENS = ("_tensor.py", "container.py")
# More nodes than this from one line come from a loop that is worth recording once.
_MANY_NODES = 1024
# But not if they are spread over many modules: each turn then is another layer.
_MANY_IN_ONE_MODULE = 256


def _is_worth_rewriting(frame: FrameType) -> bool:
    code = frame.f_code
    if code.co_name in ("<listcomp>", "<genexpr>", "<setcomp>", "<dictcomp>"):
        return False  # It is rewritten with the function around it.
    if is_pytorchs(code.co_filename):
        return os.path.basename(code.co_filename) not in _GO_BETWEENS
    return not is_plumbing(code.co_filename)


class Askers:
    def __init__(self, plan: Plan, entry: CodeType) -> None:
        self._plan = plan
        self._entry = entry
        self._node_counts: dict[int, int] = collections.defaultdict(int)
        self._counts_by_module: dict[Hashable, int] = collections.defaultdict(int)
        self._busy_lines: set[int] = set()
        self._noted: dict[Hashable, tuple[str, list[CodeType]]] = {}
        self.callers: dict[int, CodeType] = {}  # Of any function that has asked.

    def rewrite(self, code: CodeType) -> str:
        return "" if is_rewritten(code) else self._plan.rewrite(code)

    def note_question(self, frames: list[FrameType], is_bool: bool) -> str:
        """Returns why the function that asked cannot be rewritten, if it cannot."""
        key = is_bool, *[(id(frame.f_code), frame.f_lasti) for frame in frames]
        if key not in self._noted:
            codes = [frame.f_code for frame in frames]  # Keeps their ids unique.
            self._noted[key] = self._note_anew(frames, is_bool), codes
        return self._noted[key][0]

    def _note_anew(self, frames: list[FrameType], is_bool: bool) -> str:
        worthy = [frame for frame in frames if _is_worth_rewriting(frame)]
        for frame in frames if is_bool else ():
            self._plan.note_asking_line(frame.f_code.co_filename, frame.f_lineno)
        own = [f.f_code for f in worthy if not is_plumbing(f.f_code.co_filename)]
        self.callers.update((id(code), code) for code in own)
        if not worthy:
            return ""
        asker = worthy[0].f_code
        # A plain number or a list may have been forced by what the user passed in.
        askers = [asker] if is_bool or not own else [asker, own[0]]
        # A generator's paths can be joined only together with its consumer's.
        for frame, consumer in itertools.pairwise(worthy):
            if not frame.f_code.co_flags & inspect.CO_GENERATOR:
                break
            askers.append(consumer.f_code)
        # The answer may be what a loop further out is waiting for.
        for frame in worthy[1:]:
            if is_in_a_while(frame.f_code, frame.f_code.co_filename, frame.f_lineno):
                askers.append(frame.f_code)
        return max([self.rewrite(code) for code in askers])

    def note_node(self, location: Location, module_path: str) -> None:
        line = id(location)
        self._node_counts[line] += 1
        self._counts_by_module[line, module_path] += 1
        if (
            self._node_counts[line] >= _MANY_NODES
            and self._counts_by_module[line, module_path] >= _MANY_IN_ONE_MODULE
            and line not in self._busy_lines
        ):
            self._busy_lines.add(line)
            for frame in model_frames(self._entry):
                code = frame.f_code
                if not is_plumbing(code.co_filename) and has_a_loop(code):
                    self.rewrite(code)
