"""XLA's ops, which TensorFlow runs only in compiled functions."""

import numpy as np
from oracle import FLOATS, built, tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla
from tensorflow.compiler.xla import xla_data_pb2 as numbers
from tensorflow.python.framework import function

ROUNDS = 4


def compiled(name, build, *inputs):
    def reference(*arrays):
        return tf.function(build, jit_compile=True, autograph=False)(*map(tf.constant, arrays))

    case = built(name, build, *inputs).computed_by(reference)
    case.static_shapes = True
    return case


def ints(values, dtype=np.int32):
    return np.array(values, dtype)


def pairs(draw, count, low, high):
    return draw.array([count, 2], "int32", low, high)


def shuffled(draw, count):
    return draw.rng.permutation(count).tolist()


def laid_out(draw, dims, axes, dtype):
    """An array that has `dims[i]` on axis `axes[i]`."""
    return draw.array([dims[axes.index(axis)] for axis in range(len(dims))], dtype)


def scalar_function(body, *types):
    return function.Defun(*map(tf.as_dtype, types))(body)


def cases(draw):
    for _ in range(3):
        yield from (convolution(draw), dot(draw), *slices(draw))
    yield from moves(draw)
    yield from reductions(draw)
    yield from elementwise(draw)


def product_types(draw):
    """The operands' type, and the result's for the ops that have one."""
    return draw.one(
        *(("float32", None), ("float64", None), ("float32", "float32"), ("float32", "float32")),
        *(("int8", "int32"), ("int32", "int32"), ("bfloat16", "float32")),
    )


def convolution(draw):
    rank, (dtype, result) = draw.one(0, 1, 2, 2, 3), product_types(draw)
    groups, batch_groups = draw.one((1, 1), (2, 1), (1, 2 if result else 1))
    depth, features = draw.int(1, 2), groups * batch_groups * draw.int(1, 2)
    i, k, o = (shuffled(draw, rank + 2) for _ in range(3))
    sizes, taps = ([draw.int(low, high) for _ in range(rank)] for low, high in ((3, 5), (1, 3)))
    channels = depth * groups + draw.bool(0.1)
    lhs = laid_out(draw, [batch_groups * draw.int(1, 2), channels, *sizes], i, dtype)
    rhs = laid_out(draw, [depth, features, *taps], k, dtype)
    dims = numbers.ConvolutionDimensionNumbers(
        input_batch_dimension=i[0],
        input_feature_dimension=i[1],
        input_spatial_dimensions=i[2:],
        kernel_input_feature_dimension=k[0],
        kernel_output_feature_dimension=k[1],
        kernel_spatial_dimensions=k[2:],
        output_batch_dimension=o[0],
        output_feature_dimension=o[1],
        output_spatial_dimensions=o[2:],
    )
    strides, spreads, gaps = (ints([draw.one(1, 1, 2) for _ in range(rank)]) for _ in range(3))
    padding = pairs(draw, rank, draw.one(-1, 0), 2)
    rest = (strides, padding, spreads, gaps, groups, dims.SerializeToString(), b"")
    if result is None:
        return compiled("XlaConv", lambda a, b: xla.xla_conv(a, b, *rest), lhs, rhs)
    return compiled(
        "XlaConvV2", lambda a, b: xla.xla_conv_v2(a, b, *rest, result, batch_groups), lhs, rhs
    )


def dot(draw):
    dtype, result = product_types(draw)
    batch, summed, left, right = (draw.shape(0, 2, 3) for _ in range(4))
    shared = len(batch) + len(summed)
    a, b = (shuffled(draw, shared + len(free)) for free in (left, right))
    lhs = laid_out(draw, batch + summed + left, a, dtype)
    rhs = laid_out(draw, batch + [n + draw.bool(0.1) for n in summed] + right, b, dtype)
    dims = numbers.DotDimensionNumbers(
        lhs_batch_dimensions=a[: len(batch)],
        rhs_batch_dimensions=b[: len(batch)],
        lhs_contracting_dimensions=a[len(batch) : shared],
        rhs_contracting_dimensions=b[len(batch) : shared],
    ).SerializeToString()
    if result is None:
        return compiled("XlaDot", lambda a, b: xla.xla_dot(a, b, dims, b""), lhs, rhs)
    return compiled("XlaDotV2", lambda a, b: xla.xla_dot_v2(a, b, dims, b"", result), lhs, rhs)


