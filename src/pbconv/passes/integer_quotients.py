"""`a / b` of int32 tensors, which TensorFlow computes in float64, for a target without float64."""

from __future__ import annotations

import numpy as np

from pbconv.base.dtypes import FLOAT32, FLOAT64, INT32, INT64
from pbconv.graph import Node, Ref
from pbconv.rewrite.editor import Editor, rule


def _as_int32(ref: Ref, editor: Editor) -> Ref | None:
    """The int32 tensor whose values `ref` holds."""
    if cast := editor.producer(ref, "Cast"):
        return cast.inputs[0] if cast.attrs["SrcT"] is INT32 else None
    value = editor.constant(ref)
    if value is None or not np.array_equal(value, value.astype(np.int32)):
        return None
    return editor.add_constant(value.astype(np.int32), ref, INT32)


@rule("Cast", after=["RealDiv"])
def divide_without_float64(node: Node, editor: Editor) -> Node | None:
    """A quotient that is cast back at once, with or without a floor or a ceiling before.

    To an integer it is exact. To float32 it is too, for operands below 2**24.
    """
    if node.attrs["SrcT"] is not FLOAT64 or node.attrs["Truncate"]:
        return None
    wanted = node.attrs["DstT"]
    if wanted.is_integer and wanted not in (INT32, INT64):  # A float saturates, and an int wraps.
        return None
    rounding = editor.producer(node.inputs[0], "Floor", "Ceil")
    quotient = editor.producer((rounding or node).inputs[0], "RealDiv")
    x, y = [_as_int32(ref, editor) for ref in quotient.inputs] if quotient else (None, None)
    if x is None or y is None:
        return None

    a, d = editor.value(x, node), editor.value(y, node)
    if rounding and rounding.op == "Ceil":
        result = -(-a // d)
    elif rounding or wanted.is_integer:
        result = a // d if rounding else a.builder.TruncateDiv(a, d)
    elif wanted is FLOAT32:
        return a.builder.node("RealDiv", a.astype(FLOAT32), d.astype(FLOAT32))
    else:
        return None
    return node.replace(inputs=(result.ref,), attrs={**node.attrs, "SrcT": INT32})
