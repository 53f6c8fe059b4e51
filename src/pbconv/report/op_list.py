"""The ops that pbconv runs."""

from __future__ import annotations

from typing import Any

from pbconv.kernel import registry
from pbconv.schema import opdefs
from pbconv.schema.internal_ops import INTERNAL_OPS


def supported_ops() -> list[dict[str, Any]]:
    """Each op's name, with the names of its inputs, outputs and attrs."""
    names = sorted({*registry.all_ops(), *registry.CONTROL_FLOW}, key=lambda n: (n.lower(), n))
    return [
        {
            "name": op_def.name,
            "inputs": [arg.name for arg in op_def.inputs],
            "outputs": [arg.name for arg in op_def.outputs],
            "attrs": list(op_def.attrs),
        }
        for op_def in map(opdefs.find, names)
        if op_def and op_def.name not in INTERNAL_OPS
    ]
