import numpy as np
from cases.sparse.sparse import sparse
from oracle import raw


def _arithmetic(draw):
    dtype, shape = draw.one("float32", "float64", "int32"), draw.shape(1, 3, empty=0)
    a, b, other = (sparse(draw, dims, dtype) for dims in (shape, shape, [*shape[1:], 7]))
    for second in (b, other):
        yield raw("SparseAdd", *a, *second, np.array(draw.one(0, 2), dtype)).data_dependent()
        for name in ("Maximum", "Minimum"):
            yield raw(f"SparseSparse{name}", *a, *second).data_dependent()
    for dims in (shape, [draw.one(1, n) for n in shape[draw.int(0, len(shape)) :]], [9]):
        yield raw("SparseTensorDenseAdd", *a, draw.array(dims, dtype))
        if len(a[1]):
            for name in ("Add", "Mul", "Div"):
                yield raw(f"SparseDenseCwise{name}", *a, draw.array(dims, dtype, 1))
    yield raw("SparseSoftmax", *sparse(draw, shape, shuffled=draw.bool()))
    for name in ("Sum", "Max"):
        axes = np.array([draw.int(-len(shape), len(shape)) for _ in range(draw.int(0, 2))], "int32")
        keep = {"keep_dims": draw.bool()}
        yield raw(f"SparseReduce{name}", *a, axes, **keep)
        yield raw(f"SparseReduce{name}Sparse", *a, axes, **keep).data_dependent()


def _pieces(draw):
    dtype, shape = draw.one("float32", "int64", "string"), draw.shape(1, 3, 5, empty=0)
    axis, a = draw.int(-len(shape), len(shape) - 1), sparse(draw, shape, dtype)
    longer = [*shape]
    longer[draw.one(axis, axis, 0)] += 2
    b = sparse(draw, longer, dtype)
    yield raw("SparseConcat", *map(list, zip(a, b, a)), concat_dim=axis)
    start, size = (draw.array([len(shape)], "int64", low, low + 3) for low in (0, 1))
    yield raw("SparseSlice", *a, start, size).data_dependent()
    yield raw("SparseSplit", np.int64(axis), *a, num_split=draw.int(1, 3)).data_dependent()
    guess, truth = (sparse(draw, [*shape[1:], draw.int(1, 6)], dtype) for _ in range(2))
    yield raw("EditDistance", *guess, *truth, normalize=draw.bool())


def _crosses(draw):
    size = draw.int(1, 3)
    kinds = [draw.one("string", "int64") for _ in range(draw.int(1, 3))]
    columns = [sparse(draw, [size, 4], kind) for kind in kinds[1:]]
    parts = [[column[i] for column in columns] for i in range(3)]
    dense = [draw.array([size + draw.bool(0.1), draw.int(1, 2)], kinds[0])]
    yield raw("SparseCrossV2", *parts, dense, "-").data_dependent()
    for made in ("int64", "string"):
        attrs = {"num_buckets": draw.one(0, 100), "hash_key": draw.one(956888297470, -3)}
        inner = draw.one(made, "int64")
        types = {"hashed_output": made == "int64", "out_type": made, "internal_type": inner}
        yield raw("SparseCross", *parts, dense, **attrs, **types).data_dependent()


def cases(draw):
    for family in (_arithmetic, _pieces, _crosses):
        yield from family(draw)
