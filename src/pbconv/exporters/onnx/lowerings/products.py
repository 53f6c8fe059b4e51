"""Matrix products and recurrent layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pbconv.base import shapes
from pbconv.exporters.onnx import sizes, tensors
from pbconv.exporters.onnx.table import ONNX, SINGLE
from pbconv.exporters.onnx.tape import OnnxValue, Tape
from pbconv.exporters.table import FLOATS, INTEGERS

ONNX.same(SINGLE, MatrixDeterminant="Det")


def _product(out: Tape, factors: list[OnnxValue]) -> OnnxValue:
    if bias := out.bias():
        return out.op("Gemm", [*factors, *bias], shape=shapes.unknown(2))
    return out.op("MatMul", factors)


@ONNX.lowering("MatMul", types=(*FLOATS, *INTEGERS))
def mat_mul(
    out: Tape, a: OnnxValue, b: OnnxValue, *, transpose_a: bool, transpose_b: bool
) -> OnnxValue:
    operands = [(a, transpose_a), (b, transpose_b)]
    return _product(out, [tensors.transposed(x, (1, 0)) if flip else x for x, flip in operands])


@ONNX.lowering("BatchMatMulV2")
def batch_mat_mul(out: Tape, a: OnnxValue, b: OnnxValue, *, adj_x: bool, adj_y: bool) -> OnnxValue:
    # As a plain matrix, a weight is packed in advance by runtimes, and found to be a tied one.
    if b.array is not None and set(b.array.shape[:-2]) == {1} and len(a.shape or ()) >= b.rank:
        b = tensors.squeezed(b, range(b.rank - 2))
    operands = [(a, adj_x), (b, adj_y)]
    return _product(out, [tensors.moved_axis(x, -1, -2) if flip else x for x, flip in operands])


def _recurrent(
    op: str,
    x: OnnxValue,
    weights: Sequence[OnnxValue],
    states: Sequence[OnnxValue],
    attrs: dict[str, Any],
) -> list[OnnxValue]:
    """ONNX has one more axis on all but the input, for the direction.

    ONNX Runtime aborts on an empty batch, and gives leftover memory for no steps. So an axis that
    may be empty is padded to a size of 1, and the results are cut back.
    """
    out, hidden = x.tape, (weights[1].shape or ())[1]
    steps, batch = counts = sizes.dims(x, range(2))
    more_steps, more_rows = extra = [tensors.maximum(1 - count, 0) for count in counts]
    padded = [axis for axis, cells in enumerate(extra) if sizes.known(cells) != (0,)]
    x = tensors.padded(x, [(0, more_steps), (0, more_rows), (0, 0)])
    inputs: list[OnnxValue | None] = [x, *(tensors.unsqueezed(w, [0]) for w in weights), None]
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


def _is_zeros(x: OnnxValue) -> bool:
    source = step.input(0) if (step := x.made_by("Expand")) else x
    return source.array is not None and not source.array.any()


@ONNX.lowering("_Lstm", types=SINGLE)
def lstm(
    out: Tape, x: OnnxValue, w: OnnxValue, r: OnnxValue, b: OnnxValue, h: OnnxValue, c: OnnxValue
) -> list[OnnxValue]:
    return _recurrent("LSTM", x, [w, r, b], [h, c], {})


@ONNX.lowering("_Gru", types=SINGLE)
def gru(
    out: Tape,
    x: OnnxValue,
    w: OnnxValue,
    r: OnnxValue,
    b: OnnxValue,
    h: OnnxValue,
    *,
    linear_before_reset: bool,
) -> list[OnnxValue]:
    return _recurrent("GRU", x, [w, r, b], [h], {"linear_before_reset": int(linear_before_reset)})
