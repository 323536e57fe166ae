"""What one recording of a model has found out for the next."""

import dis
import functools
import itertools
from collections.abc import Hashable, Iterator
from types import CodeType, FunctionType
from typing import NoReturn

from wick import _C
from wick._bytecode import instructions_of
from wick._code_objects import with_descendants
from wick._flow.rewriting import rewrite_for_capture
from wick._locations import is_plumbing, running_frames
from wick._rewriter import CodeSwaps, NotRewritable
from wick._semantics import current

# A stretch of the model: the code of a thunk, or the path of a module.
Site = CodeType | str


# Runs beyond each stretch's first, over all recordings. It stops nested forks that
# would take hours.
_MAX_PATHS = 20_000
_MAX_PATHS_PER_MODULE = 150
# An outdated recording goes on for this many to find more, or for up to ten times as
# many if it has had those already.
_OUTDATED_PATHS = 200


def _lines_of(code: CodeType) -> Iterator[tuple[str, int | None]]:
    yield from ((code.co_filename, line) for _, _, line in code.co_lines())
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _lines_of(constant)


def compares_variables_with_is(code: CodeType) -> bool:
    return not is_plumbing(code.co_filename) and any(
        step.opname == "IS_OP" and before.opname.startswith(("LOAD_FAST", "LOAD_DEREF"))
        for part in with_descendants(code)
        if dis.opmap["IS_OP"] in part.co_code[::2]
        for before, step in itertools.pairwise(instructions_of(part))
    )


def _likely_only_holder(code: CodeType) -> FunctionType | None:
    """The running function with that code, unless its `def` may run many times."""
    if "<" in code.co_qualname:
        return None
    frames = (frame for frame in running_frames() if frame.f_code is code)
    return next(map(_C.function_of_frame, frames), None)


class Unmergeable(Exception):
    """The paths leave things that no one value can stand for."""


class MustUnroll(Unmergeable):
    """No later turn would fare better."""


class TooManyPaths(BaseException):
    """Not an Exception, so that it passes the model's handlers."""


class Outdated(BaseException):
    """Ends a recording that will be made again anyway."""