def slices(draw):
    """A gather, and the scatter that is its inverse."""
    dtype, index_type = draw.one("float32", "int32"), draw.one("int32", "int64")
    shape, batch = draw.shape(1, 3, 5, empty=0), draw.shape(0, 2, 3)
    axes = shuffled(draw, len(shape))
    batching = [axes.pop()] if len(axes) > 1 and draw.bool(0.3) else []
    batch += [shape[axis] for axis in batching]
    indexed = axes[: draw.int(1, len(axes))]
    collapsed = sorted(axis for axis in axes if draw.bool())
    sizes = [1 if i in collapsed + batching else draw.int(1, n) for i, n in enumerate(shape)]
    kept = [size for axis, size in enumerate(sizes) if axis not in collapsed + batching]
    offsets = sorted(shuffled(draw, len(batch) + len(kept))[: len(kept)])
    vector = draw.int(0, len(batch))
    implicit = len(indexed) == 1 and vector == len(batch)
    index_shape = batch if implicit else [*batch[:vector], len(indexed), *batch[vector:]]
    indices = draw.array(index_shape, index_type, -1, 3)
    index_batching = [len(batch) - (vector == len(batch)) for _ in batching]
    dims = numbers.GatherDimensionNumbers(
        offset_dims=offsets,
        collapsed_slice_dims=collapsed,
        start_index_map=indexed,
        index_vector_dim=vector,
        operand_batching_dims=batching,
        start_indices_batching_dims=index_batching,
    ).SerializeToString()
    x = draw.array(shape, dtype)
    asked = ints(sizes, index_type) + draw.one(*[0] * 9, 3)
    yield compiled("XlaGather", lambda x, i: xla.xla_gather(x, i, asked, dims, False), x, indices)

    others = [axis for axis in range(len(batch) + len(kept)) if axis not in offsets]
    updates = laid_out(draw, batch + kept, others + offsets, dtype)

    def scatter(x, i, updates):
        add = scalar_function(lambda a, b: a + b, dtype, dtype)
        return xla.xla_scatter(x, i, updates, add, dims, False)

    yield compiled("XlaScatter", scatter, x, indices, updates)


def moves(draw):
    dtype = draw.one("float32", "int64", "bool", "float16")
    shape = draw.shape(1, 3, 5)
    x, rank = draw.array(shape, dtype), len(shape)
    starts = draw.array([rank], "int32", -2, 5)
    sizes = ints([draw.int(0, dim) for dim in shape])
    for asked in (sizes, draw.one(sizes + 6, np.append(sizes, 1).astype(np.int32))):
        update = draw.array(asked, dtype)
        yield compiled(
            "XlaDynamicSlice", lambda x, i, n=asked: xla.xla_dynamic_slice(x, i, n), x, starts
        )
        yield compiled("XlaDynamicUpdateSlice", xla.xla_dynamic_update_slice, x, update, starts)
    for least in (0, -2):
        pads = [draw.array([rank], "int32", low, 2) for low in (least, least, 0)]
        value = draw.array([], dtype)
        yield compiled("XlaPad", lambda x, v, pads=pads: xla.xla_pad(x, v, *pads), x, value)
    large = draw.array(shape)
    axes = ints(sorted(shuffled(draw, rank)[: draw.int(0, rank)]))
    operands = [large, draw.array([shape[axis] for axis in axes])][:: draw.one(1, -1)]
    yield compiled(
        "XlaBroadcastHelper", lambda a, b: xla.xla_broadcast_helper(a, b, axes), *operands
    )
    yield compiled(
        "XlaOptimizationBarrier", lambda *xs: xla.xla_optimization_barrier(xs), x, starts
    )
    yield compiled("XlaSharding", lambda x: xla.xla_sharding(x), x)


