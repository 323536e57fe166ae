"""One call of the model under recording: what goes in, and what may come out."""

from collections.abc import Callable
from typing import Any

from wick import _C
from wick._example import Arguments, Example
from wick._flow.whole_call import with_plain_rows
from wick._snapshot import Snapshot


def invoke(
    function: Callable[..., Any], example: Example, supply: Callable[[], Arguments]
) -> Any:
    args, kwargs = supply()
    arguments = Snapshot(args=args, kwargs=kwargs)
    result = with_plain_rows(function(*args, **kwargs))
    if not arguments.is_untouched():
        _C.refuse(
            "the model changes a list, a dict or an object that it is given",
            "a program can write only to the tensors among its arguments",
            "change a copy, and return it",
        )
    if opaque := _C.flatten(result, True, example.classes)[0].find_opaque("output"):
        _C.refuse(
            "the model returns something that a program cannot",
            f"{opaque[0]} is a {opaque[1].partition(':')[2]}",
            "return tensors and numbers in plain containers; turn off a cache that the "
            "model returns, as with use_cache=False",
        )
    return result
