"""Work that can be done before the run, or not at all.

Folding assumes a pure op, and outputs that are tensors of known sizes. An optional input is no
constant. A node that fails is left for the run, which may never reach it.
"""

from __future__ import annotations

from pbconv.base import limits, shapes
from pbconv.base.errors import PbconvError, TimeUpError
from pbconv.graph import Node, Ref, Tensor
from pbconv.kernel import registry
from pbconv.kernel.binding import evaluate, is_pure
from pbconv.rewrite.editor import FUSED, Editor, as_constant, as_identity, rule
from pbconv.rewrite.sizes import bytes_in_file, bytes_in_memory

_ALWAYS_FOLDED_BYTES = 2**16
_KEPT = frozenset({"Const", "Identity", "IdentityN", "LoopCond", "PlaceholderWithDefault", FUSED})
# The sizes of their outputs depend on values, but they list only what their inputs hold.
_SELECTING = frozenset({"Where", "ListDiff", "Unique", "UniqueWithCounts", "BroadcastGradientArgs"})


@rule(needs_constant=True)
def fold_constants(node: Node, editor: Editor) -> Node | None:
    """Replace a node whose outputs are the same in every run by constants."""
    return _folded(node, editor, growth=1)


@rule("Dequantize", "Cast", "Pad", "Tile", needs_constant=True)
def expand_weights(node: Node, editor: Editor) -> Node | None:
    """Fold what stores weights compactly. That suits a run, but would make a file larger."""
    return _folded(node, editor, growth=4)


def _folded(node: Node, editor: Editor, growth: int) -> Node | None:
    if node.op in _KEPT or not node.inputs or not node.dtypes:
        return None
    inputs = [editor.fact(ref) for ref in node.inputs]
    outputs = [editor.fact(Ref(node.name, port)) for port in range(len(node.dtypes))]
    inferred = all(fact.constant for fact in outputs)
    if not inferred and not all(fact.constant for fact in inputs):
        return None
    op = registry.find(node.op)
    if op is None or not is_pure(op, inputs):
        return None
    if any(dtype is None or dtype.kind == "handle" for dtype in node.dtypes):
        return None
    if inferred:
        values = [fact.constant for fact in outputs if fact.constant]
    elif (op.reads_variable and len(inputs) == 1) or _within_budget(node, editor, growth):
        try:
            arrays = [fact.constant.array() for fact in inputs if fact.constant]
            values = list(map(Tensor, evaluate(op, node, inputs, arrays), node.dtypes))
        except TimeUpError:
            raise
        except PbconvError:  # The run reports it, if the node is reached.
            return None
    else:
        return None
    if editor.is_compact and not editor.affords(sum(map(bytes_in_file, values)), node.inputs):
        return None
    if len(values) == 1:
        return as_constant(node, values[0])
    like = node.inputs[0]
    return as_identity(node, [editor.add_constant(v.array(), like, v.dtype) for v in values])


def _within_budget(node: Node, editor: Editor, growth: int) -> bool:
    """Whether the outputs keep to the limit, and are not much larger than the inputs."""
    given = bytes_in_memory(map(editor.fact, set(node.inputs)))
    if node.op in _SELECTING:
        return given <= _ALWAYS_FOLDED_BYTES // 64
    outputs = [editor.fact(Ref(node.name, port)) for port in range(len(node.dtypes or ()))]
    if any(bytes_in_memory([fact]) > limits.current().tensor_bytes for fact in outputs):
        return False
    return bytes_in_memory(outputs) <= max(_ALWAYS_FOLDED_BYTES, growth * given)


@rule("StopGradient", "PreventGradient", "Snapshot", "DebugGradientIdentity", "GuaranteeConst")
def drop_gradient_markers(node: Node, editor: Editor) -> Node | None:
    """Remove StopGradient and the like, which only tell training what to do."""
    return as_identity(node, node.inputs)


@rule("IdentityN", "AddN", "Cast", "Reshape", "Transpose", "Tile", "Pad", "BroadcastTo")
def drop_no_ops(node: Node, editor: Editor) -> Node | None:
    """Remove a conversion to the type, shape or order that its input already has."""
    if not node.inputs:
        return None
    given, made = editor.fact(node.inputs[0]), editor.fact(Ref(node.name))
    if node.op in ("IdentityN", "AddN"):
        same = len(node.inputs) == 1
    elif node.op == "Cast":
        same = given.dtype is made.dtype
    elif node.op == "Transpose":
        order = editor.fact(node.inputs[1]).value
        same = order is not None and order.tolist() == list(range(order.size))
        same = same and given.shape is not None
    else:
        same = shapes.is_static(given.shape) and given.shape == made.shape
        same = same and editor.fact(node.inputs[1]).constant is not None
    return as_identity(node, node.inputs[:1]) if same else None


@rule("EnsureShape", "Assert")
def drop_passed_checks(node: Node, editor: Editor) -> Node | None:
    """Remove an EnsureShape or an Assert that cannot fail."""
    given = editor.fact(node.inputs[0])
    if node.op == "Assert":
        holds = given.shape == () and given.value is not None and bool(given.value)
        return node.replace(op="NoOp", inputs=(), attrs={}) if holds else None
    holds = given.shape is not None and given.shape == editor.fact(Ref(node.name)).shape
    return as_identity(node, node.inputs) if holds else None
