"""TensorFlow graphs without TensorFlow."""

from importlib import import_module
from typing import TYPE_CHECKING

from pbconv.base.collector import collector_paused as _collector_paused

with _collector_paused():  # Importing makes many objects, and no garbage.
    from pbconv.api.model import Model, TensorSpec, load
    from pbconv.base.errors import Diagnostic, PbconvError, UnsupportedError
    from pbconv.base.limits import Limits
    from pbconv.base.version import __version__
    from pbconv.formats.reading import read_graph
    from pbconv.formats.writing import write_graph

if TYPE_CHECKING:
    from pbconv.api.checking import check
    from pbconv.api.custom_ops import register_op
    from pbconv.api.editing import edit
    from pbconv.api.exporting import Exported, export
    from pbconv.api.freezing import freeze
    from pbconv.api.optimizing import optimize
    from pbconv.api.rewriting import Rewritten
    from pbconv.api.scoring import Scored, run_each
    from pbconv.api.showing import draw, inspect, load_image
else:
    _LAZY = {
        "check": "checking",
        "draw": "showing",
        "edit": "editing",
        "export": "exporting",
        "Exported": "exporting",
        "freeze": "freezing",
        "inspect": "showing",
        "load_image": "showing",
        "optimize": "optimizing",
        "register_op": "custom_ops",
        "Rewritten": "rewriting",
        "run_each": "scoring",
        "Scored": "scoring",
    }

    def __getattr__(name):
        """Running a model does not pay for importing these."""
        if name not in _LAZY:
            raise AttributeError(f"module 'pbconv' has no attribute {name!r}")
        return getattr(import_module(f"pbconv.api.{_LAZY[name]}"), name)

    def __dir__():
        return sorted({*globals(), *_LAZY})


__all__ = [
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
    "draw",
    "edit",
    "export",
    "freeze",
    "inspect",
    "load",
    "load_image",
    "optimize",
    "read_graph",
    "register_op",
    "run_each",
    "write_graph",
]
