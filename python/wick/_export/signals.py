"""What interrupts the tracing of a model.

None is an `Exception`, so that the model's own handlers let them pass.
"""

from typing import NamedTuple

from wick import _C
from wick._locations import Location


class Site(NamedTuple):
    """A branch or a loop. `reach` counts the scopes that its sides have taken in."""

    location: Location
    reach: int = 0

    def __str__(self) -> str:
        return f"{self.location.file}:{self.location.line}"


class Refusal(BaseException):
    """Something has no graph, at least in the way that was tried."""

    def __init__(self, what: str, where: Location, why: str, fix: str) -> None:
        super().__init__(what)
        self.what, self.where, self.why, self.fix = what, where, why, fix

    def __str__(self) -> str:
        return _C.diagnostic(self.what, self.where, self.why, self.fix)


class Unjoinable(Refusal):
    """Two paths cannot meet here. They may be able to further on."""


class Restart(BaseException):
    """The model must be traced again, with what this attempt has taught."""


class Entangled(BaseException):
    """What follows `site` depends on more than the values that it handed on."""

    def __init__(self, site: Site, why: str, fix: str) -> None:
        super().__init__(why)
        self.site = site
        what = "torch.export cannot keep this branch or loop"
        self.refusal = Refusal(what, site.location, why, fix)
