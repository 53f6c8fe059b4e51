"""Products of matrices and of tensors."""

from __future__ import annotations

import string
from collections.abc import Sequence

from pbconv.base.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType
from pbconv.loading.stablehlo.draft import Draft
from pbconv.loading.stablehlo.elementwise import converted
from pbconv.loading.stablehlo.operands import Operand
from pbconv.loading.stablehlo.table import Op, translation
from pbconv.rewrite.builder import Value, require


def in_summing_type(b: Draft, operands: Sequence[Operand], result: DType) -> list[Operand]:
    """In a type that TensorFlow multiplies, and whose sums become the result's by a cast."""
    types = {result, *(x.value.dtype for x in operands)}
    dtype = result
    if result is BOOL or result.is_integer:
        dtype = INT64 if result.itemsize == 8 else INT32
    elif result.kind == "float" and (len(types) > 1 or result.itemsize == 1):
        dtype = FLOAT64 if FLOAT64 in types else FLOAT32
    if result is BOOL or (result.is_integer and any(t.kind == "float" for t in types)):
        operands = [x.holding(converted(b, x.value, result)) for x in operands]
    return [x.holding(converted(b, x.value, dtype)) for x in operands]


@translation("dot_general", "dot")
def dot(b: Draft, op: Op, lhs: Operand, rhs: Operand) -> Operand:
    plain = {"lhs_contracting_dimensions": [lhs.rank - 1], "rhs_contracting_dimensions": [0]}
    numbers = op.attrs.get("dot_dimension_numbers", plain)
    batch, summed = (
        [numbers.get(f"{side}_{kind}_dimensions", ()) for side in ("lhs", "rhs")]
        for kind in ("batching", "contracting")
    )
    result = contracted(b, *in_summing_type(b, [lhs, rhs], op.dtype), batch=batch, summed=summed)
    return result.holding(converted(b, result.value, op.dtype))


def contracted(
    b: Draft, *pair: Operand, batch: Sequence[Sequence[int]], summed: Sequence[Sequence[int]]
) -> Operand:
    """The result's axes are the batch's, and then the others of each operand.

    Each axis is labelled with its place in the result, or a negative number if it is summed. Those
    of length 1 are left out, and the operands are taken in the order in which they are stored.
    """
    sizes = [pair[0].known_sizes[axis] for axis in batch[0]]
    values, terms = [], []
    for operand, shared, lost in zip(pair, batch, summed):
        x = operand.filled()
        if len(x.layout) > x.rank and x.stored == sorted(x.stored):  # As after a global pool.
            x = Operand.of(x.dense(), x.known_sizes)
        labels = {axis: at for at, axis in enumerate(shared)}
        labels |= {axis: -1 - at for at, axis in enumerate(lost)}
        for axis in range(x.rank):
            if axis not in labels:
                labels[axis] = len(sizes)
                sizes.append(x.known_sizes[axis])
        values.append(x)
        terms.append([None if axis is None else labels[axis] for axis in x.layout])
    # The leading fillers of an input with a batch of one stay, as in the layers around it.
    is_layer = len(values[1].stored) == 2 and len(values[0].layout) > 1
    if is_layer and (found := _by_matrix(b, values[0].value, terms[0], values[1], terms[1])):
        return Operand.of(found[0], sizes, found[1])
    left, right = ([label for label in term if label is not None] for term in terms)
    first, second = (x.laid_out(x.stored) for x in values)
    if left and right and right[-1] < 0 <= left[-1]:  # A matrix product sums the first's last axis.
        first, second, left, right = second, first, right, left
    both = [label for label in left if label in right and label >= 0]
    layout = [*both, *(label for label in (*left, *right) if label >= 0 and label not in both)]
    letters = dict(zip(dict.fromkeys([*left, *right]), string.ascii_letters))
    require(len(letters) == len({*left, *right}), "it has too many dimensions")
    spelt = ["".join(letters[label] for label in term) for term in (left, right, layout)]
    equation = "{},{}->{}".format(*spelt)
    value = b.Einsum([first, second], equation=equation) if left and right else first * second
    return Operand.of(value, sizes, tuple(layout))


def _by_matrix(
    b: Draft, x: Value, labels: Sequence[int | None], matrix: Operand, sides: Sequence[int | None]
) -> tuple[Value, tuple[int | None, ...]] | None:
    """A dense layer's product, with its layout: the last axis of `x` meets one of a matrix."""
    *leading, last = labels
    rows, columns = (label for label in sides if label is not None)
    other = columns if last == rows else rows
    if last not in (rows, columns) or last >= 0 or other < 0 or other in leading:
        return None
    if any(label is not None and label < 0 for label in leading):
        return None
    weights = matrix.laid_out(matrix.stored)
    if x.rank == 2:
        return b.MatMul(x, weights, transpose_b=last == columns), (*leading, other)
    if last == columns:
        weights = weights.transpose([1, 0])
    return b.BatchMatMulV2(x, weights), (*leading, other)


@translation("einsum", "unary_einsum")
def einsum(b: Draft, op: Op, *operands: Operand) -> Value:
    values = [x.dense() for x in in_summing_type(b, operands, op.dtype)]
    equation = op.attrs["einsum_config"].removeprefix("," * (len(values) == 1))
    return converted(b, b.Einsum(values, equation=equation), op.dtype)
