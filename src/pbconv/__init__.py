"""TensorFlow graphs without TensorFlow."""

from pbconv.checking import check
from pbconv.custom_ops import register_op
from pbconv.errors import Diagnostic, PbconvError, UnsupportedError
from pbconv.formats.reading import read_graph
from pbconv.formats.writing import write_graph
from pbconv.limits import Limits
from pbconv.model import Model, TensorSpec, load
from pbconv.version import __version__

__all__ = [
    "Diagnostic",
    "Limits",
    "Model",
    "PbconvError",
    "TensorSpec",
    "UnsupportedError",
    "__version__",
    "check",
    "load",
    "read_graph",
    "register_op",
    "write_graph",
]