class Plan:
    """It only grows, so recording again until it stays the same comes to an end.

    Joining costs a snapshot of Python's state, which must be taken before anything is
    asked. So a stretch is joined only once a question has been seen in it.
    """

    def __init__(
        self,
        swaps: CodeSwaps | None,
        module_count: int = 0,
        hoists_guards: bool = False,
        excuse: str = "",
    ) -> None:
        """Without `swaps`, each question becomes a guard, which gives that excuse."""
        self.excuse = excuse
        self._swaps = swaps
        # Whether to join nothing that holds a guard, so that examples can fill it in.
        self.hoists_guards = hoists_guards
        self.has_changed = False
        self.needs_numbers = False  # Whether no product may be skipped.
        self.recording_count = 0
        # Whether a stretch that has often asked nothing is taken to stay so.
        self.trusts_silence = True
        # Whether a rewritten function may test two tensors with `is`.
        self.tests_identity = False
        self._paths_left = _MAX_PATHS + _MAX_PATHS_PER_MODULE * module_count
        self._outdated_paths_left = _OUTDATED_PATHS
        self._tags: dict[Hashable, int] = {}
        self._sites: dict[int, Site] = {}  # Keeps their ids unique.
        self._obstacles: dict[Hashable, str] = {}
        self._replacements: dict[CodeType, CodeType] = {}
        # The functions that the replacements are for; None if they must be sought.
        self._holders: list[FunctionType] | None = []
        # By the id of the code: replacements that were given to one function alone.
        self._unsought: dict[int, CodeType] = {}
        self._asking_lines: set[tuple[str, int | None]] = set()
        self._lines: frozenset[tuple[str, int | None]] = frozenset()  # As of its start.
        self._is_joined: dict[Hashable, bool] = {}
        self._to_join: set[Hashable] = set()
        self._rolled: set[Hashable] = set()
        self._given_up: dict[int, Exception] = {}
        self._unrolled_now: set[int] = set()

    @property
    def only_guards(self) -> bool:
        return self._swaps is None

    @property
    def is_empty(self) -> bool:
        """Whether it has had the model recorded just as `only_guards` would."""
        return not self._obstacles and not self._to_join

    def begin_recording(self) -> None:
        self.has_changed = False
        self.recording_count += 1
        self._outdated_paths_left = _OUTDATED_PATHS
        if self._swaps and self._replacements:
            self._swaps.swap(self._replacements, self._holders)
            if self._holders is not None:
                self._unsought |= {id(k): v for k, v in self._replacements.items()}
            self._replacements, self._holders = {}, []
            # The new code may no longer force the number that had a loop unrolled.
            for tag in self._unrolled_now:
                del self._given_up[tag]
        self._unrolled_now.clear()
        self._is_joined = {key: True for key, yes in self._is_joined.items() if yes}
        self._is_joined |= dict.fromkeys(self._to_join, True)
        self._lines = frozenset(self._asking_lines)

    def count_path(self, is_fork: bool) -> None:
        self._paths_left -= is_fork
        if self._paths_left < 0:
            raise TooManyPaths("there are too many to record")
        more = (
            -1 if self.has_changed else self._outdated_paths_left < 10 * _OUTDATED_PATHS
        )
        self._outdated_paths_left += more
        if self._outdated_paths_left < 0:
            raise Outdated

    def restore_code(self) -> None:
        """Ends the recordings."""
        if self._swaps:
            self._swaps.__exit__(None, None, None)

    def _key(self, site: Site) -> Hashable:
        if isinstance(site, str):
            return site
        self._sites[id(site)] = site
        return id(site)

    def tag(self, outer: int, site: Site, earlier_visits: int) -> int:
        """Names one visit to a site, alike in every recording."""
        key = outer, self._key(site), earlier_visits
        return self._tags.setdefault(key, len(self._tags) + 1)

    def rewrite(self, code: CodeType) -> str:
        """Has the function rewritten for the next recording, or says why it cannot."""
        if id(code) in self._unsought:  # It still runs, so another function has it.
            self._replace(code, self._unsought.pop(id(code)), None)
        if self._key(code) not in self._obstacles:
            try:
                on_locals = functools.partial(self._take_back, code)
                replacement = rewrite_for_capture(code, on_locals)
                self._replace(code, replacement, _likely_only_holder(code))
                self._obstacles[id(code)] = ""
                self.tests_identity |= compares_variables_with_is(code)
            except NotRewritable as error:
                self._obstacles[id(code)] = (
                    f"{code.co_qualname} was left as is: {error}"
                )
        return self._obstacles[id(code)]

    def _replace(
        self, code: CodeType, replacement: CodeType, holder: FunctionType | None
    ) -> None:
        self._replacements[code] = replacement
        if holder is None:
            self._holders = None
        elif self._holders is not None:
            self._holders.append(holder)
        self.has_changed = True

    def _take_back(self, code: CodeType) -> NoReturn:
        if not hasattr(current(), "explorer"):
            raise RuntimeError(f"{code.co_qualname} calls locals() during a capture")
        # A copy, since swapping code for itself does nothing.
        same = code.replace()
        self._unsought.pop(id(code), None)
        self._replace(code, same, None)
        self._obstacles[self._key(same)] = (
            f"{code.co_qualname} was left as is: it calls locals()"
        )
        raise Outdated

    def original_of(self, code: CodeType) -> CodeType:
        return self._swaps.original_of(code) if self._swaps else code

    def note_asking_line(self, file: str, line: int | None) -> None:
        self._asking_lines.add((file, line))

    def is_joined(self, site: Site) -> bool:
        key = self._key(site)
        if key not in self._is_joined:
            lines = () if isinstance(site, str) else _lines_of(site)
            self._is_joined[key] = not self._lines.isdisjoint(lines)
        return self._is_joined[key]

    def join(self, site: Site) -> None:
        """From the next recording on."""
        if not self.is_joined(site):
            self._to_join.add(self._key(site))
            self.has_changed = True

    def is_rolled(self, site: Site) -> bool:
        """Whether the loop there is recorded once, although its first test is plain."""
        return self._key(site) in self._rolled

    def roll(self, site: Site) -> None:
        self.has_changed |= not self.is_rolled(site)
        self._rolled.add(self._key(site))

    def why_given_up(self, tag: int) -> Exception | None:
        """Why that visit leaves its questions to the stretch around it, if it does."""
        return self._given_up.get(tag)

    def give_up(self, tag: int, reason: Exception, *, record_again: bool) -> None:
        self.has_changed |= record_again and tag not in self._given_up
        if tag not in self._given_up and isinstance(reason, MustUnroll):
            self._unrolled_now.add(tag)
        self._given_up.setdefault(tag, reason)
