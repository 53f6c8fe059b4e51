"""Nodes that pbconv runs, though TensorFlow refuses them or has no CPU kernel for them."""

from __future__ import annotations

from collections.abc import Mapping

from pbconv.base import dtypes
from pbconv.base.dtypes import DType
from pbconv.base.errors import Diagnostic
from pbconv.graph import Node, Ref
from pbconv.schema import opdefs
from pbconv.schema.foreign_ops import CONTRIB_OPS, TEXT_OPS, TFLITE_OPS

REFUSED_BY_TENSORFLOW = frozenset({"retired-op", "unknown-op", "input-dtype"})
"""Under these codes, the normalizer's warnings are errors to TensorFlow, and so to `check`."""

_ACCELERATOR_OPS = """
    CudnnRNN CudnnRNNV2 CudnnRNNV3 CudnnRNNParamsSize CudnnRNNCanonicalToParams
    CudnnRNNCanonicalToParamsV2 CudnnRNNParamsToCanonical CudnnRNNParamsToCanonicalV2
    TPUReplicatedInput TPUReplicatedOutput TPUReplicateMetadata TPUCompilationResult
    TPUOrdinalSelector TPUPartitionedCall CrossReplicaSum ConfigureDistributedTPU
    ShutdownDistributedTPU
"""
_NOT_ON_CPU = frozenset(_ACCELERATOR_OPS.split())
_WRAPPED_CALLS = ("BatchFunction", "TPUPartitionedCall")
_FORWARDERS = ("Identity", "Enter", "Switch")
_READERS = {
    "ReadVariableOp": ("Identity", "T"),
    "ResourceGather": ("Gather", "Tparams"),
    "ResourceGatherNd": ("GatherNd", "Tparams"),
    "VariableShape": ("Shape", "T"),
}
_UPDATES = ("AssignAddVariableOp", "AssignSubVariableOp", "AssignVariableOp")
RESTATED = frozenset({*_WRAPPED_CALLS, *_FORWARDERS, *_READERS, *_UPDATES})


def remark_on(node: Node, producer: int) -> Diagnostic | None:
    """Of a node whose op has a signature."""
    if 0 < (retired := opdefs.get(node.op).retired) <= producer:
        message = (
            f"the op was retired in GraphDef version {retired}, "
            f"and this graph's producer is {producer}"
        )
        return node.warning("retired-op", message)
    if node.op in CONTRIB_OPS:
        origin = "TensorFlow Addons" if ">" in node.op else "tf.contrib"
        message = f"TensorFlow has no such op: it was in {origin}; `optimize` replaces it"
        return node.warning("unknown-op", message)
    if node.op in TEXT_OPS:
        message = "TensorFlow has this op only once tensorflow_text is imported"
        return node.warning("library-op", message)
    if node.op in TFLITE_OPS:
        message = "TensorFlow Lite and pbconv run this op, but TensorFlow does not"
        return node.warning("library-op", message)
    if node.op in _NOT_ON_CPU:
        message = "TensorFlow cannot run this op on a CPU; `optimize` replaces it"
        return node.warning("not-on-cpu", message)
    return None


def is_outdated(op: str) -> bool:
    """Whether a graph is better off without the op."""
    op_def = opdefs.find(op)
    if op_def is None or op_def.is_open:
        return False
    return bool(op_def.retired or op in CONTRIB_OPS or op in _NOT_ON_CPU)


class Restater:
    """Says what some nodes mean in other ops, before they are checked. It sees them in order."""

    def __init__(self, nodes: Mapping[str, Node], problems: list[Diagnostic]) -> None:
        self._nodes = nodes
        self._problems = problems
        self._frozen: dict[str, DType] = {}
        """The nodes that pass on a constant in the place of a variable's handle."""

    def restated(self, node: Node) -> Node:
        if node.op in _WRAPPED_CALLS:
            return _as_call(node)
        takes_handle = node.op not in _FORWARDERS or node.attrs.get("T") is dtypes.RESOURCE
        if takes_handle and node.inputs and (dtype := self._frozen_type(node.inputs[0])):
            return self._on_value(node, dtype)
        return node

    def _frozen_type(self, ref: Ref) -> DType | None:
        source = self._nodes.get(ref.node)
        if source and source.op == "Const" and source.dtypes:
            return None if source.dtypes[0] is dtypes.RESOURCE else source.dtypes[0]
        return self._frozen.get(ref.node)

    def _on_value(self, node: Node, dtype: DType) -> Node:
        """Old freezing put a variable's value in its place, and left its users as they were."""
        attrs = dict(node.attrs)
        if attrs.pop("dtype", dtype) is not dtype or attrs.pop("batch_dims", 0):
            return node
        if node.inputs[0].node not in self._frozen:
            message = (
                f"it needs a resource variable, but freezing has made {node.inputs[0]} a "
                "constant; `optimize` repairs that"
            )
            self._problems.append(node.warning("input-dtype", message))
        if node.op in _FORWARDERS:
            self._frozen[node.name] = dtype
            return node.replace(attrs=attrs | {"T": dtype})
        if node.op in _UPDATES:  # There is nothing to store the result in.
            return node.replace(op="IdentityN", attrs={"T": (dtype, dtype)})
        op, type_attr = _READERS[node.op]
        return node.replace(op=op, attrs=attrs | {type_attr: dtype})


def _as_call(node: Node) -> Node:
    """Gathering requests into batches, or choosing a TPU, changes no result."""
    attrs = node.attrs
    types = [attrs.get("Tin"), attrs.get("Tcaptured", ()), attrs.get("Tout")]
    if "f" not in attrs or any(type(listed) is not tuple for listed in types):
        return node
    given = attrs["Tin"] + attrs.get("Tcaptured", ())
    return node.replace(
        op="StatefulPartitionedCall",
        inputs=node.inputs if node.op == "BatchFunction" else node.inputs[:-1],
        attrs={"f": attrs["f"], "Tin": given, "Tout": attrs["Tout"]},
    )
