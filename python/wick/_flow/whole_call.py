"""The outermost stretch: whole calls of the model, whose results must have one form."""

from collections.abc import Callable, Sequence
from typing import Any

from wick._flow.explorer import Ending, Explorer
from wick._flow.merging import Leaves, Merger, Unmergeable
from wick._flow.state import State
from wick._memory.memory import Memory, Start
from wick._semantics import Thunk
from wick._snapshot import Snapshot

_SITE = "the whole call"


def _copier(result: Any) -> Callable[[], Any]:
    """Builds what `result` is now, of new containers."""
    merger = Merger(lambda _: False, in_loop=True, loose=True)
    build = merger.value("the output", [result])
    return lambda: build(Leaves([column[0] for column in merger.columns], {}))


def with_state(explorer: Explorer, start: Start, call: Thunk) -> Any:
    """Runs a call between the reads and the writes of the program's state."""
    memory = explorer.memory
    if not memory.form_count:
        return call()
    if not explorer.plan.only_guards:
        explorer.allow_paths(2 * memory.form_count)
    memory.enter(start)
    result = call()
    # The result may hold an object of the model's, which is about to be restored.
    copy, own = _copier(result), Snapshot(result=result)
    memory.leave()
    return result if own.is_untouched() else copy()


def _merge(memory: Memory, endings: list[Ending]) -> tuple[Merger, Any]:
    # First, since a path that is left out for its result is no reason to keep state.
    merger = Merger(lambda _: False, loose=True)
    try:
        build = merger.value("the output", [ending.result for ending in endings])
    except Unmergeable as error:  # It names a field of `Returned`.
        error.args = (str(error).replace("the output.result", "the output"),)
        raise
    first = endings[0].sample.changes
    for ending in endings[1:]:
        changes = ending.sample.changes
        for place in {*first, *changes}:
            readings = first.get(place, place.saved), changes.get(place, place.saved)
            if not place.holds_alike(*readings):
                memory.activate()
                raise Unmergeable(f"another path leaves {place.label} changed")
    return merger, build


def record_calls(
    explorer: Explorer, roots: dict[str, Any], calls: Sequence[Thunk]
) -> Any:
    """Returns one result for all the paths of all the calls, as far as they merge."""
    with explorer.visiting(_SITE) as visit:
        if len(calls) == 1 and not explorer.plan.is_joined(_SITE):
            return calls[0]()
        visit.gave_up = None
        # Stretches inside build on the first, and so need not read the generators.
        state = State(explorer.take_state({"self": roots["self"]}), roots)
        endings: list[Ending] = []
        is_whole = True
        for call in calls:
            more, has_all = explorer.explore(visit, call, state, is_first=not endings)
            endings += more
            is_whole &= has_all
            if not endings[0].returns:
                return explorer.go_on_alone(endings, state)
        kept, reason = endings[:1], ""
        for ending in endings[1:]:
            try:
                if ending.returns and _merge(explorer.memory, [*kept, ending]):
                    kept.append(ending)
            except Unmergeable as error:
                reason = reason or str(error)
        merger, build = (
            _merge(explorer.memory, kept) if len(kept) > 1 else (Merger(bool), None)
        )
        leaves = explorer.join_paths(endings, kept, merger, is_whole, reason)
        state.put(kept[0].sample)
        return build(leaves) if build else kept[0].result
