import numpy as np
from oracle import INDICES, built, raw, tf

SET_TYPES = ("int8", "int32", "int64", "uint16", "string")


def sparse(draw, shape, dtype="float32", low=-4, shuffled=False):
    indices = np.argwhere(draw.rng.random(shape) < 0.45).astype("int64")
    if shuffled:
        indices = draw.rng.permutation(indices)
    return indices, draw.array([len(indices)], dtype, low), np.array(shape, "int64")


def _conversions(draw):
    dtype = draw.dtype("SparseToDense", among=("float32", "int64", "bool", "string"))
    default = draw.array([], dtype)
    for validate in (True, False):
        indices, values, shape = sparse(draw, draw.shape(1, 3), dtype, shuffled=draw.bool(0.3))
        values = draw.one(values, values, draw.array([], dtype))
        yield raw("SparseToDense", indices, shape, values, default, validate_indices=validate)
        for odd in (2, [1, 3], [1, 1], [4], [-1], [[0, 0]]):
            yield raw("SparseToDense", odd, [4], 1.0, 0.0, validate_indices=validate)
    yield raw("SparseToDense", [1, 2], [4], [1.0], 0.0)
    yield raw("SparseToDense", [1], [4], 1.0, [0.0])
    indices, values, shape = sparse(draw, draw.shape(1, 3), dtype, shuffled=draw.bool())
    yield raw("SparseReorder", indices, values, shape)
    for new in ([-1], shape[::-1], [shape[0], -1, 1], [-1, -1], [5, -1], [0, -1]):
        yield raw("SparseReshape", indices, shape, np.array(new, "int64"))
    for rows in (shape[0], shape[0] + 2, 1):
        dims = np.array([rows, *shape[1:]], "int64")
        yield raw("SparseFillEmptyRows", indices, values, dims, default).data_dependent()
        yield raw("RaggedFillEmptyRows", indices[:, 0], values, dims[0], default).data_dependent()


def _arithmetic(draw):
    for rank in (1, 2, 2):
        dtype = draw.one(*INDICES)
        # With rank 2, TensorFlow does not check for negative values but writes out of bounds.
        low = -1 if rank == 1 and draw.bool() else 0
        indices, values, shape = sparse(draw, draw.shape(rank, rank), dtype, low)
        weights = draw.array([draw.one(0, len(values))], draw.one("float32", "int64"))
        size, binary = np.array(draw.int(-1, 5), dtype), {"binary_output": draw.bool(0.3)}
        yield raw("SparseBincount", indices, values, shape, size, weights, **binary)
        splits = indices[:, 0].searchsorted(np.arange(shape[0] + 1))
        yield raw("RaggedBincount", splits, values, size, weights, **binary)
    yield raw("RaggedBincount", np.array([0, 3]), [1, 2], 3, [1.0, 2.0])
    dtype = draw.one("float32", "float64", "complex64", "int32")
    indices, values, shape = sparse(draw, draw.shape(2, 2), dtype)
    adjoint = {"adjoint_a": draw.bool(), "adjoint_b": draw.bool()}
    for inner in (shape[int(not adjoint["adjoint_a"])], 7):
        b = draw.array([inner, 3], dtype)
        b = b.T if adjoint["adjoint_b"] else b
        yield raw("SparseTensorDenseMatMul", indices, values, shape, b, **adjoint)


def _sets(draw):
    dtype, groups = draw.one(*SET_TYPES), draw.shape(1, 2, 3)
    for operation in ("a-b", "b-a", "intersection", "union", "xor"):
        dense = [draw.array([*groups, draw.int(0, 4)], dtype) for _ in range(2)]
        a, b = (sparse(draw, [*groups, 5], dtype) for _ in range(2))
        for op, inputs in [
            ("DenseToDense", dense),
            ("DenseToSparse", [dense[0], *b]),
            ("SparseToSparse", [*a, *b]),
        ]:
            yield raw(f"{op}SetOperation", *inputs, set_operation=operation).data_dependent()
    yield raw("DenseToDenseSetOperation", [[1]], [[1], [2]], set_operation="union")
    yield raw("DenseToDenseSetOperation", [1], [1], set_operation="union")
    yield raw("SetSize", *a)
    yield raw("SetSize", *sparse(draw, [3, 4], dtype, shuffled=True))


def _serialization(draw):
    dtype = draw.one("float32", "int32", "string", "bool")
    parts = sparse(draw, draw.shape(2, 3), dtype)
    yield raw("SerializeSparse", *parts)
    yield raw("SerializeManySparse", *parts)
    ops = tf.raw_ops
    for out_type in (tf.string, tf.variant):

        def round_trip(indices, values, shape, out_type=out_type):
            given = {"sparse_indices": indices, "sparse_values": values, "sparse_shape": shape}
            one = ops.SerializeSparse(**given, out_type=out_type)
            many = ops.SerializeManySparse(**given, out_type=out_type)
            packs = [one, many, tf.stack([many, many])]
            results = [ops.DeserializeSparse(serialized_sparse=x, dtype=dtype) for x in packs]
            if out_type == tf.string:
                results.append(ops.DeserializeManySparse(serialized_sparse=many, dtype=dtype))
            return results

        yield built("DeserializeSparse", round_trip, *parts)
    yield raw("DeserializeSparse", ["a", "b", "c"], dtype="int32")
    x = draw.array(draw.shape(), dtype)
    yield raw("SerializeTensor", x)
    for out_type in (dtype, "int64"):
        wire = tf.io.serialize_tensor(tf.constant(x, dtype)).numpy()
        yield raw("ParseTensor", np.array(wire, object), out_type=out_type).data_dependent()


def cases(draw):
    for family in (_conversions, _arithmetic, _sets, _serialization):
        yield from family(draw)
