"""`describe_op`: what `pbconv ops NAME` shows."""

from __future__ import annotations

from typing import Any

from pbconv.base.errors import PbconvError, did_you_mean, printable
from pbconv.report.op_signature import signature_of
from pbconv.schema import opdefs


def describe_op(name: str) -> dict[str, Any]:
    """An op's inputs, outputs and attrs, and under "node" its text, to paste into a graph."""
    if not (op_def := opdefs.find(name)):
        hint = did_you_mean(name, opdefs.names())
        raise PbconvError(printable(f"TensorFlow has no op {name!r}{hint}"))
    return signature_of(op_def)
