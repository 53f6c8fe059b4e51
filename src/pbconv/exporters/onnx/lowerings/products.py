"""Matrix products and recurrent layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pbconv.base import shapes
from pbconv.base.dtypes import DType
from pbconv.exporters.onnx import layout, sizes, tensors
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
    """ONNX has one more axis on all but the input, for the direction.

    ONNX Runtime aborts on an empty batch, and gives leftover memory for no steps. So an axis that
    may be empty is padded to a size of 1, and the results are cut back.
    """
    out, hidden = x.tape, (weights[1].shape or ())[1]
    steps, batch = counts = sizes.dims(x, range(2))
    more_steps, more_rows = extra = [tensors.maximum(1 - count, 0) for count in counts]
    padded = [axis for axis, cells in enumerate(extra) if sizes.known(cells) != (0,)]
    x = tensors.padded(x, [(0, more_steps), (0, more_rows), (0, 0)])
    inputs: list[Value | None] = [x, *(tensors.unsqueezed(w, [0]) for w in weights), None]
    for state in states:
        first = tensors.unsqueezed(tensors.padded(state, [(0, more_rows), (0, 0)]), [0])
        inputs.append(None if _is_zeros(state) else first)
    length, rows, _ = shapes.with_rank(x.shape, 3, "the input")
    results = [(None, (length, 1, rows, hidden)), *[(None, (1, rows, hidden)) for _ in states]]
    sequence, *last = out.ops(op, inputs, {"hidden_size": hidden, **attrs}, results)
    ends = [counts[axis] for axis in padded]
    made = [tensors.sliced(tensors.squeezed(sequence, [1]), padded, [0] * len(padded), ends)]
    for state, initial in zip(last, states):
        state = tensors.squeezed(state, [0])
        state = tensors.part(state, 0, 0, batch) if 1 in padded else state
        made.append(tensors.where(steps > 0, state, initial) if 0 in padded else state)
    return made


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
