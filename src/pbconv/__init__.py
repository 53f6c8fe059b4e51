"""TensorFlow graphs without TensorFlow."""

from importlib import import_module
from typing import TYPE_CHECKING

from pbconv.base.collector import collector_paused as _collector_paused

with _collector_paused():  # Importing makes many objects, and no garbage.
    from pbconv.base.errors import Diagnostic, PbconvError, UnsupportedError
    from pbconv.base.limits import Limits
    from pbconv.base.version import __version__
    from pbconv.formats.reading import read_graph
    from pbconv.formats.writing import write_graph
    from pbconv.model.model import Model, TensorSpec, load

if TYPE_CHECKING:
    from pbconv.api.check import check
    from pbconv.api.compare import Compared, compare
    from pbconv.api.describe_op import describe_op
    from pbconv.api.draw import draw
    from pbconv.api.edit import edit
    from pbconv.api.explain import explain
    from pbconv.api.export import Exported, export
    from pbconv.api.fix import fix
    from pbconv.api.fmt import fmt
    from pbconv.api.freeze import freeze
    from pbconv.api.inspect import inspect
    from pbconv.api.load_image import load_image
    from pbconv.api.optimize import optimize
    from pbconv.api.register_op import register_op
    from pbconv.api.rewriting import Rewritten
    from pbconv.api.run_each import Scored, run_each
    from pbconv.api.without_weights import without_weights
else:
    _FUNCTIONS = (
        *("check", "draw", "edit", "export", "freeze", "inspect", "load_image", "optimize"),
        *("register_op", "run_each", "describe_op", "explain", "fix", "fmt", "without_weights"),
        "compare",
    )
    _LAZY = {name: name for name in _FUNCTIONS} | {
        "Compared": "compare",
        "Exported": "export",
        "Rewritten": "rewriting",
        "Scored": "run_each",
    }

    def __getattr__(name):
        """Running a model does not pay for importing these."""
        if name not in _LAZY:
            raise AttributeError(f"module 'pbconv' has no attribute {name!r}")
        return getattr(import_module(f"pbconv.api.{_LAZY[name]}"), name)

    def __dir__():
        return sorted({*globals(), *_LAZY})


__all__ = [
    "Compared",
    "Diagnostic",
    "Exported",
    "Limits",
    "Model",
    "PbconvError",
    "Rewritten",
    "Scored",
    "TensorSpec",
    "UnsupportedError",
    "__version__",
    "check",
    "compare",
    "describe_op",
    "draw",
    "edit",
    "explain",
    "export",
    "fix",
    "fmt",
    "freeze",
    "inspect",
    "load",
    "load_image",
    "optimize",
    "read_graph",
    "register_op",
    "run_each",
    "without_weights",
    "write_graph",
]
