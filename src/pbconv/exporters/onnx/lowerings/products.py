"""Matrix products and recurrent layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pbconv.base import shapes
from pbconv.base.dtypes import DType
from pbconv.exporters.onnx import layout, tensors
from pbconv.exporters.onnx.graph import Value
from pbconv.exporters.onnx.table import ONNX, SINGLE
from pbconv.exporters.onnx.tape import Tape
from pbconv.exporters.table import FLOATS, INTEGERS
from pbconv.kernel.facts import Fact

ONNX.same(SINGLE, MatrixDeterminant="Det")


def _flipped(x: Value, flip: bool) -> Value:
    if not flip:
        return x
    return layout.transposed(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))


@ONNX.lowering("MatMul", types=(*FLOATS, *INTEGERS))
def mat_mul(out: Tape, a: Value, b: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    operands = [(a, transpose_a), (b, transpose_b)]
    return out.op(
        "MatMul", [layout.transposed(x, (1, 0) if flip else None) for x, flip in operands]
    )


@ONNX.lowering("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_mat_mul(
    out: Tape, a: Value, b: Value, *, adj_x: bool, adj_y: bool, results: Sequence[Fact]
) -> Value:
    dtype: DType = results[0].dtype or a.dtype
    return out.op("MatMul", [_flipped(a.cast(dtype), adj_x), _flipped(b.cast(dtype), adj_y)])


def _recurrent(
    op: str, x: Value, weights: Sequence[Value], states: Sequence[Value], attrs: dict[str, Any]
) -> list[Value]:
    """ONNX has one more axis on all but the input, for the direction."""
    hidden = (weights[1].shape or ())[1]
    steps, batch, _ = shapes.with_rank(x.shape, 3, "the input")
    inputs: list[Value | None] = [x, *(tensors.unsqueezed(w, [0]) for w in weights), None]
    inputs += [None if _is_zeros(state) else tensors.unsqueezed(state, [0]) for state in states]
    results = [(None, (steps, 1, batch, hidden)), *[(None, (1, batch, hidden)) for _ in states]]
    sequence, *last = x.tape.ops(op, inputs, {"hidden_size": hidden, **attrs}, results)
    return [tensors.squeezed(sequence, [1]), *(tensors.squeezed(state, [0]) for state in last)]


def _is_zeros(x: Value) -> bool:
    source = step.input(0) if (step := x.made_by("Expand")) else x
    return source.array is not None and not source.array.any()


@ONNX.lowering("_Lstm", types=SINGLE)
def lstm(out: Tape, x: Value, w: Value, r: Value, b: Value, h: Value, c: Value) -> list[Value]:
    return _recurrent("LSTM", x, [w, r, b], [h, c], {})


@ONNX.lowering("_Gru", types=SINGLE)
def gru(
    out: Tape, x: Value, w: Value, r: Value, b: Value, h: Value, *, linear_before_reset: bool
) -> list[Value]:
    return _recurrent("GRU", x, [w, r, b], [h], {"linear_before_reset": int(linear_before_reset)})