def reductions(draw):
    dtype = draw.one("float32", "int32", "float64")
    shape = draw.one(draw.shape(1, 3), [draw.int(33, 80), 2])
    x, rank = draw.array(shape, dtype), len(shape)
    axes = shuffled(draw, rank)[: draw.int(0, rank)]
    body, start = draw.one(
        (lambda a, b: a + b, 0),
        (lambda a, b: tf.maximum(a, b), -9),
        (lambda a, b: tf.reduce_min(tf.stack([a, b])), 9),
    )
    start = np.array(start, dtype)

    def reducer():
        return scalar_function(body, dtype, dtype)

    def argmax(x, positions):
        def pick(a, i, b, j):
            first = (a > b) | (tf.equal(a, b) & (i < j))
            return tf.where(first, a, b), tf.where(first, i, j)

        best = scalar_function(pick, dtype, "int32", dtype, "int32")
        return xla.xla_variadic_reduce_v2([x, positions], [np.array(-9, dtype), 0], axes, best)

    def extremes(x):
        both = scalar_function(lambda a, b, c, d: (a + c, tf.maximum(b, d)), *[dtype] * 4)
        return xla.xla_variadic_reduce([x, x], [start * 0, start * 0 - 9], axes, both)

    yield compiled("XlaReduce", lambda x: xla.xla_reduce(x, start, axes, reducer()), x)
    yield compiled("XlaReduce", lambda x: xla.xla_reduce(x, start, [rank], reducer()), x)
    yield compiled("XlaVariadicReduce", extremes, x)
    yield compiled("XlaVariadicReduceV2", argmax, x, draw.array(shape, "int32", 0, 9))

    x = draw.array(draw.shape(1, 3, 5, empty=0), dtype)
    taps, strides, spreads, gaps = (draw.array([x.ndim], "int32", 1, 2) for _ in range(4))
    padding = pairs(draw, x.ndim, 0, 1)
    window = (taps, strides, spreads, gaps, padding)
    yield compiled(
        "XlaReduceWindow", lambda x: xla.xla_reduce_window(x, start, *window, reducer()), x
    )

    def select_and_scatter(x, source):
        select = scalar_function(lambda a, b: a >= b, dtype, dtype)
        add = scalar_function(lambda a, b: a + b, dtype, dtype)
        zero = start * 0
        return xla.xla_select_and_scatter(x, taps + 1, strides, padding, source, zero, select, add)

    counts = np.maximum((x.shape + padding.sum(1) - taps - 1) // strides + 1, 0)
    # XLA does not say which of two equal values is selected.
    distinct = draw.rng.permutation(x.size).reshape(x.shape).astype(dtype)
    yield compiled("XlaSelectAndScatter", select_and_scatter, distinct, draw.array(counts, dtype))


def elementwise(draw):
    dtype = draw.one(*FLOATS)
    x = draw.array([20], "float64") * 2.0 ** draw.array([20], "int32", -10, 10)
    x = np.append(x, [0, np.inf, -np.inf, np.nan, 1.5, 2.5]).astype(draw.array([], dtype).dtype)
    bits = draw.int(1, 9), draw.int(1, 12)
    yield compiled("XlaReducePrecision", lambda x: xla.xla_reduce_precision(x, *bits), x).within(0)
    shape = draw.shape(1, 3)
    yield compiled("XlaSort", xla.xla_sort, draw.array(shape, draw.one("int32", *FLOATS)))
    yield compiled("XlaKeyValueSort", xla.xla_key_value_sort, draw.array(shape), draw.array(shape))
    a, b = draw.array([2, 3, 4]), draw.array([2, 4, draw.int(1, 3)])
    yield compiled("XlaEinsum", lambda a, b: xla.xla_einsum(a, b, "bij,bjk->bki"), a, b)
