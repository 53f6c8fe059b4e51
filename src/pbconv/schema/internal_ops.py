"""Signatures of the ops that only pbconv's own passes make, written as those of opdefs.tsv are.

No user sees them: they are not listed, not accepted from a file, and not written to one.
"""

from __future__ import annotations

import math
from typing import Any

# The approximate GELU is x / 2 * (1 + tanh(GELU_SLOPE * (x + GELU_CUBIC * x³))).
GELU_SLOPE = math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715
_FLOAT = {"name": "T", "type": "type", "allowed": ["float16", "bfloat16", "float32", "float64"]}


def _on_floats(inputs: str, outputs: str, **attrs: str) -> dict[str, Any]:
    return {
        "inputs": [{"name": name, "type_attr": "T"} for name in inputs.split()],
        "outputs": [{"name": name, "type_attr": "T"} for name in outputs.split()],
        "attrs": [_FLOAT, *({"name": name, "type": kind} for name, kind in attrs.items())],
    }


INTERNAL_OPS = {
    "_Swish": _on_floats("x", "y"),
    "_Gelu": _on_floats("x", "y", approximate="bool"),
    "_PRelu": _on_floats("x alpha", "y"),
    "_LayerNorm": _on_floats("x scale offset", "y", epsilon="float"),
    "_Lstm": _on_floats("x w r b h c", "y last_h last_c"),
    "_Gru": _on_floats("x w r b h", "y last_h", linear_before_reset="bool"),
}
