"""Captures PyTorch models as programs that run without Python.

program = wick.capture(model, args, kwargs)
program.run_passes("optimize").save("model.wick")
wick.load("model.wick")(*args, **kwargs)
"""

from wick._native import VERSION as __version__  # First: it checks torch's version.

# isort: split
from wick import _forks, graph
from wick._analysis import Report, diff
from wick._autowrap.scope import autowrap
from wick._capture import capture
from wick._compile import Compiled, compile
from wick._deadline import Deadline
from wick._dynamo_backend import register_if_too_late as _register_backend
from wick._errors import (
    CancelledError,
    CaptureError,
    DeadlineError,
    EditError,
    Error,
    FileError,
    GuardError,
    InputError,
    PipelineError,
    SourceError,
)
from wick._matching.origin import Match
from wick._passes import list_passes, register_pass
from wick._pieces.cache import IntermediatesCache
from wick._pieces.calibrate import ModuleCall, calibrate
from wick._pieces.gptq import GPTQ, RoundToNearest
from wick._pieces.partition import Piece, partition
from wick._pieces.pipelining import pipeline_stage
from wick._pieces.resident import CalibrationPiece
from wick._program import Program, load
from wick._rewrite import rewrite
from wick._rewriter import rewrite_source
from wick._unflatten.modules import InterpreterModule
from wick._unflatten.root import unflatten
from wick._weights.meta_parameters import parameters_on_meta

__all__ = [
    "GPTQ",
    "CalibrationPiece",
    "CancelledError",
    "CaptureError",
    "Compiled",
    "Deadline",
    "DeadlineError",
    "EditError",
    "Error",
    "FileError",
    "GuardError",
    "InputError",
    "IntermediatesCache",
    "InterpreterModule",
    "Match",
    "ModuleCall",
    "Piece",
    "PipelineError",
    "Program",
    "Report",
    "RoundToNearest",
    "SourceError",
    "__version__",
    "autowrap",
    "calibrate",
    "capture",
    "compile",
    "diff",
    "graph",
    "list_passes",
    "load",
    "parameters_on_meta",
    "partition",
    "pipeline_stage",
    "register_pass",
    "rewrite",
    "rewrite_source",
    "unflatten",
]

_register_backend()
_forks.release_pool_before_each()
